package daemon

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// A stage is some of a node's parts, which stop together.
type stage struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  errgroup.Group
}

func newStage() *stage {
	s := new(stage)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// run starts parts, each of which returns once its context has ended.
func (s *stage) run(parts ...func(context.Context) error) {
	for _, part := range parts {
		s.group.Go(func() error { return part(s.ctx) })
	}
}

// spawn is run for work that cannot fail.
func (s *stage) spawn(work ...func()) {
	for _, f := range work {
		s.group.Go(func() error { f(); return nil })
	}
}

// stop waits for the parts, and returns the first error of any.
func (s *stage) stop() error {
	s.cancel()
	return s.group.Wait()
}
