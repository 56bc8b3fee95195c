// Package wake lets goroutines tell others that there is something to look at.
package wake

import "sync"

// A Signal is received from by the goroutine that it wakes.
type Signal chan struct{}

// New returns a Signal that has not been raised.
func New() Signal { return make(Signal, 1) }

// Raise never waits. Several before the next receive count as one.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A Broadcast wakes any number of goroutines. The zero value is ready for use.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Call it before looking at
// the state that it is about, or under that state's lock.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise wakes all who hold a channel from Next.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
