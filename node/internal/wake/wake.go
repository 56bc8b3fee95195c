// Package wake lets any goroutine tell one that there is something to look at.
package wake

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
