package seal

import (
	"crypto/hpke"
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
)

// Overhead is how many bytes Seal adds to a frame.
const Overhead = 16

// ErrOpen says that sealed bytes were changed, cut, reordered or made for another key.
var ErrOpen = errors.New("the sealed data is damaged or was sealed with another key")

const infoLabel = "edged transfer v1\x00"

// info ties a context to both ends and to one transfer.
func info(from, to identity.ID, transfer []byte) []byte {
	b := append([]byte(infoLabel), from[:]...)
	b = append(b, to[:]...)
	return append(b, transfer...)
}

// A Sender seals the frames of one attempt at one transfer. It belongs to one goroutine.
type Sender struct {
	context interface {
		Seal(aad, plain []byte) ([]byte, error)
	}
	twister *Twister
}

// NewSender starts an attempt with a key exchange of its own; a Chain shares one.
// The receiver needs enc, the encapsulation.
// ChaCha20 is used because many gateways have no AES instructions.
func NewSender(to *PublicKey, from identity.ID, transfer []byte) (enc []byte, s *Sender, err error) {
	enc, context, err := hpke.NewSender(to.key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(from, to.owner.ID(), transfer))
	if err != nil {
		return nil, nil, fmt.Errorf("sealing to %s: %w", to.owner.ID(), err)
	}
	twister, err := exportTwister(context.Export)
	if err != nil {
		return nil, nil, err
	}
	return enc, &Sender{context: context, twister: twister}, nil
}

// Seal encrypts the next frame.
func (s *Sender) Seal(frame []byte) ([]byte, error) { return s.context.Seal(nil, frame) }

// Scramble permutes and masks the next latent frame in place, ahead of Seal.
func (s *Sender) Scramble(latents []byte) { s.twister.Scramble(latents) }

// A Receiver opens one Sender's frames, in their order. It belongs to one goroutine.
type Receiver struct {
	context interface {
		Open(aad, sealed []byte) ([]byte, error)
	}
	twister *Twister
}

// NewReceiver joins an attempt. A wrong key, sender or transfer shows only at Open.
func NewReceiver(key *PrivateKey, from identity.ID, transfer, enc []byte) (*Receiver, error) {
	context, err := hpke.NewRecipient(enc, key.key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(from, key.public.owner.ID(), transfer))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOpen, err)
	}
	twister, err := exportTwister(context.Export)
	if err != nil {
		return nil, err
	}
	return &Receiver{context: context, twister: twister}, nil
}

// Open decrypts the next frame, or returns ErrOpen.
func (r *Receiver) Open(sealed []byte) ([]byte, error) {
	frame, err := r.context.Open(nil, sealed)
	if err != nil {
		return nil, ErrOpen
	}
	return frame, nil
}

// Unscramble undoes the sender's next Scramble in place.
func (r *Receiver) Unscramble(latents []byte) { r.twister.Unscramble(latents) }
