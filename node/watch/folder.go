package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/queue"
)

const (
	batchSize = 256 // files between two looks at the events
	workers   = 16  // files at once, so that they share syncs
)

// A folder is one watched folder at work. All but stop and status belongs to its goroutine.
type folder struct {
	Folder
	opt    Options
	data   string // the data folder, whose keys must never be sent
	prefix []byte // of its keys in takenBucket

	stop   func()
	status atomic.Pointer[Status]

	root    string // Path without links, as of the last scan
	events  *fsnotify.Watcher
	files   map[string]*file // by path within root
	problem error            // with the folder as a whole
}

// A file is one version of a file on which there is work to do.
type file struct {
	rel   string
	stamp stamp
	seen  time.Time // when it was first found like this; only its monotonic reading is used
	due   time.Time // when to work on it next

	unqueued []identity.ID // the peers for which it is not queued yet
	jobs     []*queue.Job  // for the others
	failures int
	err      error
}

func (w *Watcher) start(settings Folder) *folder {
	f := &folder{Folder: settings, opt: w.opt, data: w.data, prefix: digest(settings.Path), files: map[string]*file{}}
	f.opt.Log = w.opt.Log.With("folder", f.Path)
	f.status.Store(&Status{Folder: settings})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	f.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		f.run(ctx)
	}()
	return f
}

func (f *folder) run(ctx context.Context) {
	var events <-chan fsnotify.Event
	var lost <-chan error
	var err error
	if f.events, err = fsnotify.NewWatcher(); err != nil {
		f.opt.Log.Warn("new files will be found by rescans alone", "err", err)
	} else {
		defer f.events.Close()
		events, lost = f.events.Events, f.events.Errors
	}
	rescan := time.NewTimer(0)
	defer rescan.Stop()
	var work <-chan time.Time // nil while there is none, so that an idle gateway sleeps
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			f.notice(ctx, event.Name)
		case <-lost:
			rescan.Reset(0)
		case <-rescan.C:
			f.scan(ctx)
			f.report()
			rescan.Reset(f.opt.Rescan)
		case <-work:
			work = nil
			if more := f.work(ctx); more {
				work = time.After(0)
			}
			f.report()
		}
		if work == nil && len(f.files) > 0 {
			work = time.After(f.opt.Settle / 5)
		}
	}
}

// work advances a batch of the files that are due, oldest first, and reports whether more are.
func (f *folder) work(ctx context.Context) (more bool) {
	var due []*file
	now := time.Now()
	for _, file := range f.files {
		if !file.due.After(now) && (len(file.unqueued) > 0 || file.delivered()) {
			due = append(due, file)
		}
	}
	slices.SortFunc(due, func(a, b *file) int {
		return cmp.Or(cmp.Compare(a.failures, b.failures), cmp.Compare(a.stamp.Modified, b.stamp.Modified), cmp.Compare(a.rel, b.rel))
	})
	more, due = len(due) > batchSize, due[:min(len(due), batchSize)]

	errs := make([]error, len(due))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, file := range due {
		group.Go(func() error {
			if len(file.unqueued) > 0 {
				errs[i] = f.offer(ctx, file)
			} else {
				errs[i] = f.deleteSource(ctx, file)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs

	var taken []*file
	for i, file := range due {
		if f.conclude(ctx, file, errs[i]) {
			taken = append(taken, file)
		}
	}
	if err := f.markTaken(taken); err != nil {
		// The next scan offers them again, and the queue knows them.
		f.opt.Log.Warn("cannot record which files were queued", "err", err)
	}
	return more
}

// conclude decides what follows a step that ended with err, and reports whether the file is done with.
func (f *folder) conclude(ctx context.Context, file *file, err error) (taken bool) {
	switch {
	case err == nil:
		file.failures, file.err = 0, nil
		if !f.Delete {
			delete(f.files, file.rel)
		}
		return !f.Delete
	case errors.Is(err, errOver):
		delete(f.files, file.rel)
		f.notice(ctx, f.path(file.rel))
	case isUnfinished(err):
		file.due, file.err = time.Now().Add(f.opt.Settle), err
	default:
		file.failures++
		file.due, file.err = time.Now().Add(backoff.Delay(file.failures, f.opt.Settle, max(f.opt.Settle, f.opt.Rescan))), err
	}
	return false
}

// report updates the status, and logs when trouble begins.
func (f *folder) report() {
	s := &Status{Folder: f.Folder, Waiting: len(f.files)}
	var first *file
	for _, file := range f.files {
		if file.err != nil && (first == nil || file.rel < first.rel) {
			first = file
		}
	}
	switch {
	case f.problem != nil:
		s.Problem = f.problem.Error()
	case first != nil:
		s.Problem = fmt.Sprintf("%s: %v", first.rel, first.err)
	}
	if old := f.status.Swap(s); old.Problem == "" && s.Problem != "" && (f.problem != nil || first.failures > 0) {
		f.opt.Log.Warn("a watched folder is held up", "problem", s.Problem)
	}
}

func (f *folder) path(rel string) string { return filepath.Join(f.root, rel) }
