package codec

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"
)

// DefaultBudget is the memory of a call that is given no Budget.
const DefaultBudget = 256 << 20

// LargeImage is the memory above which an image counts as large.
const LargeImage = 24 << 20

// A Budget is the memory that concurrent calls share. A call waits until its
// part is free, so a node needs one for sending and another for receiving:
// with a single one, two nodes that send to each other could wait for ever.
type Budget struct {
	size int64
	free *semaphore.Weighted
	// turns has a place for each core, and one for a call that waits for its disk.
	turns chan struct{}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget {
	return &Budget{size: bytes, free: semaphore.NewWeighted(bytes), turns: make(chan struct{}, runtime.GOMAXPROCS(0)+1)}
}

// compute runs work, which must not wait for the network, in its turn. With
// every file worked on at once, all would hold their tables and none be done.
func (b *Budget) compute(work func()) {
	b.turns <- struct{}{}
	defer func() { <-b.turns }()
	work()
}

// A share is what one call holds of a budget.
type share struct {
	*Budget
	held     int64
	starting func(need int64) error // nil once it has been called
	err      error                  // from starting
}

func newShare(b *Budget) *share {
	if b == nil {
		b = NewBudget(DefaultBudget)
	}
	return &share{Budget: b}
}

// await gives up what is held and waits for n bytes, or for the whole budget if
// that is less. No call waits while it holds memory, so none can block another
// for good.
func (s *share) await(ctx context.Context, n int64) error {
	s.shrink(0)
	n = min(n, s.size)
	if err := s.free.Acquire(ctx, n); err != nil {
		return err
	}
	s.held = n
	return s.announce()
}

// announce calls starting if the share has just become large.
func (s *share) announce() error {
	if s.starting != nil && s.held > LargeImage {
		s.err, s.starting = s.starting(s.held), nil
	}
	return s.err
}

// grow holds at least n bytes, if that takes no waiting.
func (s *share) grow(n int64) bool {
	if n > s.held && !s.free.TryAcquire(n-s.held) {
		return false
	}
	s.held = max(s.held, n)
	return s.announce() == nil
}

// shrink holds at most n bytes.
func (s *share) shrink(n int64) {
	if n < s.held {
		s.free.Release(s.held - n)
		s.held = n
	}
}

// workers returns how many goroutines the cores and the free memory allow, if
// the first is paid for and each further one takes so many bytes.
func (s *share) workers(each int64) int {
	// More workers do not make an image large.
	s.starting = nil
	n := 1
	for n < runtime.GOMAXPROCS(0) && s.grow(s.held+each) {
		n++
	}
	return n
}
