package notice

import (
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/backoff"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// An errand is what is left to say to one peer. Each has a goroutine, so that a
// stuck link holds up no other. Store.mu guards it.
type errand struct {
	tell        bool // our notice is to be sent now
	unconfirmed bool // and again later, until the peer confirms it
	confirm     bool // the peer's notice is to be confirmed
	news        wake.Signal
}

// Linked has a peer told of this node's notice, if there is one. That is done
// on every new link, because the peer may have lost it with a restore, and it
// costs little beside the handshake. A node calls all its peers when it starts,
// so who has confirmed need not be stored.
func (b *Store) Linked(peer identity.ID) {
	if b.notice(b.self).Signed != nil {
		b.assign(peer, func(e *errand) { e.tell, e.unconfirmed = true, true })
	}
}

// assign changes a peer's errand, and sees that it is run.
func (b *Store) assign(peer identity.ID, change func(*errand)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return
	}
	e := b.errands[peer]
	if e == nil {
		e = &errand{news: wake.New()}
		b.errands[peer] = e
		b.wg.Go(func() { b.run(peer, e) })
	}
	change(e)
	e.news.Raise()
}

func (b *Store) run(peer identity.ID, e *errand) {
	var retry <-chan time.Time
	for tries := 0; ; {
		overdue := false
		select {
		case <-e.news:
		case <-retry:
			overdue = true
		case <-b.ctx.Done():
			return
		}
		_, err := b.opt.Peers.Trusted(peer)
		b.mu.Lock()
		left := *e
		e.tell, e.confirm = false, false
		done := err != nil || !left.unconfirmed
		if done {
			delete(b.errands, peer)
		}
		b.mu.Unlock()

		if err == nil && left.confirm {
			b.say(peer, TopicHeld, b.notice(peer))
		}
		if done {
			return
		}
		if left.tell || overdue {
			if direct := b.say(peer, Topic, b.notice(b.self)); !direct {
				b.opt.Want(peer)
			}
			tries++
			retry = time.After(backoff.Delay(tries, b.opt.Retry, 256*b.opt.Retry))
		}
	}
}

// say sends a notice if there is a link, and reports whether a direct one took it.
func (b *Store) say(peer identity.ID, topic string, n Notice) (direct bool) {
	s := b.opt.Exchange.Session(peer)
	return s != nil && s.Tell(b.ctx, &peerv1.Bulletin{Topic: topic, Body: n.Signed}) == nil && !s.Relayed()
}
