package notice

import (
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/backoff"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// pending is what is left to say to one peer. Each has a goroutine, so that a
// stuck link holds up no other. Store.mu guards it.
type pending struct {
	tell        bool // our notice is to be sent now
	unconfirmed bool // and again later, until the peer confirms it
	confirm     bool // the peer's notice is to be confirmed
	news        wake.Signal
}

// Linked has a peer told of this node's notice, if there is one. That is done
// on every new link, because the peer may have lost it with a restore, and it
// costs little beside the handshake. A node calls all its peers when it starts,
// so who has confirmed need not be stored.
func (s *Store) Linked(peer identity.ID) {
	if s.notice(s.self).Signed != nil {
		s.assign(peer, func(e *pending) { e.tell, e.unconfirmed = true, true })
	}
}

// assign changes what is pending for a peer, and sees that it is sent.
func (s *Store) assign(peer identity.ID, change func(*pending)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	e := s.pending[peer]
	if e == nil {
		e = &pending{news: wake.New()}
		s.pending[peer] = e
		s.wg.Go(func() { s.run(peer, e) })
	}
	change(e)
	e.news.Raise()
}

func (s *Store) run(peer identity.ID, e *pending) {
	var retry <-chan time.Time
	for tries := 0; ; {
		overdue := false
		select {
		case <-e.news:
		case <-retry:
			overdue = true
		case <-s.ctx.Done():
			return
		}
		_, err := s.opt.Peers.Trusted(peer)
		s.mu.Lock()
		left := *e
		e.tell, e.confirm = false, false
		done := err != nil || !left.unconfirmed
		if done {
			delete(s.pending, peer)
		}
		s.mu.Unlock()

		if err == nil && left.confirm {
			s.say(peer, TopicHeld, s.notice(peer))
		}
		if done {
			return
		}
		if left.tell || overdue {
			if direct := s.say(peer, Topic, s.notice(s.self)); !direct {
				s.opt.Want(peer)
			}
			tries++
			retry = time.After(backoff.Delay(tries, s.opt.Retry, 256*s.opt.Retry))
		}
	}
}

// say sends a notice if there is a link, and reports whether a direct one took it.
func (s *Store) say(peer identity.ID, topic string, n Notice) (direct bool) {
	session := s.opt.Exchange.Session(peer)
	return session != nil && session.Tell(s.ctx, &peerv1.Bulletin{Topic: topic, Body: n.Signed}) == nil && !session.Relayed()
}
