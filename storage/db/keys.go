package db

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
)

func (d *DB) keyring() *keyring {
	d.keysMu.Lock()
	defer d.keysMu.Unlock()
	return d.keys
}

// Identity returns the node's key.
func (d *DB) Identity() *identity.Key { return d.keyring().identity }

// StoreKey returns the key that wraps the keys of files at rest. It never rotates.
func (d *DB) StoreKey() seal.Secret { return d.keyring().store }

// SealKey returns the current sealing key.
func (d *DB) SealKey() *seal.PrivateKey { return d.keyring().current }

// SealKeyFor returns the current or the previous sealing key by its counter, or nil.
func (d *DB) SealKeyFor(counter uint64) *seal.PrivateKey {
	keys := d.keyring()
	for _, key := range []*seal.PrivateKey{keys.current, keys.previous} {
		if key != nil && key.Public().Counter() == counter {
			return key
		}
	}
	return nil
}

// Rotate makes a new sealing key and forgets the previous one.
func (d *DB) Rotate() (*seal.PrivateKey, error) {
	return d.rotate(func(current uint64) uint64 { return current + 1 })
}

// RotatePast is Rotate for a node that has forgotten a key with that counter, which peers still hold.
func (d *DB) RotatePast(forgotten uint64) (*seal.PrivateKey, error) {
	if forgotten > maxCounter {
		return nil, fmt.Errorf("no sealing key has had the counter %d", forgotten)
	}
	return d.rotate(func(current uint64) uint64 { return counterAfterRestore(max(current, forgotten)) })
}

// maxCounter is more than any clock makes leap return, and leaves room above it.
const maxCounter = 1 << 62

func (d *DB) rotate(next func(current uint64) uint64) (*seal.PrivateKey, error) {
	d.rotating.Lock()
	defer d.rotating.Unlock()
	old := d.keyring()
	keys, err := old.rotated(next(old.current.Public().Counter()))
	if err == nil {
		err = d.Update(keys.put)
	}
	if err != nil {
		return nil, fmt.Errorf("rotating the sealing key: %w", err)
	}
	d.keysMu.Lock()
	defer d.keysMu.Unlock()
	d.keys = keys
	return keys.current, nil
}

func (k *keyring) put(tx *Tx) error {
	r := k.record()
	tx.Put(r.bucket, r.key, r.value)
	tx.Delete(nodeBucket, staleKey)
	return nil
}

func (d *DB) loadKeys(passphrase []byte) error {
	if d.keys != nil {
		return nil // they were just made
	}
	var stored storedKeys
	var stale bool
	err := d.View(func(tx *Tx) (err error) {
		stale = tx.Number(nodeBucket, staleKey) != 0
		stored, err = parseKeys(tx.Get(nodeBucket, keysKey))
		return err
	})
	if err != nil {
		return err
	}
	if d.keys, err = stored.unlock(passphrase); err != nil || !stale {
		return err
	}
	if d.keys, err = d.keys.rotated(counterAfterRestore(d.SealKey().Public().Counter())); err != nil {
		return err
	}
	return d.Update(d.keys.put)
}

// leap returns a counter above any that peers saw before a restore, or they
// would refuse the new key as an old one. Rotations count in the low 20 bits.
// When one backup is restored twice, the clock orders the two keys if there is
// one, and random bits at least tell them apart.
func counterAfterRestore(counter uint64) uint64 {
	const lowBits = 20
	var random [2]byte
	rand.Read(random[:])
	high := max(counter>>lowBits+1, uint64(max(time.Now().Unix(), 0)))
	return high<<lowBits | uint64(binary.BigEndian.Uint16(random[:]))
}

// relock stores the keys under another passphrase, or under none. It writes a
// new file, since the old one keeps the old keys in its free pages.
func (d *DB) relock(passphrase []byte) (err error) {
	keys := *d.keys
	if keys.lock, err = newLock(passphrase); err != nil {
		return err
	}
	if err := d.fs.Remove(d.path(damagedFile)); err != nil {
		return err
	}
	if err := d.replace(d.relocked(&keys)); err != nil {
		return err
	}
	d.keys = &keys
	return d.second.rewrite(d.stored(Bucket.vital))
}

// relocked yields all records with keys in place of the old ones, which must not reach the new file.
func (d *DB) relocked(keys *keyring) source {
	return func(put func(record) error) error {
		return d.stored(anyBucket)(func(r record) error {
			if r.bucket == nodeBucket && bytes.Equal(r.key, keysKey) {
				r = keys.record()
			}
			return put(r)
		})
	}
}
