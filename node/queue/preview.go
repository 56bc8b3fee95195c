package queue

import (
	"errors"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// A job with a preview is two transfers, each under an ID of its own. Between
// them it is parked, until the peer asks for the original.

// previewSize is about what a preview takes.
const previewSize = 16 << 10

// previewing reports whether the job's next transfer is its preview.
func (r *row) previewing() bool { return r.Preview && !r.State.Fetched && r.Had != hadIfProved }

// withheld reports whether the original waits to be asked for.
func (r *row) withheld() bool { return r.previewing() || r.State.Offered }

// bytes is about how much the job's next transfer carries.
func (r *row) bytes() int64 {
	if r.previewing() {
		return previewSize
	}
	return r.Size
}

// offeredCause says what an offered file waits for.
func (q *Queue) offeredCause(peer identity.ID) string {
	if !q.opt.Peers.Can(peer, peerv1.Ability_ABILITY_PREVIEWS) {
		return "the peer has its preview, but is too old to fetch it; send it again without --preview"
	}
	return "the original waits to be fetched"
}

// offer parks a job whose preview's receipt has passed.
func (t *task) offer(out *delivery.Outcome) error {
	s, next := t.job.Status(), t.row.State
	next.Offered, next.Relayed, next.AsBytes, next.Misses = true, 0, false, 0
	c := peers.Case{Name: t.outgoing.Name, Size: t.outgoing.Size(), WireBytes: s.WireBytes, Fidelity: out.Fidelity, Evidence: out.Evidence}
	return t.renew(next, func(write func(*db.Tx)) error {
		_, err := t.sender.q.opt.Peers.Judge(s.Peer, c, func(tx *db.Tx, _ trust.Verdict) { write(tx) })
		return err
	})
}

// dropOldOffers keeps the originals that wait to be fetched within offer_retention.
func (s *sender) dropOldOffers() {
	q, limit := s.q, s.q.opt.Config.OfferRetention
	if limit == 0 || !s.dropping.TryLock() { // the one that runs, or else the next, sees to it
		return
	}
	defer s.dropping.Unlock()
	for s.totals().offeredBytes > limit {
		var oldest *row
		_ = q.opt.DB.View(func(tx *db.Tx) error { // after an error, nothing is dropped
			for _, id := range tx.Scan(laneBucket, lanePrefix(s.peer, offeredLane)) {
				if r := q.index.get(tx, string(id)); r != nil && !r.Keep && !r.State.Fetched {
					oldest = r
					break
				}
			}
			return nil
		})
		if oldest == nil {
			return
		}
		err := q.do(&command{id: oldest.ID, run: func(t *task) error {
			if !t.row.State.Offered || t.row.State.Fetched { // it was asked for meanwhile
				return nil
			}
			q.opt.Log.Info("dropped an original under offer_retention", "name", string(t.row.Name))
			return t.withdraw()
		}})
		if err != nil {
			return
		}
	}
}

// Release sends the original of a file whose preview was queued for a peer. It
// reports false if that peer has no such file in the queue.
func (q *Queue) Release(peer identity.ID, id string) (found bool, err error) {
	var r *row
	err = q.opt.DB.View(func(tx *db.Tx) error { r = q.index.get(tx, id); return nil })
	if err != nil || r == nil || r.Peer != peer || !r.Preview || r.State.Lost {
		return false, err
	}
	if !r.withheld() {
		return true, nil
	}
	err = q.do(&command{id: id, interrupt: true, hurry: true, run: func(t *task) error {
		if !t.row.withheld() || t.row.Peer != peer {
			return nil
		}
		next := t.row.State
		next.Offered, next.Fetched, next.Relayed, next.Failure = false, true, 0, ""
		if t.row.State.Fetched { // a drive carries it under this ID
			return t.save(next, q.commit)
		}
		return t.renew(next, q.commit)
	}})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return true, err
}

// Previewed returns the job of a name's latest version for a peer, if that goes by a preview.
func (q *Queue) Previewed(peer identity.ID, name string) (j *Job) {
	if s := q.running(peer); s != nil {
		_ = s.view(func(tx *db.Tx) { // after an error, the caller adds the file again
			if r := q.index.find(tx, nameBucket, q.index.nameKey(peer, []byte(name), nil)); r != nil && r.Preview && r.State.Failure == "" && r.Had != hadIfKept {
				j = q.jobLocked(s, r)
			}
		})
	}
	return j
}

// Offered sums up the originals that wait to be fetched, which Totals leaves out.
func (q *Queue) Offered() (files, bytes int64) {
	for _, s := range q.allSenders() {
		t := s.totals()
		files, bytes = files+t.offeredFiles, bytes+t.offeredBytes
	}
	return files, bytes
}
