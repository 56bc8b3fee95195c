// Package notice spreads evictions. A node signs a notice of the peers that its
// own audits have caught, and tells each of its peers until that one confirms.
// A notice warns; those of more than a third of a node's witnesses evict.
//
// Notices are not passed on: they count only where their signer is a peer, and
// there it tells them itself, directly or through a relay.
package notice

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// The topics of the bulletins. The body of either is a signed notice.
const (
	Topic     = "notice v1"      // the speaker's own
	TopicHeld = "notice held v1" // the listener's, as the speaker holds it
)

const (
	label identity.Label = "notice v1"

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

// Sign makes a notice.
func Sign(key *identity.Key, serial uint64, accusations []Accusation) (Notice, error) {
	public := key.Public()
	m := &peerv1.Notice{Identity: public[:], Serial: serial}
	for _, a := range accusations {
		m.Accusations = append(m.Accusations, &peerv1.Accusation{Accused: a.Accused[:], Reason: a.Reason})
	}
	body, err := proto.Marshal(m)
	if err != nil {
		return Notice{}, err
	}
	signed, err := proto.Marshal(&peerv1.Signed{Body: body, Signature: key.Sign(label, body)})
	return Notice{key.ID(), serial, accusations, signed}, err
}

var errMalformed = errors.New("the notice is malformed")

// Parse reads a notice, and checks that accuser signed it.
func Parse(data []byte, accuser identity.ID) (Notice, error) {
	signed, m := new(peerv1.Signed), new(peerv1.Notice)
	if proto.Unmarshal(data, signed) != nil || proto.Unmarshal(signed.GetBody(), m) != nil || len(m.GetAccusations()) > maxAccusations {
		return Notice{}, errMalformed
	}
	key, err := identity.ParsePublicKey(m.GetIdentity())
	if err != nil || key.ID() != accuser {
		return Notice{}, errors.New("the notice is another node's")
	}
	if err := key.Verify(label, signed.GetBody(), signed.GetSignature()); err != nil {
		return Notice{}, err
	}
	n := Notice{Accuser: accuser, Serial: m.GetSerial(), Signed: data}
	for _, a := range m.GetAccusations() {
		accused, err := identity.IDFromBytes(a.GetAccused())
		if err != nil || len(a.GetReason()) > maxReason {
			return Notice{}, errMalformed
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
