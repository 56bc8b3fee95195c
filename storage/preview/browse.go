package preview

import (
	"bytes"
	"slices"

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

// Beside returns up to limit offers that come just before a Place or just after
// it, the nearest first. Without a place it begins at the last or the first. A
// peer that is not zero leaves out all others.
func (s *Store) Beside(peer identity.ID, place []byte, after bool, limit int) (offers []Offer, err error) {
	var prefix []byte
	if !peer.IsZero() {
		prefix = peer[:]
	}
	if len(place) == 0 {
		if place = prefix; !after && prefix != nil {
			place = slices.Concat(prefix, []byte{0xff}) // which no name starts with
		}
	}
	err = s.db.View(func(tx *db.Tx) error {
		records := tx.Below(offerBucket, place)
		if after {
			records = tx.From(offerBucket, slices.Concat(place, []byte{0}))
		}
		for key, value := range records {
			if !bytes.HasPrefix(key, prefix) || len(offers) == limit {
				break
			}
			o, err := s.parse(key, value)
			if err != nil {
				return err
			}
			offers = append(offers, o)
		}
		return nil
	})
	return offers, err
}
