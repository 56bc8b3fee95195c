package watch

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/hold"
)

var errHeld = errors.New("it is delivered, and is kept")

// Holds implements hold.Holder. A watch holds each file in its folder until it
// has queued it for every destination or, under Delete, until each has signed for it or discarded it.
func (w *Watcher) Holds(file hold.File) (names []string) {
	path := cmp.Or(file.Path, filepath.Join(w.inbox, file.Arrival.Path))
	for _, value := range w.holders.Range {
		f := value.(*folder)
		// Until its links have been followed, any folder may turn out to be the inbox.
		if root := f.knownRoot.Load(); root == nil && within(path, w.inbox) || root != nil && f.holds(*root, path) {
			names = append(names, "the watch on "+f.Path)
		}
	}
	slices.Sort(names)
	return names
}

// Retention returns the offer_retention for the files that watches send under a folder's name and
// then delete. Watches of the same name share theirs, and have none unless each has one.
func (w *Watcher) Retention(name string) (limit int64) {
	for _, value := range w.holders.Range {
		if f := value.(*folder).given; f.Delete && filepath.Base(f.Path) == name {
			if f.OfferRetention == 0 {
				return 0
			}
			limit += f.OfferRetention
		}
	}
	return limit
}

// rootOf returns a folder's path without links. One in a bind mount of the inbox
// gets its path in the inbox, so that its files are known as arrivals.
func rootOf(f Folder, inbox string) string {
	root := resolved(f.Path)
	own, err := os.Stat(inbox)
	for dir := root; err == nil && !f.Managed && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, own) {
			return inbox + strings.TrimPrefix(root, dir)
		}
	}
	return root
}

// holds may be called from any goroutine.
func (f *folder) holds(root, path string) bool {
	rel, err := filepath.Rel(root, path)
	if err != nil || !filepath.IsLocal(rel) || f.leftAloneWithFolders(rel) ||
		within(path, f.data) && !within(root, f.data) {
		return false // it never sends the file
	}
	var r record
	if unsaved, ok := f.deleting.Load(rel); ok {
		r = unsaved.(record)
	} else if r, _, err = f.loadRecord(rel); err != nil {
		return true
	}
	now, err := lstat(path)
	return err != nil || !r.taken || r.unwanted || len(r.owed) > 0 || r.stamp != now.digest()
}

// checkHolds returns errHeld unless a file may be deleted.
func (f *folder) checkHolds(file *file) error {
	// The last receipt is not in the database, which spares the card a commit.
	f.deleting.Store(file.rel, file.record)
	defer f.deleting.Delete(file.rel)
	asked := hold.File{Path: f.path(file.rel)}
	if a, arrived := f.arrival(file); arrived {
		asked.Arrival = a
	}
	names, err := call(f.share, func() ([]string, error) { return f.opt.Holds.On(asked), nil })
	if len(names) > 0 {
		return fmt.Errorf("%w for %s", errHeld, strings.Join(names, ", "))
	}
	return err
}

// retryHeld has the files that were held looked at again soon.
func (f *folder) retryHeld() {
	for _, file := range f.files {
		if errors.Is(file.err, errHeld) {
			file.due = min(file.due, f.clock.now()+f.opt.Settle)
			f.planAt = min(f.planAt, file.due)
		}
	}
}

// destination names a recipient so that the members of an any@GROUP count as one.
func (r recipients) destination(peer identity.ID) string {
	if via := r.Via[peer]; via.ToAny() {
		return string(via)
	}
	return peer.String()
}

// termsOf stands for who must sign before a file is deleted. It is 0 for a watch that deletes nothing.
func termsOf(f Folder, r recipients) uint32 {
	if !f.Delete {
		return 0
	}
	var names []string
	for _, peer := range r.To {
		names = append(names, r.destination(peer))
	}
	slices.Sort(names)
	return max(1, crc32.ChecksumIEEE(fmt.Append(nil, f.Normal(), names)))
}
