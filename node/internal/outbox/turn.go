package outbox

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// maxWriting is how many bytes of one priority may be handed to a link at once,
// unless they are one message. An urgent file waits behind no more than that.
const maxWriting = 16 << 10

// writeLimits hold each priority to maxWriting.
type writeLimits [Urgent - Low + 1]*semaphore.Weighted

func newWriteLimits() *writeLimits {
	var limits writeLimits
	for i := range limits {
		limits[i] = semaphore.NewWeighted(maxWriting)
	}
	return &limits
}

// awaitTurn implements delivery.Attempt.Turn.
func (t *task) awaitTurn(ctx context.Context, cost int) (done func(), err error) {
	s, p := t.sender, t.entry.turn()
	limit, weight := t.writing[p-Low], int64(min(cost, maxWriting))
	// A message can wait days for room in a mailbox. The others then find that out for themselves.
	patience, cancel := context.WithTimeout(ctx, s.outbox.opt.Config.ProgressTimeout/4)
	defer cancel()
	if limit.Acquire(patience, weight) != nil {
		weight = 0
	}
	if ctx.Err() != nil {
		limit.Release(weight)
		return nil, context.Cause(ctx)
	}
	for changed := s.turn.Next(); int32(p) < s.mayWrite.Load(); changed = s.turn.Next() {
		select {
		case <-changed:
		case <-ctx.Done():
			limit.Release(weight)
			return nil, context.Cause(ctx)
		}
	}
	release, err := s.outbox.opt.Allowance.Reserve(p == Urgent, cost)
	if err != nil {
		limit.Release(weight)
		return nil, err
	}
	return func() { release(); limit.Release(weight) }, nil
}
