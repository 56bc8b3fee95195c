// Package panics carries a panic from a worker goroutine to the one that waits
// for it, where the codec turns it into an error.
package panics

import "sync/atomic"

// A Relay holds the first panic of some workers. The zero value is ready for use.
type Relay struct{ first atomic.Pointer[any] }

// Do calls work and keeps its panic. After one, it does nothing.
func (r *Relay) Do(work func()) {
	defer func() {
		if cause := recover(); cause != nil {
			kept := cause
			r.first.CompareAndSwap(nil, &kept)
		}
	}()
	if r.first.Load() == nil {
		work()
	}
}

// Raise panics if a worker has.
func (r *Relay) Raise() {
	if cause := r.first.Load(); cause != nil {
		panic(*cause)
	}
}
