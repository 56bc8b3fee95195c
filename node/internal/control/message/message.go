package message

import (
	"crypto/sha256"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// MaxSize is the most bytes in a signed message.
const MaxSize = 120 << 10

// A Topic names a type of message, such as "notice".
type Topic string

// Bulletin returns the topic of the bulletins that carry t, and the label that it is signed under.
func (t Topic) Bulletin() string { return string(t) + " v1" }

// Held returns the topic of the bulletins that confirm t.
func (t Topic) Held() string { return string(t) + " held v1" }

// A Message is a signed message. The zero Message stands for none.
type Message struct {
	From, To identity.ID // To is zero in a message for all peers
	Serial   uint64
	Signed   []byte // all of it, as it travels

	body []byte
}

// Errors of Sign and Parse.
var (
	ErrMalformed = errors.New("the message is malformed")
	ErrTooLarge  = errors.New("the message is too large")
)

// Sign makes a message of content, which must leave the fields of a Preamble unset.
func (t Topic) Sign(key *identity.Key, to identity.ID, serial uint64, content proto.Message) (Message, error) {
	public := key.Public()
	preamble := &peerv1.Preamble{Identity: public[:], Serial: serial}
	if !to.IsZero() {
		preamble.To = to[:]
	}
	head, headErr := proto.Marshal(preamble)
	body, bodyErr := proto.MarshalOptions{}.MarshalAppend(head, content)
	signed, err := proto.Marshal(&peerv1.Signed{Body: body, Signature: key.Sign(identity.Label(t.Bulletin()), body)})
	if len(signed) > MaxSize {
		err = ErrTooLarge
	}
	return Message{key.ID(), to, serial, signed, body}, errors.Join(headErr, bodyErr, err)
}

// Parse reads a message, and checks that from signed it for to.
func (t Topic) Parse(data []byte, from, to identity.ID) (Message, error) {
	signed, preamble := new(peerv1.Signed), new(peerv1.Preamble)
	if len(data) > MaxSize {
		return Message{}, ErrTooLarge
	}
	if proto.Unmarshal(data, signed) != nil || proto.Unmarshal(signed.GetBody(), preamble) != nil {
		return Message{}, ErrMalformed
	}
	key, err := identity.ParsePublicKey(preamble.GetIdentity())
	if err != nil || key.ID() != from {
		return Message{}, errors.New("the message is another node's")
	}
	if listener, _ := identity.IDFromBytes(preamble.GetTo()); listener != to {
		return Message{}, errors.New("the message is for another node")
	}
	if err := key.Verify(identity.Label(t.Bulletin()), signed.GetBody(), signed.GetSignature()); err != nil {
		return Message{}, err
	}
	return Message{from, to, preamble.GetSerial(), data, signed.GetBody()}, nil
}

// Decode reads the content. That of the zero Message is empty.
func (m Message) Decode(content proto.Message) error {
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(m.body, content) != nil {
		return ErrMalformed
	}
	return nil
}

// content returns the fields that are not the Preamble's, for signing again.
func (m Message) content() proto.Message {
	rest := new(peerv1.Preamble)
	_ = proto.Unmarshal(m.body, rest) // as it did when m was made
	rest.Identity, rest.Serial, rest.To = nil, 0, nil
	return rest
}

const digestSize = 16

// Digest is what confirms m in few bytes.
func (m Message) Digest() []byte {
	sum := sha256.Sum256(m.Signed)
	return sum[:digestSize]
}
