package relay

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/fleet/broker"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A link is a delivery.Link to one peer.
type link struct {
	r                *Relay
	peer             identity.ID
	task             string // its name in reports
	ctx              context.Context
	cancel           context.CancelFunc
	messages         chan *peerv1.Message // see deliver
	lastParcelFailed atomic.Bool          // our last parcel was not taken

	// Relay.mu guards the rest.
	holds    int
	idle     *time.Timer
	attempts map[uint64]*fleetv1.Envelope // the next envelope of each attempt of ours
	unsent   map[uint64]bool              // attempts of which the broker has nothing
}

func newLinkLocked(r *Relay, peer identity.ID) *link {
	l := &link{
		r: r, peer: peer, messages: make(chan *peerv1.Message),
		attempts: map[uint64]*fleetv1.Envelope{}, unsent: map[uint64]bool{},
	}
	p, _ := r.opt.Peers.Get(peer)
	l.task = "relaying to " + p.Name
	l.ctx, l.cancel = context.WithCancel(r.ctx)
	l.idle = time.AfterFunc(r.opt.Config.IdleTimeout, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if l.holds == 0 {
			l.Close()
		}
	})
	return l
}

func (l *link) Peer() identity.ID { return l.peer }

func (l *link) Traits() delivery.Traits { return delivery.Traits{KeepsOrder: true, Metered: true} }

func (l *link) Close() { l.cancel() }

func (l *link) Cost(m *peerv1.Message) int { return cost(m) }

// cost adds the seal, the subject and the broker's acknowledgement, in TLS records.
func cost(m *peerv1.Message) int {
	const envelopeOverhead, recordOverhead, recordSize = 400, 22, 16 << 10
	n := proto.Size(m)
	return n + envelopeOverhead + recordOverhead*(n/recordSize)
}

func (l *link) Hold() (release func()) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	return l.holdLocked()
}

// holdLocked returns a function that takes Relay.mu itself.
func (l *link) holdLocked() (release func()) {
	l.holds++
	return func() {
		l.r.mu.Lock()
		defer l.r.mu.Unlock()
		if l.holds--; l.holds == 0 && l.ctx.Err() == nil {
			l.idle.Reset(l.r.opt.Config.IdleTimeout)
		}
	}
}

func (l *link) Receive() (*peerv1.Message, error) {
	for {
		select {
		case m := <-l.messages:
			if m != nil {
				return m, nil
			}
		case <-l.ctx.Done():
			return nil, l.ctx.Err()
		}
	}
}

// deliver returns when the session has dealt with m. A nil follows m, and is
// received only when the session asks for its next message.
func (l *link) deliver(m *peerv1.Message) error {
	for _, m := range []*peerv1.Message{m, nil} {
		select {
		case l.messages <- m:
		case <-l.ctx.Done():
			return l.ctx.Err()
		}
	}
	return nil
}

func (l *link) Send(ctx context.Context, m *peerv1.Message) error {
	defer l.Hold()()
	switch {
	case m.GetParcel() != nil:
		return l.sendParcel(ctx, m)
	case m.GetKeyRequest() != nil && l.fetchKey(ctx):
		return nil
	case m.GetAbort() != nil && l.forgetUnsent(m.GetAbort().GetAttempt()):
		return nil
	}
	_, err := l.post(ctx, &fleetv1.Envelope{Message: m})
	// An answer that cannot be posted is given up, or two full mailboxes would
	// wait for each other. The sender asks again, and gets the stored receipt.
	if err == nil || ctx.Err() == nil {
		l.endAnswered(m)
	}
	return err
}

// endAnswered lets the envelopes go that m is the answer to, if it is one.
func (l *link) endAnswered(m *peerv1.Message) {
	if m.GetReply() != nil {
		l.r.mailbox.end(attemptID{l.peer, m.GetReply().GetAttempt()})
	} else if m.GetAbort().GetTransfer() != nil {
		l.r.mailbox.end(attemptID{l.peer, m.GetAbort().GetAttempt()})
	}
}

// fetchKey answers a request for the peer's key from the bucket, since the peer may be off.
func (l *link) fetchKey(ctx context.Context) bool {
	c, _ := l.r.connection()
	if c == nil {
		return false
	}
	signed, err := c.Get(ctx, broker.Keys, l.peer.String())
	if err == nil {
		_, err = seal.ParsePublicKey(signed, l.peer)
	}
	return err == nil && l.deliver(&peerv1.Message{Body: &peerv1.Message_Key{Key: signed}}) == nil
}

// sendParcel numbers a parcel and posts it. ctx ends with its attempt.
func (l *link) sendParcel(ctx context.Context, m *peerv1.Message) error {
	p, mu := m.GetParcel(), &l.r.mu
	envelope := &fleetv1.Envelope{Message: m, Transfer: p.GetOpening().GetTransfer()}
	mu.Lock()
	if next := l.attempts[p.GetAttempt()]; next != nil {
		envelope.Index, envelope.Transfer = next.GetIndex(), next.GetTransfer()
	} else {
		number := p.GetAttempt()
		context.AfterFunc(ctx, func() {
			mu.Lock()
			defer mu.Unlock()
			delete(l.attempts, number)
		})
	}
	l.attempts[p.GetAttempt()] = &fleetv1.Envelope{Index: envelope.GetIndex() + 1, Transfer: envelope.GetTransfer()}
	mu.Unlock()

	maybe, err := l.post(ctx, envelope)
	if p.GetOpening() != nil && !maybe {
		mu.Lock()
		defer mu.Unlock()
		l.unsent[p.GetAttempt()] = true
	}
	return err
}

// forgetUnsent spares the peer an Abort for each try at a mailbox that is full or out of reach.
func (l *link) forgetUnsent(attempt uint64) bool {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	defer delete(l.unsent, attempt)
	return l.unsent[attempt]
}
