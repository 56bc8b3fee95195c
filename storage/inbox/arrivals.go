package inbox

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/taken"

	"github.com/edged/edged/storage/db"
)

// An Arrival is a file that reached the inbox. One that was found there after
// the database had been lost has only Seq, PeerName, Name, Path, Size and times.
type Arrival struct {
	Seq       uint64      `json:"seq"` // rises, with gaps
	Peer      identity.ID `json:"peer,omitzero"`
	PeerName  string      `json:"peer_name"`
	Name      string      `json:"name"` // as sent, with control characters escaped
	Path      string      `json:"path"` // within Dir, with slashes
	Size      int64       `json:"size"`
	SHA256    Hash        `json:"sha256"`
	ModTime   time.Time   `json:"mod_time,omitzero"`
	Time      time.Time   `json:"time,omitzero"`
	Format    string      `json:"route,omitempty"`
	Fidelity  string      `json:"fidelity,omitempty"`
	WireBytes int64       `json:"wire_bytes,omitempty"`

	Taken  taken.Time `json:"taken,omitzero"`
	Change *Change    `json:"change,omitzero"` // only of a picture that was sent with a preview
	Offer  []byte     `json:"offer,omitzero"`  // the Place of that preview

	Tags  map[string]string `json:"tags,omitempty"`
	Batch BatchRole         `json:"batch,omitzero"`
	// CompletedBy is the number of the last manifest that listed the file.
	CompletedBy uint64 `json:"completed_by,omitzero"`
}

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

func (in *Inbox) beginArrival() (seq uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	seq = in.nextSeqLocked()
	in.landing[seq] = true
	return seq
}

func (in *Inbox) endArrival(seq uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.landing, seq)
	in.changed.Raise()
}

// landedUpTo returns the highest number up to which every arrival is in place, and
// a channel that is closed when that may have risen. Files can land out of
// order, so a reader that went further could skip one.
func (in *Inbox) landedUpTo() (uint64, <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	horizon := in.lastSeq
	for seq := range in.landing {
		horizon = min(horizon, seq-1)
	}
	return horizon, in.changed.Next()
}

// Last returns the number to follow from in order to see only new arrivals.
func (in *Inbox) Last() uint64 {
	horizon, _ := in.landedUpTo()
	return horizon
}

// indexed yields the index's arrivals after since and up to until.
func (in *Inbox) indexed(since, until uint64) iter.Seq2[Arrival, error] {
	if since >= until {
		return func(func(Arrival, error) bool) {}
	}
	return in.scanArrivals(arrivals, db.Keys{Start: seqKey(since + 1), End: append(seqKey(until), 0)}, nil)
}

// isAbsent reports whether an error says that nothing has a path, or can have it.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || isInvalidForDisk(err)
}

// gone reports whether another program has taken a's file away or made it its own.
func (in *Inbox) gone(a Arrival) bool {
	info, err := os.Lstat(in.path(a.Path))
	if err != nil {
		return isAbsent(err)
	}
	return !info.Mode().IsRegular() || info.Size() != a.Size
}

// Arrivals yields the files that came after number since and are still there, oldest first.
func (in *Inbox) Arrivals(since uint64) iter.Seq2[Arrival, error] {
	return in.present(in.Resume(since), in.Last())
}

// present is indexed, less the files that have gone.
func (in *Inbox) present(since, until uint64) iter.Seq2[Arrival, error] {
	return filter(in.indexed(since, until), func(a Arrival) bool { return !in.gone(a) })
}

// Follow is Arrivals, but then waits for more. It ends with an error, ctx's if no other.
func (in *Inbox) Follow(ctx context.Context, since uint64) iter.Seq2[Arrival, error] {
	since = in.Resume(since)
	return func(yield func(Arrival, error) bool) {
		for {
			horizon, changed := in.landedUpTo()
			for a, err := range in.present(since, horizon) {
				if !yield(a, err) || err != nil {
					return
				}
			}
			since = max(since, horizon)
			select {
			case <-changed:
			case <-ctx.Done():
				yield(Arrival{}, ctx.Err())
				return
			}
		}
	}
}

// Latest returns the last n files that are still there, oldest first.
func (in *Inbox) Latest(n int) ([]Arrival, error) {
	latest, err := in.Select(Selection{Limit: n})
	slices.Reverse(latest)
	return latest, err
}

// Get returns the arrival with a number, or fs.ErrNotExist if its file is not there.
func (in *Inbox) Get(seq uint64) (Arrival, error) {
	for a, err := range in.present(seq-1, min(seq, in.Last())) {
		return a, err
	}
	return Arrival{}, fs.ErrNotExist
}
