package outbox

import (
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
	return o.answer(peer, ids, fetch{peer})
}

// Discard is Fetch, but lets go of the originals.
func (o *Outbox) Discard(peer identity.ID, ids []string) (missing []string, err error) {
	return o.answer(peer, ids, discard{peer})
}

func (o *Outbox) answer(peer identity.ID, ids []string, ev event) (missing []string, err error) {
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
	return missing, applyAll(jobs, func(*Job) event { return ev })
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

// discardedJob stands for an entry of which only the history is left.
func (o *Outbox) discardedJob(d *deliveryRecord) *Job {
	e := d.entry().stopped(discarded, d.Discarded)
	j := o.newJob(e)
	j.set(e, d, false)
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
