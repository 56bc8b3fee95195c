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

const (
	infoLabel     = "edged transfer v1\x00"
	exportLabel   = "edged exported keys v1"
	replyLabel    = "reply v1"
	exportedBytes = 2 * SecretSize // the reply key, then the Twister's seed
)

// info ties a context to both ends and to one transfer.
func info(from, to identity.ID, transfer []byte) []byte {
	b := append([]byte(infoLabel), from[:]...)
	b = append(b, to[:]...)
	return append(b, transfer...)
}

// exported holds what both ends derive from a context.
type exported struct {
	reply   Secret
	twister twister
}

func export(from func(label string, length int) ([]byte, error)) (exported, error) {
	b, err := from(exportLabel, exportedBytes)
	if err != nil {
		return exported{}, fmt.Errorf("exporting keys: %w", err)
	}
	return exported{
		reply:   SecretFrom([SecretSize]byte(b)),
		twister: twister{seed: SecretFrom([SecretSize]byte(b[SecretSize:]))},
	}, nil
}

// A Sender seals the frames of one attempt at one transfer. Scramble and Seal
// belong to one goroutine; OpenReply may be called from any.
type Sender struct {
	context *hpke.Sender
	exported
}

// NewSender starts an attempt. The receiver needs enc, the encapsulation.
// ChaCha20 is used because many gateways have no AES instructions.
func NewSender(to *PublicKey, from identity.ID, transfer []byte) (enc []byte, s *Sender, err error) {
	enc, context, err := hpke.NewSender(to.key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(from, to.owner.ID(), transfer))
	if err != nil {
		return nil, nil, fmt.Errorf("sealing to %s: %w", to.owner.ID(), err)
	}
	keys, err := export(context.Export)
	if err != nil {
		return nil, nil, err
	}
	return enc, &Sender{context: context, exported: keys}, nil
}

// Seal encrypts the next frame.
func (s *Sender) Seal(frame []byte) ([]byte, error) { return s.context.Seal(nil, frame) }

// Scramble permutes and masks the next latent frame in place, ahead of Seal.
func (s *Sender) Scramble(latents []byte) { s.twister.scramble(latents) }

// OpenReply opens what the receiver's SealReply returned.
func (s *Sender) OpenReply(sealed []byte) ([]byte, error) { return s.reply.Unwrap(replyLabel, sealed) }

// A Receiver opens one Sender's frames, in their order. Open and Unscramble
// belong to one goroutine; SealReply may be called from any.
type Receiver struct {
	context *hpke.Recipient
	exported
}

// NewReceiver joins an attempt. A wrong key, sender or transfer shows only at Open.
func NewReceiver(key *PrivateKey, from identity.ID, transfer, enc []byte) (*Receiver, error) {
	context, err := hpke.NewRecipient(enc, key.key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(from, key.public.owner.ID(), transfer))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOpen, err)
	}
	keys, err := export(context.Export)
	if err != nil {
		return nil, err
	}
	return &Receiver{context: context, exported: keys}, nil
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
func (r *Receiver) Unscramble(latents []byte) { r.twister.unscramble(latents) }

// SealReply encrypts a message to the sender. Its nonce is random, because a
// replayed encapsulation gives the same key again.
func (r *Receiver) SealReply(reply []byte) []byte { return r.reply.Wrap(replyLabel, reply) }
