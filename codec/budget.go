package codec

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// DefaultBudget is the memory of a call that is given no Budget.
const DefaultBudget = 256 << 20

// A Budget is the memory that concurrent calls share. A call waits until its
// part is free, so a node needs one for sending and another for receiving:
// with a single one, two nodes that send to each other could wait for ever.
type Budget struct {
	size int64
	free *semaphore.Weighted
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget {
	return &Budget{size: bytes, free: semaphore.NewWeighted(bytes)}
}

func (b *Budget) orDefault() *Budget {
	if b == nil {
		return NewBudget(DefaultBudget)
	}
	return b
}

// reserve waits for n bytes, or for the whole budget if that is less.
func (b *Budget) reserve(ctx context.Context, n int64) (release func(), err error) {
	n = min(n, b.size)
	if err := b.free.Acquire(ctx, n); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { b.free.Release(n) }), nil
}
