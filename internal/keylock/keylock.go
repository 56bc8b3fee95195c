// Package keylock has a lock for each name, so that work on other names never waits.
package keylock

import (
	"context"
	"sync"
)

// A Set is any number of locks. The zero value is ready for use.
type Set struct {
	mu   sync.Mutex
	held map[string]chan struct{} // closed when the name is free
}

// Lock waits until a name is free, unless ctx ends first.
func (s *Set) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		s.mu.Lock()
		freed, busy := s.held[name]
		if !busy {
			if s.held == nil {
				s.held = map[string]chan struct{}{}
			}
			freed = make(chan struct{})
			s.held[name] = freed
		}
		s.mu.Unlock()
		if !busy {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.held, name)
				close(freed)
			}, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
