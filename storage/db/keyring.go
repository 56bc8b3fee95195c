package db

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
)

// ErrPassphrase says that the keys are encrypted, and the passphrase is missing or wrong.
var ErrPassphrase = errors.New("the keys are encrypted with a passphrase")

const keysLabel = "keys v1"

// A keyring is all of a node's secrets. It is replaced, never changed.
type keyring struct {
	identity          *identity.Key
	store             seal.Secret
	current, previous *seal.PrivateKey
	lock              *passphraseLock // nil without a passphrase
}

type passphraseLock struct {
	salt []byte
	key  seal.Secret
}

// storedKeys is a keyring in the database.
type storedKeys struct {
	ID      identity.ID `json:"id"`
	Salt    []byte      `json:"salt,omitempty"` // set if Secrets is wrapped
	Secrets []byte      `json:"secrets"`
}

// secrets is the layout of storedKeys.Secrets.
type secrets struct {
	Identity, Store [32]byte
	Sealing         [2]struct { // current, previous
		Counter uint64 // 0 for none
		Seed    [32]byte
	}
}

func deriveLock(passphrase, salt []byte) (*passphraseLock, error) {
	key, err := seal.FromPassphrase(passphrase, salt)
	debug.FreeOSMemory() // scrypt took more than the idle daemon does
	return &passphraseLock{salt: salt, key: key}, err
}

// newLock returns nil for an empty passphrase.
func newLock(passphrase []byte) (*passphraseLock, error) {
	if len(passphrase) == 0 {
		return nil, nil //nolint:nilnil // No lock is a valid result.
	}
	salt := make([]byte, 16)
	rand.Read(salt)
	return deriveLock(passphrase, salt)
}

func newKeyring(passphrase []byte) (*keyring, error) {
	lock, err := newLock(passphrase)
	if err != nil {
		return nil, err
	}
	return keyring{identity: identity.Generate(), store: seal.NewSecret(), lock: lock}.rotated(1)
}

// rotated returns k with a new sealing key.
func (k keyring) rotated(counter uint64) (*keyring, error) {
	key, err := seal.NewPrivateKey(k.identity, counter, seal.NewSecret())
	k.current, k.previous = key, k.current
	return &k, err
}

func (k *keyring) record() record {
	s := secrets{Identity: k.identity.Seed(), Store: k.store.Reveal()}
	for i, key := range []*seal.PrivateKey{k.current, k.previous} {
		if key != nil {
			s.Sealing[i].Counter, s.Sealing[i].Seed = key.Public().Counter(), key.Seed().Reveal()
		}
	}
	// Neither encoding can fail for these types.
	stored := storedKeys{ID: k.identity.ID()}
	stored.Secrets, _ = binary.Append(nil, binary.BigEndian, s)
	if k.lock != nil {
		stored.Salt, stored.Secrets = k.lock.salt, k.lock.key.Wrap(keysLabel, stored.Secrets)
	}
	value, _ := json.Marshal(stored)
	return record{nodeBucket, keysKey, value}
}

func (r record) isKeys() bool { return r.bucket == nodeBucket && bytes.Equal(r.key, keysKey) }

func parseKeys(value []byte) (stored storedKeys, err error) {
	if err := json.Unmarshal(value, &stored); err != nil {
		return stored, fmt.Errorf("reading the keys: %w", err)
	}
	return stored, nil
}

func (stored storedKeys) unlock(passphrase []byte) (k *keyring, err error) {
	k = new(keyring)
	plain := stored.Secrets
	if stored.Salt != nil {
		if len(passphrase) == 0 {
			return nil, fmt.Errorf("%w, and none was given: name the file that holds it", ErrPassphrase)
		}
		if k.lock, err = deriveLock(passphrase, stored.Salt); err != nil {
			return nil, err
		}
		if plain, err = k.lock.key.Unwrap(keysLabel, plain); err != nil {
			return nil, fmt.Errorf("%w, and the one given is wrong: check the file that holds it", ErrPassphrase)
		}
	}
	var s secrets
	if _, err := binary.Decode(plain, binary.BigEndian, &s); err != nil {
		return nil, fmt.Errorf("reading the keys: %w", err)
	}
	k.identity, k.store = identity.FromSeed(s.Identity), seal.SecretFrom(s.Store)
	for i, key := range []**seal.PrivateKey{&k.current, &k.previous} {
		if sealing := s.Sealing[i]; sealing.Counter != 0 {
			if *key, err = seal.NewPrivateKey(k.identity, sealing.Counter, seal.SecretFrom(sealing.Seed)); err != nil {
				return nil, err
			}
		}
	}
	return k, nil
}
