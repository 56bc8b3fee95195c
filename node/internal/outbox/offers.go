package outbox

import (
	"encoding/json"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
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

// Word that an offer is withdrawn may overtake its preview, as when that lies at a relay. The peer then knows
// no such offer yet. So it is told again on the next link, and once it has answered the preview.
var overtakenBucket = db.Kept("previews of withdrawn offers") // a ring of overtakenPreview

type overtakenPreview struct {
	Peer      identity.ID         `json:"peer"`
	Transfer  delivery.TransferID `json:"transfer"`
	ID        string              `json:"id"` // of its entry
	ToldAgain bool                `json:"told_again,omitzero"`
}

// maxOvertaken bounds those whose answers never come.
const maxOvertaken = maxSuspects

// previewUnderWay reports whether the entry's preview may yet arrive.
func (j *Job) previewUnderWay(e entry) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return e.payload() == thePreview && (e.Phase == relayed || e.Phase == queued && j.live.count > 0)
}

func putOvertaken(tx *db.Tx, e entry) {
	tx.Append(overtakenBucket, mustJSON(overtakenPreview{Peer: e.Peer, Transfer: e.Transfer, ID: e.ID}), maxOvertaken, func(uint64, []byte) {})
}

// withdrawAgain is for a new link to a peer if reply is nil, and otherwise for a reply to a transfer that no entry has.
func (o *Outbox) withdrawAgain(peer identity.ID, reply *delivery.Reply) {
	for record, err := range o.opt.DB.Records(overtakenBucket, db.Keys{}) {
		var p overtakenPreview
		if err != nil || json.Unmarshal(record.Value, &p) != nil || p.Peer != peer || reply == nil && p.ToldAgain || reply != nil && reply.Transfer != p.Transfer {
			continue
		}
		err = o.commit(func(tx *db.Tx) {
			if p.ToldAgain = true; reply == nil {
				tx.Put(overtakenBucket, record.Key, mustJSON(p))
			} else {
				tx.Delete(overtakenBucket, record.Key)
			}
			if e := o.index.get(tx, p.ID); e == nil || e.Peer != peer || e.Phase == lost { // else it is on offer again
				putWithdrawn(tx, peer, p.ID)
			}
		})
		if err == nil { // else the peer learns it when it asks for the original
			o.opt.Withdrew(peer)
		}
	}
}

// Fetch sends a peer the originals that it was offered under some IDs, and returns the IDs that have none.
func (o *Outbox) Fetch(peer identity.ID, ids []string) (missing []string, err error) {
	return o.answer(peer, ids, fetch{peer})
}

// Discard is Fetch, but lets go of the originals.
func (o *Outbox) Discard(peer identity.ID, ids []string) (missing []string, err error) {
	return o.answer(peer, ids, discard{peer})
}

// OfferAgain is given the IDs that a peer has been told are gone, and sends the previews of those that have come back to it.
func (o *Outbox) OfferAgain(peer identity.ID, ids []string) error {
	_, err := o.answer(peer, ids, peerToldGone{peer})
	return err
}

func (o *Outbox) answer(peer identity.ID, ids []string, ev event) (missing []string, err error) {
	jobs, err := o.readJobs(func(tx *db.Tx) (found []entry) {
		for _, id := range ids {
			e := o.index.get(tx, id)
			isOffer := e != nil && e.Peer == peer && e.Preview
			if isOffer {
				found = append(found, *e)
			}
			if !isOffer || e.Phase == lost {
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
