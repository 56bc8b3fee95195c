package relay

import (
	"context"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
)

// maxStall is how long half a file stays in the mailbox of a node that is never on for long.
const maxStall = 24 * time.Hour

// Sweep discards this member's envelopes as they are done with, until something fails.
// A peer's answers stay while auditing reports true of it. It calls succeeded after each round.
func (r *Relay) Sweep(ctx context.Context, c *broker.Conn, auditing func(identity.ID) bool, succeeded func()) error {
	b := r.mailbox
	for {
		b.mu.Lock()
		valid, answersOnly := b.validOn == c, b.answersOnly
		b.mu.Unlock()
		done, wait := b.discardable(auditing)
		b.mu.Lock()
		news := valid && answersOnly == b.answersOnly && done > b.discarded
		b.mu.Unlock()
		if news {
			var err error
			if answersOnly {
				err = c.DiscardClass(ctx, r.opt.Self, broker.Answers, done+1)
			} else {
				err = c.Discard(ctx, r.opt.Self, done+1)
			}
			if err != nil {
				return err
			}
			b.cache.discard(done)
			b.mu.Lock()
			b.discarded = min(done, b.read) // which is less if the mailbox was reset meanwhile
			b.mu.Unlock()
		}
		succeeded()
		var again <-chan time.Time
		if wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-b.moved:
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// discardable returns the place up to which no envelope is needed any more, and how
// soon that may move with no other news.
func (b *mailbox) discardable(auditing func(identity.ID) bool) (place uint64, wait time.Duration) {
	members, _ := b.r.opt.Roster()
	var window uint64
	if self := members.Member(b.r.opt.Self); self != nil {
		window = uint64(broker.Capacity(self.Quota) / 4)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	place = b.read
	// An attempt that began over a quarter of the mailbox ago is discarded as it is read, so
	// that a file larger than the quota can flow through. A restart then costs it another attempt.
	retain := func(first uint64) {
		if first+window > b.read {
			place = min(place, first-1)
		}
	}
	for id, a := range b.open {
		// A sender that has stalled may be waiting for room, since the broker can have less than the quota.
		wait = b.r.opt.Config.ProgressTimeout
		if time.Since(a.readAt) > 4*wait || b.empty.Load() && a.more && time.Since(a.storedAt) > maxStall {
			if a.first = 0; a.abandoned {
				b.endLocked(id)
			}
		}
		if a.first > 0 {
			retain(a.first)
		}
	}
	for peer, first := range b.answers {
		if auditing(peer) {
			retain(first)
			wait = b.r.opt.Config.RetryMin
		} else {
			delete(b.answers, peer)
		}
	}
	return place, wait
}
