// Package seal keeps files secret: HPKE between two nodes on the way, and
// chunked encryption under wrapped keys at rest.
package seal

import (
	"bytes"
	"crypto/hpke"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
)

// A published key is: version, the owner's Ed25519 key, the counter, the
// ML-KEM-768 + X25519 key, and the owner's signature on all that.
const (
	keyVersion                = 1
	keyLabel   identity.Label = "seal key v1"

	counterOffset = 1 + len(identity.PublicKey{})
	kemOffset     = counterOffset + 8
)

// A PrivateKey opens what was sealed to its public key.
type PrivateKey struct {
	seed   Secret
	key    hpke.PrivateKey
	public *PublicKey
}

// NewPrivateKey derives a key from seed and signs its public half as owner's
// key number counter. A later key must have a higher counter.
func NewPrivateKey(owner *identity.Key, counter uint64, seed Secret) (*PrivateKey, error) {
	key, err := hpke.MLKEM768X25519().NewPrivateKey(seed.key())
	if err != nil {
		return nil, fmt.Errorf("deriving a sealing key: %w", err)
	}
	signer := owner.Public()
	b := append([]byte{keyVersion}, signer[:]...)
	b = binary.BigEndian.AppendUint64(b, counter)
	b = append(b, key.PublicKey().Bytes()...)
	b = append(b, owner.Sign(keyLabel, b)...)
	public := &PublicKey{owner: signer, counter: counter, key: key.PublicKey(), signed: b}
	return &PrivateKey{seed: seed, key: key, public: public}, nil
}

// Seed returns the secret, for storing.
func (k *PrivateKey) Seed() Secret { return k.seed }

// Public returns the key to give to senders.
func (k *PrivateKey) Public() *PublicKey { return k.public }

func (k *PrivateKey) String() string { return fmt.Sprintf("sealing key %d", k.public.counter) }

// A PublicKey is a sealing key whose owner's signature has been checked.
type PublicKey struct {
	owner   identity.PublicKey
	counter uint64
	key     hpke.PublicKey
	signed  []byte
}

// ParsePublicKey reads what Bytes returned, and checks that owner signed it.
func ParsePublicKey(b []byte, owner identity.ID) (*PublicKey, error) {
	if len(b) < kemOffset+identity.SignatureSize {
		return nil, errors.New("the sealing key is cut short")
	}
	if b[0] != keyVersion {
		return nil, fmt.Errorf("the sealing key has version %d: upgrade edged on this node", b[0])
	}
	signer := identity.PublicKey(b[1:counterOffset])
	if signer.ID() != owner {
		return nil, fmt.Errorf("the sealing key belongs to %s, not %s", signer.ID(), owner)
	}
	end := len(b) - identity.SignatureSize
	if err := signer.Verify(keyLabel, b[:end], b[end:]); err != nil {
		return nil, fmt.Errorf("sealing key: %w", err)
	}
	key, err := hpke.MLKEM768X25519().NewPublicKey(b[kemOffset:end])
	if err != nil {
		return nil, fmt.Errorf("sealing key: %w", err)
	}
	counter := binary.BigEndian.Uint64(b[counterOffset:])
	return &PublicKey{owner: signer, counter: counter, key: key, signed: bytes.Clone(b)}, nil
}

// Bytes returns the key with its signature. The caller must not change them.
func (k *PublicKey) Bytes() []byte { return k.signed }

// Owner returns the key that signed k.
func (k *PublicKey) Owner() identity.PublicKey { return k.owner }

// Counter orders one owner's keys, and tells a receiver which one was used.
func (k *PublicKey) Counter() uint64 { return k.counter }
