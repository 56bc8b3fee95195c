package relay

import (
	"context"
	"time"

	"github.com/edged/edged/node/fleet/broker"
)

// Sweep discards this member's letters as they are done with, until something fails.
// It calls well after each round.
func (r *Relay) Sweep(ctx context.Context, c *broker.Conn, well func()) error {
	b := r.mailbox
	for {
		done, auditing := b.done()
		b.mu.Lock()
		news := done > b.discarded
		b.mu.Unlock()
		if news {
			if err := c.Discard(ctx, r.opt.Self, done+1); err != nil {
				return err
			}
			b.mu.Lock()
			b.discarded = min(done, b.read) // which is less if the mailbox was reset meanwhile
			b.mu.Unlock()
		}
		well()
		var again <-chan time.Time
		if auditing {
			again = time.After(r.opt.Config.RetryMin)
		}
		select {
		case <-b.moved:
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// done returns the place up to which no letter is needed any more, and whether
// an audit may be what keeps that back.
func (b *mailbox) done() (place uint64, auditing bool) {
	members, _ := b.r.opt.Roster()
	var window uint64
	if self := members.Member(b.r.opt.Self); self != nil {
		window = uint64(broker.Letters(self.Quota) / 4)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	place = b.read
	// What began too far back is let go, so that a file larger than the quota
	// can flow through. Only a restart then costs it another attempt.
	keep := func(first uint64) {
		if first+window > b.read {
			place = min(place, first-1)
		}
	}
	for _, a := range b.open {
		keep(a.first)
	}
	for peer, first := range b.answers {
		if b.r.opt.Auditing(peer) {
			keep(first)
		} else {
			delete(b.answers, peer)
		}
	}
	return place, len(b.answers) > 0
}
