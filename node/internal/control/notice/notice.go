// Package notice spreads evictions. A node signs a notice of the peers that its
// own audits have caught, and tells each of its peers until that one confirms.
// A notice warns; those of more than a third of a node's witnesses evict.
//
// Notices are not passed on: they count only where their signer is a peer, and
// there it tells them itself, directly or through a relay.
package notice

import (
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Topic is the notices' among the small messages.
const Topic message.Topic = "notice"

const (
	// Together these keep a notice within one message.
	maxAccusations = 512
	maxReason      = 200
)

// An Accusation says that a peer signed false receipts until it was evicted.
type Accusation struct {
	Accused identity.ID
	Reason  string // in the accuser's words
}

// A Notice is all that one node holds against others. Its successor replaces
// it whole, which is how an accusation is withdrawn.
type Notice struct {
	Accuser     identity.ID
	Serial      uint64
	Accusations []Accusation
	Signed      []byte // all of the above, as it travels
}

func content(accusations []Accusation) *peerv1.Notice {
	m := new(peerv1.Notice)
	for _, a := range accusations {
		m.Accusations = append(m.Accusations, &peerv1.Accusation{Accused: a.Accused[:], Reason: a.Reason})
	}
	return m
}

// Parse reads a notice, and checks that accuser signed it.
func Parse(data []byte, accuser identity.ID) (Notice, error) {
	m, err := Topic.Parse(data, accuser, identity.ID{})
	if err != nil {
		return Notice{}, err
	}
	return decode(m)
}

func decode(signed message.Message) (Notice, error) {
	m := new(peerv1.Notice)
	if signed.Decode(m) != nil || len(m.GetAccusations()) > maxAccusations {
		return Notice{}, message.ErrMalformed
	}
	n := Notice{Accuser: signed.From, Serial: signed.Serial, Signed: signed.Signed}
	for _, a := range m.GetAccusations() {
		accused, err := identity.IDFromBytes(a.GetAccused())
		if err != nil || len(a.GetReason()) > maxReason {
			return Notice{}, message.ErrMalformed
		}
		n.Accusations = append(n.Accusations, Accusation{accused, a.GetReason()})
	}
	return n, nil
}

func (n Notice) against(id identity.ID) (Accusation, bool) {
	i := slices.IndexFunc(n.Accusations, func(a Accusation) bool { return a.Accused == id })
	if i < 0 {
		return Accusation{}, false
	}
	return n.Accusations[i], true
}
