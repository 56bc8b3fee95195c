package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
)

// SignatureSize is the length of what Sign returns.
const SignatureSize = ed25519.SignatureSize

// ErrSignature says that a signature is not by this key, for this label and message.
var ErrSignature = errors.New("the signature does not match")

// A Label names the kind of thing signed, such as "receipt v1", so that a
// signature on one kind never passes for another. It holds no zero byte.
type Label string

// signed returns the bytes that Ed25519 sees.
func (l Label) signed(message []byte) []byte {
	return append([]byte("edged "+l+"\x00"), message...)
}

// A Key is a node's private key. It prints as its ID.
type Key struct {
	private func() ed25519.PrivateKey // in a closure, where fmt cannot reach it
	public  PublicKey
}

// Generate makes a new key.
func Generate() *Key {
	var seed [ed25519.SeedSize]byte
	rand.Read(seed[:])
	return FromSeed(seed)
}

// FromSeed returns the key whose Seed is seed.
func FromSeed(seed [32]byte) *Key {
	private := ed25519.NewKeyFromSeed(seed[:])
	return &Key{private: func() ed25519.PrivateKey { return private }, public: PublicKey(private[ed25519.SeedSize:])}
}

// Seed returns the secret, for storing.
func (k *Key) Seed() [32]byte { return [32]byte(k.private().Seed()) }

// Public returns the key that verifies k's signatures.
func (k *Key) Public() PublicKey { return k.public }

// ID returns the ID of the node that holds k.
func (k *Key) ID() ID { return k.public.ID() }

func (k *Key) String() string { return "key of " + k.ID().String() }

// Sign signs a message of the kind that label names.
func (k *Key) Sign(label Label, message []byte) []byte {
	return ed25519.Sign(k.private(), label.signed(message))
}

// A PublicKey verifies one node's signatures.
type PublicKey [ed25519.PublicKeySize]byte

// ParsePublicKey reads a public key's 32 bytes.
func ParsePublicKey(b []byte) (PublicKey, error) {
	if len(b) != ed25519.PublicKeySize {
		return PublicKey{}, fmt.Errorf("a public key has %d bytes, not %d", ed25519.PublicKeySize, len(b))
	}
	return PublicKey(b), nil
}

// ID returns the ID of the node that p belongs to.
func (p PublicKey) ID() ID {
	sum := sha256.Sum256(Label("id v1").signed(p[:]))
	return ID(sum[:len(ID{})])
}

// Verify returns ErrSignature unless p's owner signed message under label.
func (p PublicKey) Verify(label Label, message, signature []byte) error {
	if !ed25519.Verify(p[:], label.signed(message), signature) {
		return ErrSignature
	}
	return nil
}
