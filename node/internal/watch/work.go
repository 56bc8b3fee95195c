package watch

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/outbox"
)

const (
	batchSize = 256 // files between two looks at the events
	workers   = 16  // files at once, so that they share syncs
)

func isFull(err error) bool { return errors.Is(err, durable.ErrFull) }

// A task is one step on one file.
type task struct {
	*file
	takers []identity.ID // the peers that it may be queued for now
	queued []identity.ID // those that it was queued for
	result error

	// Files take their places in the queue in the order of the batch.
	after  <-chan struct{}
	placed func()
}

// pass lets the next file take its place, once all before this one have.
func (t *task) pass() {
	if t.after != nil {
		<-t.after
	}
	t.placed()
}

// work takes a batch of the files that are due one step further.
func (f *folder) work(ctx context.Context) {
	var batch []*task
	retries := 0 // of files that there was no room for
	for len(f.ready) > 0 && len(batch) < batchSize && retries < workers {
		file := f.ready[0]
		f.ready = f.ready[1:]
		t := &task{file: file, takers: f.takers(file)}
		if f.files[file.rel] != file || len(t.takers) == 0 && len(f.unqueued(file)) > 0 {
			continue
		}
		for _, peer := range t.takers {
			f.awaited[peer]++
		}
		if isFull(file.err) {
			retries++
		}
		batch = append(batch, t)
	}
	var group errgroup.Group
	group.SetLimit(workers)
	var last chan struct{}
	for _, t := range batch {
		placed := make(chan struct{})
		t.after, t.placed, last = last, sync.OnceFunc(func() { close(placed) }), placed
		group.Go(func() error {
			defer t.pass()
			t.result = f.step(ctx, t)
			return nil
		})
	}
	_ = group.Wait() // the errors are in the tasks

	f.noteForwarded(batch)
	f.syncDeletions(batch)
	var changed []*file
	if slices.ContainsFunc(batch, func(t *task) bool { return isFull(t.result) }) {
		f.fullRounds++
		f.roomAt = f.clock.now() + backoff.Delay(f.fullRounds, f.opt.Settle/50, max(f.opt.Settle, f.opt.Rescan))
	}
	volumes := volumes{}
	for _, t := range batch {
		if !t.deleted {
			t.volume = f.volume(volumes, filepath.Dir(t.rel))
		}
		if isFull(t.result) && isFull(t.err) {
			f.ready = nil // the rest are larger, and will not fit either
		}
		if t.deleted || isFull(t.err) && t.result == nil {
			f.roomFreed()
		}
		if f.conclude(t); t.dirty {
			changed, t.dirty = append(changed, t.file), false
		}
	}
	if len(changed) > 0 {
		_ = f.save(changed)
	}
	// What a watch with Delete is done with, it deletes itself.
	if slices.ContainsFunc(changed, func(file *file) bool { return !file.deleted && f.isDone(file) }) {
		f.opt.Holds.Release()
	}
	for _, t := range batch {
		if f.isDone(t.file) {
			f.letGo(t.file)
		}
		if t.deleted || errors.Is(t.result, errOver) {
			f.notice(ctx, t.rel)
		}
	}
}

// roomFreed ends the wait of the files that there was no room for.
func (f *folder) roomFreed() { f.roomAt, f.fullRounds = 0, 0 }

// takers returns the peers that a file may be queued for now.
func (f *folder) takers(file *file) []identity.ID {
	if !f.Delete {
		return f.unqueued(file)
	}
	var takers []identity.ID
	for _, peer := range f.unqueued(file) {
		if f.awaited[peer] < max(maxJobs/len(f.To), workers) {
			takers = append(takers, peer)
		}
	}
	return takers
}

// step examines, takes or deletes a file, whichever is next. It changes nothing but t.
func (f *folder) step(ctx context.Context, t *task) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	src, err := f.share.openSource(f.path(t.rel))
	if err != nil {
		return err
	}
	defer src.close()
	if err := f.checkConfined(t.rel, src.file); err != nil {
		return err
	}
	t.unopened, t.inode = src.unopened, src.number
	if src.stamp != t.current {
		wasTaken := t.isTaken()
		if t.change(src.stamp, f.clock.now(), f.opt.Settle); wasTaken {
			return errChanging
		}
	}
	if t.stale {
		if err := f.examine(src, t.file); err != nil {
			return err
		}
		t.stale = false
	}
	switch {
	case !t.taken:
		if at, why := f.takeAt(t.file); f.clock.now() < at {
			t.due = at
			return why
		}
		return f.take(ctx, src, t)
	case len(t.owed) > 0:
		return f.offer(ctx, src, t)
	case f.Delete && !t.looped && !t.unwanted && f.clock.now() >= f.deleteAt(t.file):
		return f.deleteSource(t.file)
	}
	return nil
}

