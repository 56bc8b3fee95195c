package direct

import (
	"sync"
	"time"

	"github.com/edged/edged/internal/wake"
)

const (
	minWindow = 2 * smallestMessage
	// maxQueueing is how long data may wait in buffers along the way before the window shrinks.
	maxQueueing = 250 * time.Millisecond
)

// A flight counts the bytes that a connection has sent and the peer has not confirmed.
// A probe's number is the count of bytes before it, so its echo confirms them all.
//
// A modem or a proxy may take megabytes at once, and lose them when the link is cut.
// So where a cut is expected, a window limits the unconfirmed bytes. It grows while
// echoes are prompt, and shrinks when they show that a queue is building up.
type flight struct {
	echoed wake.Broadcast

	mu        sync.Mutex
	sent      uint64
	probed    uint64 // the number of the last probe
	confirmed uint64

	window  uint64        // 0 while there is none
	since   time.Time     // when it was set
	probes  []probe       // those under way, while there is a window
	fastest time.Duration // of their round trips
}

type probe struct {
	number uint64
	sent   time.Time
}

// expectCut sets a window, until an echo shows that the connection lasts.
func (f *flight) expectCut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.since, f.window, f.fastest = time.Now(), minWindow, shortLived
}

func (f *flight) add(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sent += uint64(n)
}

// state says whether a probe is due, and whether senders have to wait for an echo.
func (f *flight) state() (probeDue, full bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.window == 0 {
		return false, false
	}
	return f.sent-f.probed >= f.messageSizeLocked(), f.sent-f.confirmed > f.window
}

func (f *flight) messageSize() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.window == 0 {
		return largestMessage
	}
	return int(f.messageSizeLocked())
}

func (f *flight) messageSizeLocked() uint64 { return max(f.window/4, smallestMessage) }

// nextProbe returns a number that is higher than any probe's so far, and no higher than the next one's.
func (f *flight) nextProbe() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sent + 1
}

// newProbe returns the number for a probe that is about to be sent.
func (f *flight) newProbe() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sent++
	if f.probed = f.sent; f.window > 0 {
		f.probes = append(f.probes, probe{f.probed, time.Now()})
	}
	return f.probed
}

func (f *flight) isConfirmed(number uint64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.confirmed >= number
}

// confirm takes the peer's echo, which also stands for the probes before that one.
func (f *flight) confirm(echo uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if echo <= f.confirmed || echo > f.probed {
		return
	}
	var roundTrip time.Duration
	for len(f.probes) > 0 && f.probes[0].number <= echo {
		roundTrip, f.probes = time.Since(f.probes[0].sent), f.probes[1:]
	}
	gained := echo - f.confirmed
	f.confirmed, f.fastest = echo, min(f.fastest, roundTrip)
	switch {
	case f.window == 0 || time.Since(f.since) > shortLived:
		f.window = 0
	case roundTrip-f.fastest < maxQueueing:
		f.window = min(f.window+gained, window)
	default:
		f.window = max(f.window-min(gained, f.window)/2, minWindow)
	}
	f.echoed.Raise()
}
