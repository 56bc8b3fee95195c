// Package backoff spaces out retries.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Delay returns how long to wait after so many failures in a row. It doubles
// from first up to limit, less a random part so that a fleet does not retry in step.
func Delay(failures int, first, limit time.Duration) time.Duration {
	d := first
	for ; failures > 1 && d < limit; failures-- {
		d *= 2
	}
	d = min(d, limit)
	return d - rand.N(d/4+1)
}

// A Backoff counts the failures in a row of one loop.
type Backoff struct {
	First, Limit time.Duration
	failures     int
}

// Next counts a failure, and returns a channel that says when to try again.
func (b *Backoff) Next() <-chan time.Time {
	b.failures++
	return time.After(Delay(b.failures, b.First, b.Limit))
}

// After is Next if err is a failure. Otherwise it resets b, and returns a channel that never fires.
func (b *Backoff) After(err error) <-chan time.Time {
	if err != nil {
		return b.Next()
	}
	b.Reset()
	return nil
}

// Reset makes the next wait the first.
func (b *Backoff) Reset() { b.failures = 0 }
