package watch

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/outbox"
)

// Cancel takes a transfer out of the queue for good. A watch that has its file records that
// first, since after a power cut it would otherwise find the file unsent, and queue it again.
func (w *Watcher) Cancel(ctx context.Context, id string) error {
	s, err := w.opt.Outbox.Status(id)
	if err != nil {
		return err
	}
	for _, value := range w.holders.Range {
		f := value.(*folder)
		if rel, ok := strings.CutPrefix(s.Name, f.name("")+"/"); ok && filepath.IsLocal(rel) {
			// A full disk or a share that hangs must not prevent the cancel. The watch then learns of it from its job.
			select {
			case <-f.ask(ctx, func(f *folder) { _ = f.recordCancel(rel, s) }):
			case <-f.share.hanging():
			}
		}
	}
	return w.opt.Outbox.Cancel(id)
}

// recordCancel stores that a file is no longer owed to a transfer's peer, if it is that transfer's file.
func (f *folder) recordCancel(rel string, s outbox.Status) error {
	cancelled := func(peer identity.ID) bool { return f.standsFor(peer, s) }
	if f.root == "" || f.leftAloneWithFolders(rel) {
		return nil
	}
	src, err := f.share.openSource(f.path(rel))
	if err != nil {
		return err
	}
	defer src.close()
	if err := f.checkConfined(rel, src.file); err != nil {
		return err
	}
	known, _, err := f.observe(rel, src.stamp)
	if known == nil {
		return err
	}
	next := *known
	if err := f.identify(src, &next); err != nil || !next.holds(s.SHA256) || !slices.ContainsFunc(next.owed, cancelled) {
		return err
	}
	next.owed = slices.DeleteFunc(slices.Clone(next.owed), cancelled)
	next.jobs = slices.DeleteFunc(slices.Clone(next.jobs), func(job awaited) bool { return cancelled(job.peer) })
	next.unwanted, next.inode, next.volume = f.Delete, src.number, f.volume(volumes{}, filepath.Dir(rel))
	if err := f.save([]*file{&next}); err != nil {
		return err
	}
	*known, f.planAt = next, min(f.planAt, f.clock.now()+f.planPause())
	if f.isDone(known) {
		f.letGo(known)
		f.opt.Holds.Release()
	}
	return nil
}

// identify makes a file's record say that the version in src is taken, as a run may have queued it and left no record.
func (f *folder) identify(src *source, file *file) (err error) {
	if file.stale {
		if err := f.examine(src, file); err != nil {
			return err
		}
	}
	if file.stale = false; file.taken {
		return nil
	}
	if file.owed, err = f.destinations(src, file); err != nil {
		return err
	}
	file.hash, err = src.hash()
	file.taken = true
	return err
}