// conclude decides when a file is next worked on.
func (f *folder) conclude(t *task) {
	now, settle := f.clock.now(), f.opt.Settle
	switch t.err = t.result; {
	case t.err == nil:
		t.failures, t.due = 0, min(t.due, now)
		return
	case errors.Is(t.err, context.Canceled):
		t.err = nil
		return
	case errors.Is(t.err, errHeld):
		// Its receipts are stored, so that it can make way in the window.
		t.dirty, t.deferred = t.dirty || !t.deferred, true
		t.failures, t.due, f.sawHeld = 0, now+max(settle, f.opt.Rescan), true
		return
	case errors.Is(t.err, errOver):
		t.err, t.due = errChanging, now+settle/5
	case errors.Is(t.err, errOpen) && f.flushing():
		t.due = now + settle/20
	case errors.Is(t.err, errOpen):
		// Not a whole Settle, which might fall in step with a camera that rewrites the file.
		t.due = now + backoff.Delay(1, settle, settle)
	case !isSettling(t.err):
		t.failures++
		t.due = now + backoff.Delay(t.failures, settle, max(settle, f.opt.Rescan))
	}
	// A long wait is stored, so that it goes on after a restart or a time outside the window.
	long := t.due-t.changed > pagePause*settle+time.Millisecond && isSettling(t.err) && !errors.Is(t.err, errOpen)
	stalled := t.due-t.since > 2*pagePause*settle || t.failures > 0
	if !t.isTaken() && !isFull(t.err) && (long && now-t.changed >= settle || (long || stalled) && !t.deferred) {
		t.deferred, t.dirty = true, true
	}
}

// take queues a version for the first time.
func (f *folder) take(ctx context.Context, src *source, t *task) (err error) {
	if t.owed, err = f.destinations(src, t.file); err != nil {
		return err
	}
	if slices.ContainsFunc(t.takers, func(peer identity.ID) bool { return slices.Contains(t.owed, peer) }) {
		return f.offer(ctx, src, t)
	}
	// It goes to nobody, or to nobody just now.
	if t.hash, err = src.hash(); err != nil {
		return err
	}
	t.taken, t.looped, t.dirty = true, len(t.owed) == 0, true
	return nil
}

// offer queues a file for those of t.takers that it is owed to. The queue skips
// a version that it has just taken, so offering again after a crash is safe.
func (f *folder) offer(ctx context.Context, src *source, t *task) error {
	var to []identity.ID
	var refusal error
	for _, peer := range t.takers {
		if !slices.Contains(t.owed, peer) {
			continue
		}
		if err := f.checkPeer(peer); err != nil { // a peer that was removed must not hold up the others
			refusal = err
		} else if job := f.queuedEarlier(t.file, peer); job != nil {
			t.jobs = append(t.jobs, awaited{job, peer})
		} else {
			to = append(to, peer)
		}
	}
	if len(to) == 0 {
		return refusal
	}
	r := f.request(f.name(t.rel), to)
	// Under Delete, most files are gone before a record would be of use. One that is queued already has outlasted a run.
	worthRecord := !f.Delete || f.Preview || f.opt.Outbox.Waiting(r, to[0]) != nil
	r.ModTime, r.Body, r.Size, r.Latest, r.NewFrom = src.modTime, src, src.Size, true, t.newFrom
	r.Stamp = binary.BigEndian.Uint32(new(src.digest())[:])
	r.After, r.Placed = t.after, t.pass
	jobs, err := f.opt.Outbox.Add(ctx, r)
	if err != nil {
		return err
	}
	for i, job := range jobs {
		s := job.Status()
		if err := refusalOf(s); err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		t.hash, t.queued = contentHash(s.SHA256[:]), append(t.queued, s.Peer)
		if f.Delete {
			t.jobs = append(t.jobs, awaited{job, to[i]})
		} else {
			t.owed = without(t.owed, to[i])
		}
	}
	if len(t.queued) > 0 {
		t.taken, t.deferred, t.dirty = true, false, worthRecord
	}
	return refusal
}

// queuedEarlier finds the job of a file that an earlier run queued. Such a file may
// wait for months, and must not be read again at each start.
func (f *folder) queuedEarlier(file *file, peer identity.ID) *outbox.Job {
	if !f.Delete || !file.isTaken() {
		return nil
	}
	if job := f.opt.Outbox.Waiting(f.request(f.name(file.rel), nil), peer); job != nil && file.holds(job.Status().SHA256) {
		return job
	}
	return nil
}

// saveWaiting stores what the next start needs of the files that wait, if any do.
func (f *folder) saveWaiting() {
	var queued []*file
	for _, file := range f.files {
		if len(file.jobs) > 0 && !file.stored {
			queued = append(queued, file)
		}
	}
	if f.waitsLong && len(queued) == 0 {
		_ = f.save(nil)
	}
	for batch := range slices.Chunk(queued, batchSize) {
		_ = f.save(batch)
	}
}

// without returns a copy of peers that lacks one.
func without(peers []identity.ID, peer identity.ID) []identity.ID {
	return slices.DeleteFunc(slices.Clone(peers), func(p identity.ID) bool { return p == peer })
}
