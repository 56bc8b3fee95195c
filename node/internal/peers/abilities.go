package peers

import (
	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// abilityBucket lets a peer's abilities be used over a relay after a restart.
var abilityBucket = db.Plain("peer abilities")

// Can reports whether a peer had an ability when it was last heard from.
func (s *Store) Can(id identity.ID, a peerv1.Ability) (can bool) {
	s.edit(id, func(e *entry) { can = e.abilities&uint64(a) != 0 })
	return can
}

// Heard reports whether a peer has ever said what it can do.
func (s *Store) Heard(id identity.ID) bool { return s.Can(id, peerv1.Ability_ABILITY_STREAM_V2) }

// LearnAbilities takes the sum of the abilities that a peer has announced.
func (s *Store) LearnAbilities(id identity.ID, abilities uint64) error {
	changed := false
	s.edit(id, func(e *entry) { changed, e.abilities = e.abilities != abilities, abilities })
	if !changed {
		return nil
	}
	return s.db.Update(func(tx *db.Tx) error {
		tx.PutNumber(abilityBucket, id[:], abilities)
		return nil
	})
}

// Len returns how many peers there are.
func (s *Store) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.entries)
}
