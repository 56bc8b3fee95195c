package outbox

import (
	"iter"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// Totals sum up what is in the spool for one peer.
type Totals struct {
	Files, Bytes               int64
	entries                    int64          // of every kind
	borrowed                   int64          // files
	offeredFiles, offeredBytes int64          // beside Files and Bytes
	pools                      map[pool]int64 // of those bytes, what offer_retention may take; read it through sender.pools
}

func (t *Totals) add(e entry, sign int64) {
	if e.hasLeft() {
		return
	}
	switch t.entries += sign; {
	case !e.hasCopy():
	case e.Phase == offered:
		t.offeredFiles, t.offeredBytes = t.offeredFiles+sign, t.offeredBytes+sign*e.Size
	default:
		t.Files, t.Bytes = t.Files+sign, t.Bytes+sign*e.Size
	}
	if e.isDroppable() {
		if t.pools == nil {
			t.pools = map[pool]int64{}
		}
		t.pools[e.pool()] += sign * e.Size
	}
	if e.Borrowed {
		t.borrowed += sign
	}
}

func (s *sender) totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sum
}

func (s *sender) count(e entry, sign int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sum.add(e, sign)
}

// reserve counts a new entry, if the peer's quota has room for it.
func (s *sender) reserve(e entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.checkQuota(s.sum, e.Size)
	if err == nil {
		s.sum.add(e, +1)
	}
	return err
}

// Totals returns what is queued for each peer, without reading the queue.
func (o *Outbox) Totals() map[identity.ID]Totals {
	totals := map[identity.ID]Totals{}
	for _, s := range o.allSenders() {
		if t := s.totals(); t.Files > 0 {
			totals[s.peer] = t
		}
	}
	return totals
}

// Peers returns those that have any entry, be it only an offered or a lost one.
func (o *Outbox) Peers() (peers []identity.ID) {
	for _, s := range o.allSenders() {
		if s.totals().entries > 0 {
			peers = append(peers, s.peer)
		}
	}
	return peers
}

// All yields the transfers in the queue, oldest first. Those that failed stay
// there until they are retried or cancelled.
func (o *Outbox) All() iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for after := ""; ; {
			page, err := o.page(after)
			if err != nil {
				yield(Status{}, err)
			}
			if len(page) == 0 {
				return
			}
			for _, j := range page {
				after = j.id
				if s := j.Status(); !j.entry().hasLeft() && !yield(s, nil) {
					return
				}
			}
		}
	}
}

// List returns what All yields before any error. A backlog can be very long.
func (o *Outbox) List() (list []Status) {
	for s, err := range o.All() {
		if err == nil {
			list = append(list, s)
		}
	}
	return list
}

// page returns the jobs whose IDs come next after one.
func (o *Outbox) page(after string) ([]*Job, error) {
	return o.readJobs(func(tx *db.Tx) (page []entry) {
		for id, wrapped := range tx.Page(entryBucket, nil, []byte(after)) {
			if e := o.index.parse(string(id), wrapped); e != nil {
				page = append(page, *e)
			}
		}
		return page
	})
}

// pages yields the jobs of a lane, a page at a time.
func (s *sender) pages(l lane) iter.Seq2[[]*Job, error] {
	return func(yield func([]*Job, error) bool) {
		for after := []byte(nil); ; {
			page, err := s.outbox.readJobs(func(tx *db.Tx) (page []entry) {
				for key, id := range tx.Page(laneBucket, lanePrefix(s.peer, l), after) {
					if e := s.outbox.index.get(tx, string(id)); e != nil {
						page, after = append(page, *e), key
					}
				}
				return page
			})
			if err == nil && len(page) == 0 || !yield(page, err) || err != nil {
				return
			}
		}
	}
}

// Front returns the first n transfers of each of a peer's lanes: the small and
// the large of each priority, the relayed, the failed, the lost and the offered.
// It reads no others.
func (o *Outbox) Front(peer identity.ID, n int) ([]Status, error) {
	jobs, err := o.readJobs(func(tx *db.Tx) (front []entry) {
		for l := range lanes {
			front = append(front, o.index.front(tx, peer, l, n)...)
		}
		return front
	})
	return statuses(slices.DeleteFunc(jobs, func(j *Job) bool { return j.entry().hasLeft() })), err
}

// Lost returns the files that were queued or delivered, and are gone: from a
// damaged spool, or from a peer that was put back from a copy. Each stays in the
// queue as failed, until it is cancelled or added again.
func (o *Outbox) Lost() (lost []Status, err error) {
	for _, s := range o.allSenders() {
		for jobs, err := range s.pages(lostLane) {
			if err != nil {
				return lost, err
			}
			lost = append(lost, statuses(jobs)...)
		}
	}
	return lost, nil
}

// LostChanged returns a channel that is closed when more files are lost.
func (o *Outbox) LostChanged() <-chan struct{} { return o.lost.Next() }

// LastAdded returns when the newest file in the queue was added or the last
// was delivered, whichever is later. It is zero if there is neither.
func (o *Outbox) LastAdded() (last time.Time) {
	_ = o.opt.DB.View(func(tx *db.Tx) error { // it is only shown
		for key, value := range tx.Backward(historyBucket) {
			d, err := parseDelivery(key, value)
			if err == nil && d.Time.After(last) {
				last = d.Time
			}
			if !d.isDiscard() { // which has the time of an old picture
				break
			}
		}
		for id, wrapped := range tx.Backward(entryBucket) {
			if e := o.index.parse(string(id), wrapped); e != nil && time.Unix(0, e.Queued).After(last) {
				last = time.Unix(0, e.Queued)
			}
			break
		}
		return nil
	})
	return last
}
