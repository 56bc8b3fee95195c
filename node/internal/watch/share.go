package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edged/edged/node/internal/health"
)

var (
	hangAfter = 10 * time.Second // a call that takes longer is reported
	stopGrace = 3 * time.Second  // how long a watch that is stopping waits for a call
)

var (
	errHung      = errors.New("its disk or share does not answer")
	errAbandoned = fmt.Errorf("%w: %w", errHung, context.Canceled)
)

// A share is the file system that a watched folder lies on. If that is on the
// network, any call may block for ever, and cannot be interrupted. So each call
// runs in a goroutine of its own, which a watch that is stopping leaves behind.
type share struct {
	stopping <-chan struct{}
	report   func(hung bool) // called under mu

	abandoned atomic.Bool // a call was left behind, and no more are made

	mu      sync.Mutex
	overdue int           // calls that have taken more than hangAfter so far
	hung    chan struct{} // closed while there are any
}

func newShare(ctx context.Context, report func(hung bool)) *share {
	return &share{stopping: ctx.Done(), report: report, hung: make(chan struct{})}
}

// call runs f, which must write to nothing but its results, since it may outlive the call.
func call[T any](s *share, f func() (T, error)) (T, error) {
	var none, result T
	var err error
	if s.abandoned.Load() {
		return none, errAbandoned
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = f()
	}()
	if !s.await(done) {
		s.abandoned.Store(true)
		return none, errAbandoned
	}
	return result, err
}

// do is call for a function without a result.
func (s *share) do(f func() error) error {
	_, err := call(s, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// close closes something that was opened for reading, in the background if the share was abandoned.
func (s *share) close(c io.Closer) {
	if errors.Is(s.do(c.Close), errAbandoned) {
		go c.Close()
	}
}

// await reports whether done was closed before the wait had to be given up.
func (s *share) await(done <-chan struct{}) bool {
	timer := time.NewTimer(hangAfter)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-s.stopping:
		timer.Reset(stopGrace)
		select {
		case <-done:
			return true
		case <-timer.C:
			return false
		}
	case <-timer.C:
	}
	s.countOverdue(+1)
	defer s.countOverdue(-1)
	select {
	case <-done:
		return true
	case <-s.stopping:
		return false
	}
}

func (s *share) countOverdue(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.overdue += change; {
	case s.overdue == 0:
		s.hung = make(chan struct{})
		s.report(false)
	case s.overdue == 1 && change > 0:
		close(s.hung)
		s.report(true)
	}
}

// hanging returns a channel that is closed if the share hangs, or when it next does.
func (s *share) hanging() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hung
}

func (s *share) hangs() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.overdue > 0
}

// locate returns a folder's root and the verdict of check, or its path
// and errHung if the file system has not answered by a deadline.
func (w *Watcher) locate(f Folder, deadline time.Time, check func() error) (root string, err error) {
	type answer struct {
		root string
		err  error
	}
	answered := make(chan answer, 1)
	go func() { answered <- answer{rootOf(f, w.inbox), check()} }()
	select {
	case a := <-answered:
		return a.root, a.err
	case <-time.After(time.Until(deadline)):
		return f.Path, errHung
	}
}

func (f *folder) reportHang(hung bool) {
	subject := f.Path + ":hung"
	if !hung {
		f.opt.Health.Clear(health.Watch, subject)
		return
	}
	f.opt.Log.Warn("a watched folder is held up", "problem", errHung.Error())
	f.opt.Health.Set(health.FolderHung, subject, f.Path)
	if f.knownRoot.CompareAndSwap(nil, &f.Path) { // the inbox does answer, so this is no link to it
		f.opt.Holds.Release()
	}
}
