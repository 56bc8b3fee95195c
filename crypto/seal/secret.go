package seal

import (
	"crypto/cipher"
	"crypto/rand"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/crypto/scrypt"
)

// SecretSize is the length of a Secret.
const SecretSize = chacha20poly1305.KeySize

// A Secret is a symmetric key. It cannot be printed, marshalled or compared.
type Secret struct {
	key func() []byte // in a closure, where reflection cannot reach it
}

// NewSecret returns a random key.
func NewSecret() Secret {
	var key [SecretSize]byte
	rand.Read(key[:])
	return SecretFrom(key)
}

// SecretFrom returns the Secret whose Reveal is key.
func SecretFrom(key [SecretSize]byte) Secret {
	return Secret{key: func() []byte { return key[:] }}
}

// Reveal returns the key's bytes, for storing.
func (s Secret) Reveal() [SecretSize]byte { return [SecretSize]byte(s.key()) }

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("(secret)")) }

// FromPassphrase derives a key with scrypt. Its cost is in time more than in
// memory (32 MiB), which gateways lack.
func FromPassphrase(passphrase, salt []byte) (Secret, error) {
	key, err := scrypt.Key(passphrase, salt, 1<<15, 8, 3, SecretSize)
	if err != nil {
		return Secret{}, fmt.Errorf("deriving a key from the passphrase: %w", err)
	}
	return SecretFrom([SecretSize]byte(key)), nil
}

// aead returns XChaCha20-Poly1305, whose nonces are long enough to draw at random.
func (s Secret) aead() cipher.AEAD {
	aead, err := chacha20poly1305.NewX(s.key())
	if err != nil {
		panic(err) // only for a key of another length
	}
	return aead
}

// Wrap encrypts a small message, such as another key. label says what it is.
func (s Secret) Wrap(label string, message []byte) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSizeX, chacha20poly1305.NonceSizeX+len(message)+Overhead)
	rand.Read(nonce)
	return s.aead().Seal(nonce, nonce, message, []byte(label))
}

// Unwrap undoes Wrap, or returns ErrOpen.
func (s Secret) Unwrap(label string, wrapped []byte) ([]byte, error) {
	if len(wrapped) < chacha20poly1305.NonceSizeX {
		return nil, ErrOpen
	}
	nonce, sealed := wrapped[:chacha20poly1305.NonceSizeX], wrapped[chacha20poly1305.NonceSizeX:]
	message, err := s.aead().Open(nil, nonce, sealed, []byte(label))
	if err != nil {
		return nil, ErrOpen
	}
	return message, nil
}
