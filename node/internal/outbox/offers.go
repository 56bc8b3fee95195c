package outbox

import (
	"cmp"
	"errors"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// withdrawnBucket holds, under a peer's ID and an entry's, each offer that has no
// original any longer, until the peer is being told.
var withdrawnBucket = db.Kept("withdrawn offers")

func putWithdrawn(tx *db.Tx, peer identity.ID, id string) {
	tx.Put(withdrawnBucket, append(peer[:], id...), nil)
}

func deleteWithdrawn(tx *db.Tx, peer identity.ID, id string) {
	tx.Delete(withdrawnBucket, append(peer[:], id...))
}

// Fetch sends a peer the originals that it was offered under some IDs, and returns the IDs that have none.
func (o *Outbox) Fetch(peer identity.ID, ids []string) (missing []string, err error) {
	jobs, err := o.readJobs(func(tx *db.Tx) (found []entry) {
		for _, id := range ids {
			if e := o.index.get(tx, id); e != nil && e.Peer == peer && e.Preview && e.Phase != lost {
				found = append(found, *e)
			} else {
				missing = append(missing, id)
			}
		}
		return found
	})
	if err != nil {
		return nil, err
	}
	return missing, applyAll(jobs, func(*Job) event { return fetch{peer} })
}

// Withdraw notes that a peer is to be told of offers that have no original.
func (o *Outbox) Withdraw(peer identity.ID, ids []string) error {
	return o.commit(func(tx *db.Tx) {
		for _, id := range ids {
			putWithdrawn(tx, peer, id)
		}
	})
}

// TakeWithdrawn gives tell up to limit of a peer's withdrawn offers, if there are any, and then forgets them.
func (o *Outbox) TakeWithdrawn(peer identity.ID, limit int, tell func(ids []string) error) error {
	var ids []string
	err := o.opt.DB.View(func(tx *db.Tx) error {
		for key := range tx.Scan(withdrawnBucket, peer[:]) {
			if ids = append(ids, string(key[len(peer):])); len(ids) == limit {
				break
			}
		}
		return nil
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	if err := tell(ids); err != nil {
		return err
	}
	return o.commit(func(tx *db.Tx) {
		for _, id := range ids {
			deleteWithdrawn(tx, peer, id)
		}
	})
}

// dropOldOffers keeps the originals that wait to be fetched within offer_retention.
// Those that it spares do not count, or they could crowd out a file's only copy.
func (s *sender) dropOldOffers() {
	s.dropping.Lock()
	defer s.dropping.Unlock()
	limit := s.outbox.opt.Config.OfferRetention
	for last := ""; limit > 0 && s.totals().droppableBytes > limit; {
		oldest, err := s.readLane(offeredLane, 1)
		if len(oldest) == 0 || oldest[0].id == last { // it would not go
			return
		}
		last = oldest[0].id
		if err = cmp.Or(err, oldest[0].apply(expire{})); err == nil {
			s.outbox.opt.Log.Info("dropped an original under offer_retention", "name", string(oldest[0].entry().Name))
		} else if !errors.Is(err, ErrNotFound) {
			return // the next offer tries again
		}
	}
}

// Previewed returns the job of a name's latest version for a peer, if that goes by a preview.
func (o *Outbox) Previewed(peer identity.ID, name string) *Job {
	j, _ := o.readJob(func(tx *db.Tx) *entry { // after an error, the caller adds the file again
		if e := o.index.named(tx, peer, []byte(name), nil); e != nil && e.Preview && e.Cause == "" && e.Precheck != skipIfPeerIntact {
			return e
		}
		return nil
	})
	return j
}

// Offered sums up the originals that wait to be fetched, which Totals leaves out.
func (o *Outbox) Offered() (files, bytes int64) {
	for _, s := range o.allSenders() {
		t := s.totals()
		files, bytes = files+t.offeredFiles, bytes+t.offeredBytes
	}
	return files, bytes
}
