package cheat

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A Tamperer is on the path to an honest node, inside TLS as a relay would be.
// It spoils one attempt in four, and one reply in eight. It uses the node's keys
// only to keep score.
type Tamperer struct {
	mu                sync.Mutex
	rand              *rand.Rand
	attempts          map[delivery.Scope]int
	spoiled           map[uint64]bool // by attempt
	tampered, success int
}

// NewTamperer returns a Tamperer whose choices follow from seed.
func NewTamperer(seed uint64) *Tamperer {
	return &Tamperer{rand: rand.New(rand.NewPCG(seed, 0)), attempts: map[delivery.Scope]int{}, spoiled: map[uint64]bool{}}
}

// Score counts the messages that were changed or replayed, and the changed
// attempts for which the node signed a receipt all the same.
func (t *Tamperer) Score() (tampered, accepted int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tampered, t.success
}

// Wrap implements Wrapper.
func (t *Tamperer) Wrap(n *daemon.Node, l delivery.Link) delivery.Link {
	return &tamperedLink{Link: l, t: t, reader: NewReader(n, l)}
}

type tamperedLink struct {
	delivery.Link
	t      *Tamperer
	reader *Reader

	recorded *peerv1.Message // an earlier attempt's first parcel
	replay   *peerv1.Message // to be received next
}

func (k *tamperedLink) Receive() (*peerv1.Message, error) {
	if m := k.replay; m != nil {
		k.replay = nil
		return m, nil
	}
	m, err := k.Link.Receive()
	p := m.GetParcel()
	if p.GetOpening() == nil {
		return m, err
	}
	contents, _ := k.reader.Open(p)
	t := k.t
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempts[contents.Scope]++
	if t.rand.IntN(4) > 0 {
		k.recorded = proto.CloneOf(m)
		return m, nil
	}
	t.tampered++
	if k.recorded != nil && t.rand.IntN(5) == 0 {
		k.replay = proto.CloneOf(k.recorded)
	} else {
		t.spoiled[p.GetAttempt()] = true
		t.spoil(p)
	}
	return m, nil
}

// spoil leaves the last part in its place: without it, the attempt would be
// silent, which partitions already try.
func (t *Tamperer) spoil(p *peerv1.Parcel) {
	i := t.rand.IntN(len(p.Parts))
	part := p.Parts[i]
	switch act := t.rand.IntN(5); {
	case act == 0 && i+1 < len(p.Parts):
		p.Parts = slices.Delete(p.Parts, i, i+1)
	case act == 1 && i+1 < len(p.Parts):
		p.Parts[i], p.Parts[i+1] = p.Parts[i+1], p.Parts[i]
	case act == 2:
		part[t.rand.IntN(len(part))] ^= 1 << t.rand.IntN(8)
	default:
		part[len(part)-1] ^= 1 // in the tag, where no hash or signature behind the seal would notice
	}
}

func (k *tamperedLink) Send(ctx context.Context, m *peerv1.Message) error {
	o, receipt := k.reader.receipt(m)
	t := k.t
	t.mu.Lock()
	// With other attempts at the transfer, the receipt may have been earned by one of those.
	if receipt != nil && t.spoiled[m.GetReply().GetAttempt()] && t.attempts[o.Scope] == 1 {
		t.success++
	}
	if m.GetReply() != nil && t.rand.IntN(8) == 0 {
		t.tampered++
		m = proto.CloneOf(m)
		sealed := m.GetReply().GetSealed()
		sealed[t.rand.IntN(len(sealed))] ^= 1
	}
	t.mu.Unlock()
	return k.Link.Send(ctx, m)
}
