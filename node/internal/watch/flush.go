package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/edged/edged/internal/snapshot"
)

// A flush asks a camera that is starting or busy at this interval, for so long.
const retakeEvery, retakeFor = time.Second, time.Minute

// A retake lets a flush have a camera asked again.
type retake struct {
	missed error // why the last try gave no picture
	at     time.Time
	due    *time.Timer // starts the next try
}

func (f *folder) flushing() bool { return f.flushes.Load() > 0 }

// isFinished reports whether a flush need not wait for a file to settle.
func (f *folder) isFinished(file *file) bool {
	return f.flushing() && file.unopened && file.shape.Whole() && file.trend != grown
}

// Flush scans every folder now, unless the scan of the start will do. Until done is called,
// files wait only as long as it takes to see that they have stopped changing, and whole ones not at all.
func (w *Watcher) Flush(ctx context.Context, justStarted bool) (done func()) {
	w.flushes.Add(1)
	w.ask(ctx, func(f *folder) {
		f.planAt = 0
		if !justStarted {
			f.scanAt = 0
		}
		for _, file := range f.files {
			if isSettling(file.err) {
				file.due = 0
			} else if !file.isTaken() || file.failures > 0 {
				file.due = min(file.due, file.changed+f.opt.Settle)
			}
		}
	})
	return func() {
		w.flushes.Add(-1)
		// The power may go next, and the time that files have waited must count at the next wake.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		w.ask(ctx, func(f *folder) {
			if f.Camera == nil {
				f.collectReceipts()
				f.saveWaiting()
				f.report()
			}
		})
	}
}

// Unsettled names, for each folder, one of the files that are about to be queued or deleted,
// and the cameras that it has asked again. began is when the flush did.
func (w *Watcher) Unsettled(ctx context.Context, began time.Time) (list []string) {
	w.ask(ctx, func(f *folder) {
		if f.Camera != nil { // it answers only between pictures
			if r := f.retake; snapshot.Temporary(r.missed) && time.Since(began) < retakeFor {
				r.due.Reset(min(retakeEvery, f.Camera.Every) - time.Since(r.at))
				list = append(list, fmt.Sprintf("%s: %v", f.Path, r.missed))
			}
			return
		}
		if len(f.ready) == 0 {
			f.plan()
			f.report() // no other plan may follow
		}
		var first *file
		for _, file := range f.files {
			if !file.isTaken() && (file.err == nil || isSettling(file.err)) && !errors.Is(file.err, errBlank) && len(f.takers(file)) > 0 &&
				(first == nil || file.rel < first.rel) {
				first = file
			}
		}
		switch {
		case first != nil:
			list = append(list, fmt.Sprintf("%s is settling: %v", f.path(first.rel), cmp.Or(first.err, errChanging)))
		case len(f.ready) > 0 || f.scanAt <= f.restUntil:
			list = append(list, f.Path+" is being read")
		}
	})
	slices.Sort(list)
	return list
}

// ask runs a function on each folder's goroutine in turn, but for those that hang.
func (w *Watcher) ask(ctx context.Context, question func(*folder)) {
	w.mu.Lock()
	folders := slices.Collect(maps.Values(w.folders))
	w.mu.Unlock()
	for _, f := range folders {
		<-f.ask(ctx, question)
	}
}

// ask returns a channel that is closed once the question has been answered, or could not be put.
func (f *folder) ask(ctx context.Context, question func(*folder)) <-chan struct{} {
	done := make(chan struct{})
	select {
	case f.questions <- func() { question(f); close(done) }:
		return done
	case <-f.stopped:
	case <-f.share.hanging():
	case <-ctx.Done():
	}
	close(done)
	return done
}
