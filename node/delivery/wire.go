package delivery

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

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
	// efficientParcel keeps framing under 1%. Only an attempt that follows a failed one goes below it.
	efficientParcel = 16 << 10
	minParcel       = 4 << 10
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

// bindShared is bind for an attempt under a shared context.
func (s Scope) bindShared(encapsulationHash []byte, index uint32, salt []byte) binding {
	return s.bind(slices.Concat(encapsulationHash, binary.BigEndian.AppendUint32(nil, index), salt))
}

func (b binding) with(data []byte) binding { return slices.Concat(b, sum256(data)) }

func sum256(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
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
