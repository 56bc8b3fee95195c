package inbox

import (
	"errors"
	"fmt"
	"io"
	"time"
	"unicode"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
)

// maxSize keeps sums of sizes from overflowing.
const maxSize = 1 << 48

// A Staged is a file that is being rebuilt. Write it, Finish it, check it,
// Commit it, and in any case Close it.
type Staged struct {
	in        *Inbox
	transfer  Transfer
	file      *durable.File
	limit     int64
	size      int64
	unwritten int64 // its part of Inbox.unwritten

	synced, committed, closed bool
}

// Stage starts the file of a transfer for which Receipt returned nil. It may
// take up to size bytes, and its Partial about frames. A full disk or quota
// gives durable.ErrFull.
func (in *Inbox) Stage(t Transfer, size, frames int64) (*Staged, error) {
	if size < 0 || size > maxSize || frames < 0 || frames > maxSize {
		return nil, fmt.Errorf("a file cannot have %d bytes", size)
	}
	in.mu.Lock()
	owed := in.owed[t] != nil
	in.mu.Unlock()
	if owed {
		return nil, errors.New("the transfer's file is already staged")
	}
	if err := in.reserve(t.Peer, size); err != nil {
		return nil, err
	}
	// Only what can be finished is begun. Else the partial files of several
	// transfers could fill the disk between them, and none would ever end.
	s := &Staged{in: in, transfer: t, limit: size, unwritten: size + max(0, frames-in.partials.size(t))}
	err := in.fs.Room(in.staging, in.unwritten.Add(s.unwritten))
	if err == nil {
		s.file, err = in.fs.Create(in.stagedPath(t), fileMode)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// release gives back what was set aside for the file.
func (s *Staged) release() {
	s.in.promise(s.transfer.Peer, -s.limit)
	s.in.unwritten.Add(-s.unwritten)
}

// promise adds to the bytes promised to a peer's staged files, and returns their sum.
func (in *Inbox) promise(peer identity.ID, size int64) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.staged[peer] += size
	return in.staged[peer]
}

func (in *Inbox) reserve(peer identity.ID, size int64) error {
	staged := in.promise(peer, size)
	if in.opts.Quota == 0 {
		return nil
	}
	used, err := in.used(peer)
	if err == nil && used+staged > in.opts.Quota {
		// Other programs take files away without telling.
		if err = in.sweepUnlessFresh(); err == nil {
			used, err = in.used(peer)
		}
	}
	if err == nil && used+staged > in.opts.Quota {
		err = fmt.Errorf("%w: the sender's files take %d bytes of its inbox quota of %d, and this one needs %d; remove some or raise the quota",
			durable.ErrFull, used+staged-size, in.opts.Quota, size)
	}
	if err != nil {
		in.promise(peer, -size)
	}
	return err
}

// Write appends to the file.
func (s *Staged) Write(p []byte) (int, error) {
	if int64(len(p)) > s.limit-s.size {
		return 0, fmt.Errorf("the file is longer than the %d bytes announced", s.limit)
	}
	n, err := s.file.Limited().Write(p)
	s.size += int64(n)
	s.unwritten -= int64(n)
	s.in.unwritten.Add(-int64(n))
	s.synced = false
	return n, err
}

// Finish syncs the file, and returns it for reading back until Close.
func (s *Staged) Finish() (*io.SectionReader, error) {
	if err := s.file.Sync(); err != nil {
		return nil, err
	}
	s.synced = true
	return io.NewSectionReader(s.file, 0, s.size), nil
}

// Commit stores the receipt and moves the file into the inbox. It returns a with
// its Seq, Peer, Path, Size and Time filled in. floor is the lowest counter that
// the sender has not settled. After an error, ask Receipt before staging again.
func (s *Staged) Commit(a Arrival, receipt []byte, floor uint64) (Arrival, error) {
	in, t := s.in, s.transfer
	if !s.synced || s.committed {
		return Arrival{}, errors.New("inbox: Commit must follow Finish, once")
	}
	// A receipt must never outlast its file.
	if err := in.fs.SyncDir(in.staging); err != nil {
		return Arrival{}, err
	}
	s.committed = true
	a.Seq, a.Peer, a.Size, a.Time = 0, t.Peer, s.size, plausible(in.opts.Now())
	a.Name, a.ModTime = escape(a.Name, unicode.IsControl), plausible(a.ModTime)
	l := &landing{transfer: t, floor: min(floor, t.Counter), receiptRecord: receiptRecord{Receipt: receipt, Arrival: a}}
	if err := in.land(l); err != nil {
		return Arrival{}, err
	}
	in.dropBelow(Transfer{t.Peer, t.Epoch, l.floor})
	in.tidy()
	return l.Arrival, nil
}

// plausible returns t, or the zero time if t is one that cannot be stored.
func plausible(t time.Time) time.Time {
	if t.Year() < 1902 || t.Year() > 2261 {
		return time.Time{}
	}
	return t.UTC()
}

// Close discards the file, unless Commit took it over.
func (s *Staged) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.release()
	err := s.file.Close()
	if !s.committed {
		err = errors.Join(err, s.in.fs.Remove(s.file.Name()))
	}
	return err
}

// dropBelow removes the files of transfers that their sender has given up.
func (in *Inbox) dropBelow(floor Transfer) {
	in.partials.dropBelow(floor)
	in.mu.Lock()
	defer in.mu.Unlock()
	for t := range in.owed {
		if t.below(floor) {
			delete(in.owed, t)
			_ = in.fs.Remove(in.stagedPath(t)) // or else the next Open does
		}
	}
}
