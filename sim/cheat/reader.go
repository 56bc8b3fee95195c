package cheat

import (
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A Reader follows the attempts that arrive on one link, with the keys of the
// node that receives them.
type Reader struct {
	node     *daemon.Node
	peer     identity.ID
	contexts *delivery.Contexts

	mu       sync.Mutex
	attempts map[uint64]*delivery.Opener
}

// NewReader returns a Reader for a link of n.
func NewReader(n *daemon.Node, l delivery.Link) *Reader {
	return &Reader{node: n, peer: l.Peer(), contexts: delivery.NewContexts(n.DB()), attempts: map[uint64]*delivery.Opener{}}
}

// Contents are what one parcel holds.
type Contents struct {
	Scope   delivery.Scope
	Frames  []codec.Frame
	Trailer *peerv1.Trailer // nil until the last parcel
}

// Open reads the link's next parcel, and reports whether it could.
func (r *Reader) Open(p *peerv1.Parcel) (c Contents, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var parts []*peerv1.Part
	units := p.GetParts()
	if opening := p.GetOpening(); opening != nil && len(units) > 0 {
		o, first, err := r.contexts.Open(r.peer, opening, units[0])
		if err != nil {
			return c, false
		}
		r.attempts[p.GetAttempt()], parts, units = o, first, units[1:]
	}
	o := r.attempts[p.GetAttempt()]
	if o == nil {
		return c, false
	}
	c.Scope = o.Scope
	for _, sealed := range units {
		more, err := o.Next(sealed)
		if err != nil {
			return c, false
		}
		parts = append(parts, more...)
	}
	for _, part := range parts {
		var err error
		if f := part.GetFrame(); f != nil {
			c.Frames = append(c.Frames, codec.Frame{Kind: codec.Kind(f.GetKind()), Data: f.GetData()})
		} else if signed := part.GetTrailer(); signed != nil {
			c.Trailer, err = o.Trailer(signed)
		}
		if err != nil {
			return c, false
		}
	}
	return c, true
}

// receipt returns the receipt in one of the node's own messages, if there is
// one, and the attempt that it ends.
func (r *Reader) receipt(m *peerv1.Message) (*delivery.Opener, *peerv1.Signed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reply := m.GetReply()
	o := r.attempts[reply.GetAttempt()]
	if o == nil {
		return nil, nil
	}
	answer, _ := delivery.OpenAnswer(o.ReplyKey, reply) // nil on failure
	if answer.GetHeld() == nil {
		delete(r.attempts, reply.GetAttempt())
	}
	return o, answer.GetReceipt()
}
