package watch

import (
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// A node that watches its inbox forwards files, and several can form a ring.
// Each hop keeps a file's name and may put folders before it. So a file has been
// here before if its name ends in one under which its content was sent from here.
var (
	forwardedBucket = db.Plain("watch.forwarded")       // forwardKey → the arrival's number, or 0 for a file of our own
	forwardOrder    = db.Plain("watch.forwarded.order") // a rising number → forwardKey
)

const (
	maxForwarded = 50_000 // keys that are remembered
	// maxLaps stops a file that is not recognized, as when a lossy fidelity changes it on each lap.
	maxLaps = 4
)

// arrival returns the inbox's entry for a file that is there as a peer sent it.
func (f *folder) arrival(file *file) (inbox.Arrival, bool) {
	rel, inside := strings.CutPrefix(f.path(file.rel), f.inbox+"/")
	if !inside {
		return inbox.Arrival{}, false
	}
	a, err := f.opt.Inbox.At(rel)
	return a, err == nil && a.Size == file.current.Size
}

// numbering matches what inboxes add to a name that is taken.
var numbering = regexp.MustCompile(`~\d+`)

func forwardKey(peer identity.ID, hash contentHash, name string) []byte {
	sum := sha256.Sum256(slices.Concat(peer[:], hash[:], []byte(numbering.ReplaceAllString(name, ""))))
	return sum[:12]
}

// destinations returns the folder's peers, less those that a file from the inbox has been at.
func (f *folder) destinations(src *source, file *file) ([]identity.ID, error) {
	a, arrived := f.arrival(file)
	if !arrived {
		return f.To, nil
	}
	hash, err := src.hash()
	if err != nil {
		return nil, err
	}
	// An index that was rebuilt has no hashes, and knows peers only by name.
	if a.SHA256 != (inbox.Hash{}) && hash != contentHash(a.SHA256[:]) {
		return f.To, nil // a program here has changed it
	}
	if parts := strings.SplitN(f.name(file.rel), "/", 3); len(parts) == 3 && strings.Count("/"+a.Name, "/"+parts[0]+"/"+parts[1]+"/") >= maxLaps {
		return nil, nil
	}
	to := slices.DeleteFunc(slices.Clone(f.To), func(peer identity.ID) bool {
		p, _ := f.opt.Peers.Get(peer)
		return peer == a.Peer || a.Peer.IsZero() && p.Name == a.PeerName
	})
	err = f.opt.DB.View(func(tx *db.Tx) error {
		to = slices.DeleteFunc(to, func(peer identity.ID) bool {
			for name, more := a.Name, true; more; _, name, more = strings.Cut(name, "/") {
				key := forwardKey(peer, hash, name)
				if tx.Get(forwardedBucket, key) != nil && tx.Number(forwardedBucket, key) != a.Seq {
					return true
				}
			}
			return false
		})
		return nil
	})
	return to, err
}

// noteForwarded remembers what a batch has queued, if this node may be part of a ring.
func (f *folder) noteForwarded(batch []*task) {
	if !f.forwarding.Load() {
		return
	}
	arrivals := map[string]uint64{}
	for _, t := range batch {
		for _, peer := range t.queued {
			a, _ := f.arrival(t.file)
			arrivals[string(forwardKey(peer, t.hash, f.name(t.rel)))] = a.Seq
		}
	}
	if len(arrivals) == 0 {
		return
	}
	// If this fails, a file goes round once more.
	_ = f.opt.DB.Update(func(tx *db.Tx) error {
		for key, seq := range arrivals {
			tx.PutNumber(forwardedBucket, []byte(key), seq)
			tx.Append(forwardOrder, []byte(key), maxForwarded, func(_ uint64, oldest []byte) { tx.Delete(forwardedBucket, oldest) })
		}
		return nil
	})
}
