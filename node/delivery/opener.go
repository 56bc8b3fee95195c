package delivery

import (
	"crypto/sha256"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// An Opener reads the parts of one attempt, in order.
type Opener struct {
	Scope    Scope
	Header   *peerv1.Header
	ReplyKey seal.Secret

	context *seal.Receiver
	sender  identity.PublicKey
	binding binding

	shared        bool           // it is sealed under a shared context
	storedContext seal.ContextID // set if the attempt brought its context, and that is stored
}

// openSingle joins an attempt that has a key exchange of its own.
func openSingle(key *seal.PrivateKey, from identity.ID, opening *peerv1.Opening, sealed []byte) (_ *Opener, err error) {
	o := &Opener{Scope: Scope{From: from, To: key.Public().Owner().ID(), Transfer: transferID(opening.GetTransfer())}}
	if o.context, err = seal.NewReceiver(key, from, o.Scope.Transfer.bytes(), opening.GetEncapsulation()); err != nil {
		return nil, err
	}
	o.binding = o.Scope.bind(opening.GetEncapsulation())
	_, err = o.readHeader(sealed, true)
	return o, err
}

// openShared joins an attempt under a shared context. One that brings the
// encapsulation has a signed header, which shows that the context is the
// sender's. For the others, the seal shows it.
func openShared(c *openContext, s Scope, opening *peerv1.Opening, sealed []byte) (_ *Opener, _ []*peerv1.Part, err error) {
	s.Transfer = transferID(opening.GetTransfer())
	o := &Opener{Scope: s, sender: c.Sender, shared: true}
	if o.context, err = c.Receiver(opening.GetIndex(), s.Transfer.bytes(), opening.GetSalt()); err != nil {
		return nil, nil, err
	}
	o.binding = s.bindShared(c.encapsulationHash, opening.GetIndex(), opening.GetSalt())
	parts, err := o.readHeader(sealed, opening.GetEncapsulation() != nil)
	return o, parts, err
}

// readHeader returns the parts that are sealed together with the header.
func (o *Opener) readHeader(sealed []byte, isSigned bool) ([]*peerv1.Part, error) {
	parts, err := o.Next(sealed)
	if err != nil {
		return nil, err
	}
	signed, h := parts[0].GetHeader(), new(peerv1.Header)
	if err := proto.Unmarshal(signed.GetBody(), h); err != nil {
		return nil, err
	}
	if isSigned {
		if o.sender, err = identity.ParsePublicKey(h.GetIdentity()); err != nil || o.sender.ID() != o.Scope.From {
			return nil, errors.New("the header is not by the sender")
		}
		if err := verify(o.sender, headerLabel, o.binding, signed, h); err != nil {
			return nil, err
		}
	}
	o.binding = o.binding.with(signed.GetBody())
	if len(h.GetReplyKey()) != seal.SecretSize || len(h.GetName()) > MaxName ||
		h.GetAboveFloor() > o.Scope.Transfer.Counter || proto.Size(h.GetCoding()) > 64 ||
		h.GetFingerprint() != nil && len(h.GetFingerprint()) != FingerprintSize || len(h.GetSettled())%2 != 0 || len(h.GetSettled()) > 2*MaxSettled {
		return nil, errors.New("the header is malformed")
	}
	o.Header, o.ReplyKey = h, seal.SecretFrom([seal.SecretSize]byte(h.GetReplyKey()))
	return parts[1:], nil
}

// Next opens the next sealed unit, and returns its parts, at least one. It unscrambles latent frames.
func (o *Opener) Next(sealed []byte) ([]*peerv1.Part, error) {
	plain, err := o.context.Open(sealed)
	if err != nil {
		return nil, err
	}
	unit := new(peerv1.Parts)
	if o.shared {
		err = proto.Unmarshal(plain, unit)
	} else {
		unit.Parts = []*peerv1.Part{{}}
		err = proto.Unmarshal(plain, unit.Parts[0])
	}
	if err != nil || len(unit.Parts) == 0 {
		return nil, errPartOrder
	}
	for _, part := range unit.Parts {
		if f := part.GetFrame(); f.GetKind() == uint32(codec.KindLatent) {
			o.context.Unscramble(f.GetData())
		}
	}
	return unit.Parts, nil
}

// Trailer verifies the attempt's last part.
func (o *Opener) Trailer(signed *peerv1.Signed) (*peerv1.Trailer, error) {
	t := new(peerv1.Trailer)
	if err := verify(o.sender, trailerLabel, o.binding, signed, t); err != nil {
		return nil, err
	}
	if len(t.GetDigest()) != sha256.Size || len(t.GetChallenge()) != challengeSize {
		return nil, errors.New("the trailer is malformed")
	}
	return t, nil
}
