package delivery

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Limits of the protocol.
const (
	// MaxInFlight is how many attempts a sender may have open with one peer.
	// A receiver allows twice as many, since it sees them end a little later.
	MaxInFlight = 64
	// MaxName is the most bytes in a file's name, with its folders.
	MaxName = 4096
	// MaxSettled is the most ranges of settled counters in a header.
	MaxSettled = 4
	// LargeFile is the size from which a file's frames wait on disk, not in memory.
	LargeFile = 256 << 10

	// parcelFill is the size from which a parcel leaves without waiting for
	// more parts, unless the link asks for another. A relay takes none larger.
	parcelFill = 48 << 10
	// leanParcel keeps framing under 1%. Only an attempt that follows a failed one goes below it.
	leanParcel = 16 << 10
)

const (
	headerLabel  identity.Label = "header v1"
	trailerLabel identity.Label = "trailer v1"
	receiptLabel identity.Label = "receipt v1"
	replyLabel                  = "reply v1 "
)

// A TransferID names one file on its way from one node to another.
type TransferID struct {
	Epoch   uint64 `json:"epoch"`
	Counter uint64 `json:"counter"`
}

func transferID(m *peerv1.TransferID) TransferID { return TransferID{m.GetEpoch(), m.GetCounter()} }

func (t TransferID) proto() *peerv1.TransferID {
	return &peerv1.TransferID{Epoch: t.Epoch, Counter: t.Counter}
}

func (t TransferID) bytes() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, t.Epoch), t.Counter)
}

// A Scope is a transfer with both its ends. Every signature covers one, so
// that it means nothing in any other transfer.
type Scope struct {
	From, To identity.ID
	Transfer TransferID
}

func (s Scope) bytes() []byte { return slices.Concat(s.From[:], s.To[:], s.Transfer.bytes()) }

// A binding is what the sender's next signature covers besides its own body:
// for the header the encapsulation, and for the trailer the header as well.
type binding []byte

func (s Scope) bind(encapsulation []byte) binding {
	return binding(s.bytes()).with(encapsulation)
}

func (b binding) with(data []byte) binding {
	sum := sha256.Sum256(data)
	return slices.Concat(b, sum[:])
}

func sign(key *identity.Key, label identity.Label, context []byte, m proto.Message) *peerv1.Signed {
	body := marshal(m)
	return &peerv1.Signed{Body: body, Signature: key.Sign(label, slices.Concat(context, body))}
}

func verify(key identity.PublicKey, label identity.Label, context []byte, s *peerv1.Signed, into proto.Message) error {
	if err := key.Verify(label, slices.Concat(context, s.GetBody()), s.GetSignature()); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return proto.Unmarshal(s.GetBody(), into)
}

func marshal(m proto.Message) []byte {
	b, err := proto.Marshal(m)
	if err != nil {
		panic(err) // only for a string that is not UTF-8, and ours are constants
	}
	return b
}

// An Opener reads the parts of one attempt, in order.
type Opener struct {
	Scope    Scope
	Header   *peerv1.Header
	ReplyKey seal.Secret

	context *seal.Receiver
	sender  identity.PublicKey
	binding binding
}

// Open joins the attempt that opening begins, and verifies its header, the
// first sealed part.
func Open(key *seal.PrivateKey, from identity.ID, opening *peerv1.Opening, sealedHeader []byte) (*Opener, error) {
	o := &Opener{
		Scope:  Scope{From: from, To: key.Public().Owner().ID(), Transfer: transferID(opening.GetTransfer())},
		Header: new(peerv1.Header),
	}
	var err error
	if o.context, err = seal.NewReceiver(key, from, o.Scope.Transfer.bytes(), opening.GetEncapsulation()); err != nil {
		return nil, err
	}
	part, err := o.Next(sealedHeader)
	if err != nil {
		return nil, err
	}
	signed := part.GetHeader()
	if err := proto.Unmarshal(signed.GetBody(), o.Header); err != nil {
		return nil, err
	}
	if o.sender, err = identity.ParsePublicKey(o.Header.GetIdentity()); err != nil || o.sender.ID() != from {
		return nil, errors.New("the header is not by the sender")
	}
	o.binding = o.Scope.bind(opening.GetEncapsulation())
	if err := verify(o.sender, headerLabel, o.binding, signed, o.Header); err != nil {
		return nil, err
	}
	o.binding = o.binding.with(signed.GetBody())
	h := o.Header
	if len(h.GetReplyKey()) != seal.SecretSize || len(h.GetName()) > MaxName ||
		h.GetAboveFloor() > o.Scope.Transfer.Counter || proto.Size(h.GetCoding()) > 64 ||
		h.GetFingerprint() != nil && len(h.GetFingerprint()) != FingerprintSize || len(h.GetSettled())%2 != 0 || len(h.GetSettled()) > 2*MaxSettled {
		return nil, errors.New("the header is malformed")
	}
	o.ReplyKey = seal.SecretFrom([seal.SecretSize]byte(h.GetReplyKey()))
	return o, nil
}

// Next opens the next part, and unscrambles it if it is a latent frame.
func (o *Opener) Next(sealed []byte) (*peerv1.Part, error) {
	plain, err := o.context.Open(sealed)
	if err != nil {
		return nil, err
	}
	part := new(peerv1.Part)
	if err := proto.Unmarshal(plain, part); err != nil {
		return nil, err
	}
	if f := part.GetFrame(); f.GetKind() == uint32(codec.KindLatent) {
		o.context.Unscramble(f.GetData())
	}
	return part, nil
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

// SealAnswer makes the reply to an attempt.
func SealAnswer(key seal.Secret, t TransferID, attempt uint64, a *peerv1.Answer) *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_Reply{Reply: &peerv1.Reply{
		Attempt: attempt, Transfer: t.proto(), Sealed: key.Wrap(answerLabel(attempt), marshal(a)),
	}}}
}

// OpenAnswer undoes SealAnswer.
func OpenAnswer(key seal.Secret, r *peerv1.Reply) (*peerv1.Answer, error) {
	plain, err := key.Unwrap(answerLabel(r.GetAttempt()), r.GetSealed())
	if err != nil {
		return nil, fmt.Errorf("the peer's answer: %w", err)
	}
	a := new(peerv1.Answer)
	return a, proto.Unmarshal(plain, a)
}

// answerLabel keeps an old refusal from being replayed to a later attempt.
func answerLabel(attempt uint64) string {
	return replyLabel + hex.EncodeToString(binary.BigEndian.AppendUint64(nil, attempt))
}

func abortMessage(a *peerv1.Abort) *peerv1.Message {
	return &peerv1.Message{Body: &peerv1.Message_Abort{Abort: a}}
}
