package seal

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/edged/edged/crypto/identity"
)

// A shared context spends one HPKE key exchange on many attempts. Its exporter
// secret starts a chain of keys, each derived from the one before, and each
// attempt takes the next. A sender keeps only the next key, which opens nothing
// sent so far. A receiver keeps only the encapsulation, which is public.
const (
	// ChainLength is how many attempts a shared context serves.
	ChainLength = 256
	// SaltSize is the length of the random salt in an attempt's key. It keeps
	// keys apart when a chain is used twice, as by a card put back from a copy.
	SaltSize = 12

	contextLabel = "edged context v2\x00"
	firstLabel   = "edged chain v2"
	nextLabel    = "edged next v2"
	attemptLabel = "edged attempt v2\x00"

	chainVersion = 1
	// checkpointEvery trades a receiver's memory against derivations for each attempt.
	checkpointEvery = 16
)

// A ContextID names a shared context among those of one sender.
type ContextID uint64

// IDOf returns the ID of the context with this encapsulation.
func IDOf(enc []byte) ContextID {
	sum := sha256.Sum256(enc)
	return ContextID(binary.BigEndian.Uint64(sum[:]))
}

func contextInfo(from, to identity.ID) []byte {
	return slices.Concat([]byte(contextLabel), from[:], to[:])
}

func firstKey(export func(label string, length int) ([]byte, error)) (Secret, error) {
	key, err := export(firstLabel, SecretSize)
	if err != nil {
		return Secret{}, fmt.Errorf("exporting a context's first key: %w", err)
	}
	return SecretFrom([SecretSize]byte(key)), nil
}

func (s Secret) expand(info string, length int) []byte {
	out, err := hkdf.Expand(sha256.New, s.key(), info, length)
	if err != nil {
		panic(err) // only for a far greater length
	}
	return out
}

// advance returns the key that comes so many steps later in a chain.
func (s Secret) advance(steps int) Secret {
	for range steps {
		s = SecretFrom([SecretSize]byte(s.expand(nextLabel, SecretSize)))
	}
	return s
}

// attempt derives what seals one attempt from its key in the chain.
func (s Secret) attempt(transfer, salt []byte) (*sequence, *Twister) {
	keys := s.expand(attemptLabel+string(salt)+string(transfer), 2*SecretSize)
	aead, err := chacha20poly1305.New(keys[:SecretSize])
	if err != nil {
		panic(err) // only for a key of another length
	}
	return &sequence{aead: aead}, NewTwister(SecretFrom([SecretSize]byte(keys[SecretSize:])))
}

// A sequence seals or opens messages in order under a key of its own, with their count as the nonce.
type sequence struct {
	aead  cipher.AEAD
	count uint64
}

func (q *sequence) nonce() []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4, chacha20poly1305.NonceSize), q.count)
}

func (q *sequence) Seal(aad, plain []byte) ([]byte, error) {
	sealed := q.aead.Seal(nil, q.nonce(), plain, aad)
	q.count++
	return sealed, nil
}

func (q *sequence) Open(aad, sealed []byte) ([]byte, error) {
	plain, err := q.aead.Open(nil, q.nonce(), sealed, aad)
	if err == nil {
		q.count++
	}
	return plain, err
}

// A Chain is the sender's side of a shared context. It belongs to one goroutine.
type Chain struct {
	enc      []byte
	receiver [sha256.Size]byte // the hash of the key that it is sealed to
	index    int
	key      Secret
}

// NewChain makes a key exchange with a receiver's key.
func NewChain(to *PublicKey, from identity.ID) (*Chain, error) {
	enc, context, err := hpke.NewSender(to.key, hpke.HKDFSHA256(), hpke.ExportOnly(), contextInfo(from, to.owner.ID()))
	if err != nil {
		return nil, fmt.Errorf("sealing to %s: %w", to.owner.ID(), err)
	}
	key, err := firstKey(context.Export)
	if err != nil {
		return nil, err
	}
	return &Chain{enc: enc, receiver: sha256.Sum256(to.signed), key: key}, nil
}

// Encapsulation returns what the receiver needs once. The caller must not change it.
func (c *Chain) Encapsulation() []byte { return c.enc }

// Index returns the place of the next attempt. At ChainLength the chain is used up.
func (c *Chain) Index() int { return c.index }

// SealsTo reports whether the chain was made for this key.
func (c *Chain) SealsTo(key *PublicKey) bool { return c.receiver == sha256.Sum256(key.signed) }

// Next starts an attempt, and forgets its key. The receiver needs the salt, and
// what Index returned before.
func (c *Chain) Next(transfer []byte) (salt []byte, s *Sender) {
	salt = make([]byte, SaltSize)
	rand.Read(salt)
	context, twister := c.key.attempt(transfer, salt)
	c.index, c.key = c.index+1, c.key.advance(1)
	return salt, &Sender{context: context, twister: twister}
}

// Reveal returns the chain as it will be at a later index, for storing. That
// opens no attempt before the index.
func (c *Chain) Reveal(index int) []byte {
	b := binary.BigEndian.AppendUint16([]byte{chainVersion}, uint16(index))
	return slices.Concat(b, c.receiver[:], c.key.advance(index-c.index).key(), c.enc)
}

// ParseChain reads what Reveal returned.
func ParseChain(b []byte) (*Chain, error) {
	const receiverAt, keyAt, encAt = 3, 3 + sha256.Size, 3 + sha256.Size + SecretSize
	if len(b) < encAt || b[0] != chainVersion {
		return nil, errors.New("the stored context is damaged, or of a later version")
	}
	return &Chain{
		index: int(binary.BigEndian.Uint16(b[1:])), receiver: [sha256.Size]byte(b[receiverAt:]),
		key: SecretFrom([SecretSize]byte(b[keyAt:])), enc: slices.Clone(b[encAt:]),
	}, nil
}

// A Context is the receiver's side of a shared context. It opens attempts in
// any order, and is safe for concurrent use.
type Context struct {
	mu          sync.Mutex
	checkpoints []Secret // every checkpointEvery-th key of the chain, as far as needed so far
}

// NewContext joins a shared context. A wrong key or sender shows only at Receiver.Open.
func NewContext(key *PrivateKey, from identity.ID, enc []byte) (*Context, error) {
	context, err := hpke.NewRecipient(enc, key.key, hpke.HKDFSHA256(), hpke.ExportOnly(), contextInfo(from, key.public.owner.ID()))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOpen, err)
	}
	first, err := firstKey(context.Export)
	if err != nil {
		return nil, err
	}
	return &Context{checkpoints: []Secret{first}}, nil
}

// Receiver joins the attempt at an index of the chain.
func (c *Context) Receiver(index uint32, transfer, salt []byte) (*Receiver, error) {
	if index >= ChainLength || len(salt) != SaltSize {
		return nil, ErrOpen
	}
	context, twister := c.checkpoint(int(index)/checkpointEvery).advance(int(index)%checkpointEvery).attempt(transfer, salt)
	return &Receiver{context: context, twister: twister}, nil
}

func (c *Context) checkpoint(n int) Secret {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.checkpoints) <= n {
		c.checkpoints = append(c.checkpoints, c.checkpoints[len(c.checkpoints)-1].advance(checkpointEvery))
	}
	return c.checkpoints[n]
}
