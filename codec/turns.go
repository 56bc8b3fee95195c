package codec

import (
	"runtime"
	"slices"
)

// A turn is one goroutine's claim to a core.
type turn struct {
	of    *share
	start chan struct{} // nil once it runs
}

// compute runs work, which must not wait for the network, in its turn. With
// every file worked on at once, all would hold their tables and none be done.
func (s *share) compute(work func()) {
	start := make(chan struct{})
	t := &turn{s, start}
	s.mu.Lock()
	s.turns = append(s.turns, t)
	s.startTurnsLocked()
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.turns = slices.DeleteFunc(s.turns, func(other *turn) bool { return other == t })
		s.startTurnsLocked()
	}()
	<-start
	s.time.count(work)
}

// startTurnsLocked gives each core a turn, and one more for a call that waits for
// its disk. A call does not wait for one that is four times its size: a split
// can take a minute.
func (b *Budget) startTurnsLocked() {
	size := func(t *turn) int64 { return max(t.of.held, t.of.expected) }
	var running []int64
	for _, t := range b.turns {
		if t.start == nil {
			running = append(running, size(t))
		}
	}
	cores := runtime.GOMAXPROCS(0)
	for _, t := range b.turns {
		if t.start == nil {
			continue
		}
		ahead := 0
		for _, other := range running {
			if other <= 4*size(t) {
				ahead++
			}
		}
		if ahead <= cores {
			close(t.start)
			t.start, running = nil, append(running, size(t))
		}
	}
}
