package message

import (
	"bytes"
	"context"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/backoff"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// passiveTries bounds what a Passive message costs with a peer that never confirms it.
const passiveTries = 2

// pending is what is left to send to one node. Each has a goroutine, so that a
// stuck link holds up no other. Service.mu guards it.
type pending struct {
	due         bool   // our message is to be sent now
	unconfirmed bool   // and again later, until the node confirms it
	confirm     []byte // to be sent in answer to the node's message
	viaRelay    bool   // as that came
	news        wake.Signal
}

// resume has a node sent our message, unless it has confirmed it. A Public one is
// always sent, because the peer may have lost it with a restore. A node calls all
// its peers when it starts, so who has confirmed that one need not be stored.
func (b *Box) resume(to identity.ID) {
	if out := b.outgoing(to); out.Signed != nil && out.tries != noMoreTries {
		b.updatePending(to, func(p *pending) { p.due, p.unconfirmed = true, true })
	}
}

// updatePending changes what is pending for a node, and sees that it is sent.
func (b *Box) updatePending(to identity.ID, change func(*pending)) {
	s := b.s
	s.mu.Lock()
	defer s.mu.Unlock()
	p := b.pending[to]
	if p == nil {
		p = &pending{news: wake.New()}
		b.pending[to] = p
		s.unstarted = append(s.unstarted, func(ctx context.Context) { b.run(ctx, to, p) })
		s.news.Raise()
	}
	change(p)
	p.news.Raise()
}

func (b *Box) run(ctx context.Context, to identity.ID, p *pending) {
	s := b.s
	var retry <-chan time.Time
	pause := backoff.Backoff{First: s.opt.Retry, Limit: 256 * s.opt.Retry}
	for {
		overdue := false
		select {
		case <-p.news:
		case <-retry:
			overdue = true
		case <-ctx.Done():
		}
		if ctx.Err() != nil { // or the last report would spend a try on a link that is about to close
			return
		}
		_, err := s.opt.Peers.Trusted(to)
		known := err == nil || b.Mode != Public && (to == s.self || s.relay.Member(to))
		s.mu.Lock()
		left := *p
		p.due, p.confirm = false, nil
		s.sending[to]++
		finished := !known || !left.unconfirmed
		if finished {
			delete(b.pending, to)
		}
		s.mu.Unlock()

		if known && left.confirm != nil {
			confirmation := &peerv1.Bulletin{Topic: b.Topic.Held(), Body: left.confirm}
			if left.viaRelay {
				s.send(ctx, to, confirmation, func() error { return s.relay.Post(ctx, to, confirmation, false) })
			} else {
				s.send(ctx, to, confirmation, nil)
			}
		}
		if finished {
			s.sent(to)
			return
		}
		if left.due || overdue {
			if r := b.sendOwn(ctx, to); err == nil && (r == nowhere && b.Mode == Addressed || r != direct && b.Mode == Public) {
				s.opt.Want(to)
			}
			retry = pause.Next()
		}
		s.sent(to)
	}
}

// A route is what has taken a bulletin.
type route uint8

const (
	nowhere route = iota
	direct
	relayed
)

// send offers a bulletin to a direct link, then to post if that is set, and then to a relayed link.
func (s *Service) send(ctx context.Context, to identity.ID, b *peerv1.Bulletin, post func() error) route {
	if to == s.self {
		s.Take(to, b)
		return direct
	}
	session := s.opt.Exchange.Session(to)
	switch {
	case session != nil && session.AnswersAtOnce() && session.Tell(ctx, b) == nil:
		return direct
	case post != nil && post() == nil:
		return relayed
	case session != nil && !session.AnswersAtOnce() && session.Tell(ctx, b) == nil:
		return relayed
	}
	return nowhere
}

// sendOwn sends a node our message once.
func (b *Box) sendOwn(ctx context.Context, to identity.ID) route {
	s, out := b.s, b.outgoing(to)
	if out.Signed == nil || out.tries == noMoreTries {
		b.updatePending(to, func(p *pending) { p.unconfirmed = p.due })
		return direct
	}
	bulletin := &peerv1.Bulletin{Topic: b.Topic.Bulletin(), Body: out.Signed}
	var post func() error // a Public message reaches a whole fleet through the roster's bucket
	switch {
	case b.Mode == Addressed || b.Mailed:
		post = func() error { return s.relay.Post(ctx, to, bulletin, out.tries > 0) }
	case b.Mode == Passive:
		post = func() error { return s.relay.Replace(ctx, to, bulletin) }
	}
	r := s.send(ctx, to, bulletin, post)
	if r != nowhere && b.Mode != Public {
		b.countTry(out.Message, r)
	}
	return r
}

func (b *Box) countTry(m Message, r route) {
	b.write.Lock()
	defer b.write.Unlock()
	out := b.outgoing(m.To)
	switch {
	case !bytes.Equal(out.Signed, m.Signed) || out.tries == noMoreTries || b.Mode == Addressed && out.tries > 0:
		return
	case b.Mode == Passive && (r == relayed || out.tries+1 == passiveTries):
		out.tries = noMoreTries
	default:
		out.tries++
	}
	_ = b.storeLocked(out) // else it is only sent once more
}
