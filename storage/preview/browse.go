package preview

import (
	"bytes"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// Place returns where an offer stands in the order of All. No other has the same.
func (o Offer) Place() []byte { return o.key() }

// Changes counts the changes to the store since it was opened.
func (s *Store) Changes() uint64 { return s.changes.Load() }

// At returns the offer at a Place.
func (s *Store) At(place []byte) (o Offer, known bool, err error) {
	err = s.db.View(func(tx *db.Tx) (err error) {
		if value := tx.Get(offerBucket, place); value != nil {
			o, err = s.parse(place, value)
			known = true
		}
		return err
	})
	return o, known, err
}

// Any reports whether a peer has made an offer that is still known. The zero ID stands for any peer.
func (s *Store) Any(peer identity.ID) (found bool, err error) {
	err = s.db.View(func(tx *db.Tx) error {
		for key := range tx.From(offerBucket, peer[:]) {
			found = peer.IsZero() || bytes.HasPrefix(key, peer[:])
			break
		}
		return nil
	})
	return found, err
}
