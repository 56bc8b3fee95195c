package queue

import (
	"iter"
	"maps"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

// Totals sum up what is in the spool for one peer.
type Totals struct {
	Files, Bytes               int64
	borrowed                   int64 // files
	offeredFiles, offeredBytes int64 // beside Files and Bytes
}

func (t *Totals) add(r *row, sign int64) {
	if r.At == (spool.Location{}) {
		return
	}
	if r.State.Offered {
		t.offeredFiles, t.offeredBytes = t.offeredFiles+sign, t.offeredBytes+sign*r.Size
	} else {
		t.Files, t.Bytes = t.Files+sign, t.Bytes+sign*r.Size
	}
	if r.Borrowed {
		t.borrowed += sign
	}
}

// Totals returns what is queued for each peer, without reading the queue.
func (q *Queue) Totals() map[identity.ID]Totals {
	q.mu.Lock()
	senders := maps.Clone(q.senders)
	q.mu.Unlock()
	totals := map[identity.ID]Totals{}
	for peer, s := range senders {
		if t := s.totals(); t.Files > 0 {
			totals[peer] = t
		}
	}
	return totals
}

// All yields the transfers in the queue, oldest first. Those that failed stay
// there until they are retried or cancelled.
func (q *Queue) All() iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for r, err := range q.rows("") {
			if err != nil {
				yield(Status{}, err)
				return
			}
			if s, ok := q.statusOf(r); ok && !yield(s, nil) {
				return
			}
		}
	}
}

// List returns what All yields before any error. A backlog can be very long.
func (q *Queue) List() (list []Status) {
	for s, err := range q.All() {
		if err == nil {
			list = append(list, s)
		}
	}
	return list
}

// Lost returns the files that were queued or delivered, and are gone: from a
// damaged spool, or from a peer that was put back from a copy. Each stays in the
// queue as failed, until it is cancelled or added again.
func (q *Queue) Lost() (lost []Status, err error) {
	q.mu.Lock()
	senders := maps.Clone(q.senders)
	q.mu.Unlock()
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for peer := range senders {
			for _, id := range tx.Scan(laneBucket, lanePrefix(peer, lostLane)) {
				if r := q.index.get(tx, string(id)); r != nil {
					lost = append(lost, q.newJob(nil, r.status()).Status())
				}
			}
		}
		return nil
	})
	return lost, err
}

// LostChanged returns a channel that is closed when more files are lost.
func (q *Queue) LostChanged() <-chan struct{} { return q.lost.Next() }

// statusOf reports false if the job has left the queue since its row was read.
func (q *Queue) statusOf(r *row) (Status, bool) {
	q.handles.mu.Lock()
	j := q.handles.findLocked(r.ID)
	q.handles.mu.Unlock()
	if j == nil {
		s := q.running(r.Peer)
		if s == nil {
			return r.status(), true
		}
		j = q.newJob(s, r.status())
	}
	status := j.Status()
	return status, !j.isGone()
}

// rows yields the rows whose IDs come after one. No transaction is open while
// the loop's body runs.
func (q *Queue) rows(after string) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		for {
			page, err := q.page(after)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, r := range page {
				if after = r.ID; !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (q *Queue) page(after string) (page []*row, err error) {
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for id, wrapped := range tx.From(rowBucket, []byte(after+"\x00")) {
			if r := q.index.parse(string(id), wrapped); r != nil {
				page = append(page, r)
			}
			if len(page) == pageSize {
				break
			}
		}
		return nil
	})
	return page, err
}

// LastAdded returns when the newest file in the queue was added or the last
// was delivered, whichever is later. It is zero if there is neither.
func (q *Queue) LastAdded() (last time.Time) {
	if past, _ := q.History(1); len(past) > 0 { // it is only shown
		last = past[0].Time
	}
	_ = q.opt.DB.View(func(tx *db.Tx) error { // likewise
		for id, wrapped := range tx.Backward(rowBucket) {
			if r := q.index.parse(string(id), wrapped); r != nil && time.Unix(0, r.Queued).After(last) {
				last = time.Unix(0, r.Queued)
			}
			break
		}
		return nil
	})
	return last
}
