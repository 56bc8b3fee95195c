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
