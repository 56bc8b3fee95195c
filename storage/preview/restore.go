package preview

import (
	"cmp"
	"context"
	"path"

	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// ForgetArrived forgets the offers whose originals are in the inbox. A backup
// still lists those that were fetched after it was made.
func (s *Store) ForgetArrived(in *inbox.Inbox) error {
	for o, err := range s.All() {
		if err != nil {
			return err
		}
		if a, err := in.At(path.Join(o.PeerName, o.Name)); o.Path == "" && err == nil && a.Size == o.Size && a.ModTime.Equal(o.ModTime) {
			if err := s.Remove(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// CatalogOffers is the inbox's fill of previews.
func (s *Store) CatalogOffers(ctx context.Context) error {
	var failed error
	err := s.db.Sweep(offerBucket, nil, func(tx *db.Tx, key, value []byte) {
		if failed = cmp.Or(failed, ctx.Err()); failed == nil {
			var o Offer
			if o, failed = s.parse(key, value); failed == nil {
				o.Card().Put(tx)
			}
		}
	})
	return cmp.Or(err, failed)
}
