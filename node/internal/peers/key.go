package peers

import (
	"bytes"
	"cmp"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/storage/db"
)

// Key returns the last sealing key learned from a peer, or nil.
func (s *Store) Key(id identity.ID) (key *seal.PublicKey) {
	if s.edit(id, func(e *entry) { key = e.key }); key != nil {
		return key
	}
	var stored *seal.PublicKey
	_ = s.db.View(func(tx *db.Tx) (err error) { // one that cannot be read is asked for again
		stored, err = seal.ParsePublicKey(tx.Get(keyBucket, id[:]), id)
		return err
	})
	s.edit(id, func(e *entry) {
		e.key = cmp.Or(e.key, stored) // one may have been learned meanwhile
		key = e.key
	})
	return key
}

// LearnKey takes a peer's signed sealing key. One that may be a replay counts
// only if it is later than the one known. A fresh one, from the peer's own
// connection, always counts: its counter may have gone back with a restore.
func (s *Store) LearnKey(id identity.ID, signed []byte, fresh bool) error {
	s.write.Lock()
	defer s.write.Unlock()
	if _, err := s.Get(id); err != nil {
		return err
	}
	known := s.Key(id)
	if known != nil && bytes.Equal(known.Bytes(), signed) {
		return nil
	}
	key, err := seal.ParsePublicKey(signed, id)
	if err != nil {
		return err
	}
	if known != nil && !fresh && key.Counter() <= known.Counter() {
		return nil
	}
	s.edit(id, func(e *entry) { e.key = key }) // first, so that a full disk does not stop sending
	return s.db.Update(func(tx *db.Tx) error {
		tx.Put(keyBucket, id[:], signed)
		return nil
	})
}
