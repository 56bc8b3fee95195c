package preview

import (
	"fmt"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

// overhead is what an offer counts as in a quota, beside its picture.
const overhead = 8 << 10

// usedBucket holds what each peer's offers take, from the first time that a quota has needed it.
var usedBucket = db.Derived("previews.used")

func (o Offer) cost() int64 { return o.PreviewSize + overhead }

// count comes before an offer is stored or deleted.
func count(tx *db.Tx, o Offer, sign int64) {
	if isNew := tx.Get(offerBucket, o.key()) == nil; isNew == (sign > 0) && tx.Get(usedBucket, o.Peer[:]) != nil {
		tx.AddNumber(usedBucket, o.Peer[:], uint64(sign*o.cost()))
	}
}

func (s *Store) checkQuota(o Offer) error {
	if s.quota == 0 {
		return nil
	}
	used, counted := int64(0), false
	err := s.db.View(func(tx *db.Tx) error {
		used, counted = int64(tx.Number(usedBucket, o.Peer[:])), tx.Get(usedBucket, o.Peer[:]) != nil
		return nil
	})
	if err == nil && !counted {
		for other, err := range s.Of(o.Peer, "") {
			if err != nil {
				return err
			}
			used += other.cost()
		}
		err = s.db.Update(func(tx *db.Tx) error { tx.PutNumber(usedBucket, o.Peer[:], uint64(used)); return nil })
	}
	if err == nil && used+o.cost() > s.quota {
		return fmt.Errorf("%w: the peer's previews have reached inbox_quota", durable.ErrFull)
	}
	return err
}
