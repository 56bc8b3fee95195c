package direct

import (
	"math"
	"sync"
	"time"

	"github.com/edged/edged/internal/wake"
)

const (
	smallestMessage, firstMessage, largestMessage = 4 << 10, 32 << 10, 160 << 10

	// messageTime is how long a message of Conn.MessageSize bytes occupies the link.
	messageTime = 500 * time.Millisecond
	// maxRecent caps the measured rate, so that a sudden slowdown shows within a second or two.
	maxRecent = 256 << 10
)

// A backlog counts the bytes that gRPC has accepted and not yet written, which
// gRPC does not report, and measures how fast they leave.
type backlog struct {
	drained wake.Signal // raised by each write

	mu      sync.Mutex
	pending int64
	// recent is the bytes written, decayed exponentially with the time constant
	// messageTime. At a steady rate it is what leaves in messageTime.
	recent  float64
	updated time.Time
}

func newBacklog() *backlog {
	return &backlog{drained: wake.New(), recent: firstMessage, updated: time.Now()}
}

// add counts n bytes that are handed to gRPC. A negative n takes them back.
func (b *backlog) add(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending == 0 {
		b.recent, b.updated = b.recentLocked(), time.Now()
	}
	b.pending = max(b.pending+int64(n), 0)
}

// wrote counts n bytes that the socket has taken. HTTP/2's own frames are among
// them, so the backlog can read a few bytes low, but never high.
func (b *backlog) wrote(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending > 0 {
		weight := 1.0
		if x := float64(time.Since(b.updated)) / float64(messageTime); x > 0 {
			weight = -math.Expm1(-x) / x // the bytes left evenly over that time
		}
		b.recent, b.updated = min(b.recentLocked()+weight*float64(n), maxRecent), time.Now()
	}
	b.pending = max(b.pending-int64(n), 0)
	b.drained.Raise()
}

func (b *backlog) recentLocked() float64 {
	decayed := b.recent * math.Exp(-float64(time.Since(b.updated))/float64(messageTime))
	if b.pending == 0 {
		// An idle link is no slower than it was, but may no longer be as fast.
		return max(decayed, min(b.recent, firstMessage))
	}
	return decayed
}

// full reports whether more waits than it takes to keep the link busy.
func (b *backlog) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return float64(b.pending) > max(b.recentLocked(), smallestMessage)/4
}

func (b *backlog) messageSize() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(max(int(b.recentLocked()), smallestMessage), largestMessage)
}

func (b *backlog) unwritten() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pending
}
