package queue

import (
	"cmp"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// find returns the job of an entry in the queue.
func (q *Queue) find(id string) (*Job, error) {
	j, err := q.readJob(func(tx *db.Tx) *entry { return q.index.get(tx, id) })
	if j == nil {
		return nil, cmp.Or(err, notFound(id))
	}
	return j, nil
}

func (q *Queue) apply(id string, ev event) error {
	j, err := q.find(id)
	if err != nil {
		return err
	}
	return j.apply(ev)
}

// Retry tries a transfer again now, whether it is waiting or has failed.
func (q *Queue) Retry(id string) error {
	j, err := q.find(id)
	if err != nil {
		return err
	}
	if e := j.entry(); !e.hasCopy() {
		return fmt.Errorf("%w: there is no copy of %q here; send it again, or dismiss it with `edgectl queue cancel`", ErrLost, e.Name)
	}
	return j.apply(retry{})
}

// Cancel takes a transfer out of the queue. The peer may have the file already.
func (q *Queue) Cancel(id string) error { return q.apply(id, cancel{}) }

// SetPriority changes the priority of a transfer. If it is under way, it resumes.
func (q *Queue) SetPriority(id string, p Priority) error { return q.apply(id, setPriority{p}) }

// Reassign gives a transfer to the first of some peers that lacks its file, at the
// end of that peer's queue. If none does, the transfer is needless and is cancelled.
// In a failover, an original stays with the peer that has its preview.
func (q *Queue) Reassign(id string, heirs []identity.ID, failover bool) error {
	j, err := q.find(id)
	if err != nil {
		return err
	}
	e, ev := j.entry(), reassign{failover: failover}
	unlock, err := q.adding.lockName(q.ctx, string(e.Name))
	if err != nil {
		return ErrClosed
	}
	defer unlock()
	err = q.opt.DB.View(func(tx *db.Tx) error {
		for _, heir := range heirs {
			if heir == e.Peer || q.lacks(tx, heir, e) {
				ev.to = heir
				break
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return j.apply(ev)
}

// lacks reports whether a peer still needs an entry's file.
func (q *Queue) lacks(tx *db.Tx, peer identity.ID, e entry) bool {
	if other := q.index.named(tx, peer, e.Name, e.SHA256); other != nil && other.Phase != lost && meets(other.Quality, e.Quality) {
		return false
	}
	// Only a file for a whole group was also queued for the others. Any other must arrive here, whatever the history says.
	wholeGroup := e.Via != "" && !e.Via.ToAny()
	return !wholeGroup || !findDelivery(tx, sentKey(peer, e.Name, e.SHA256)).meets(e.Quality)
}

// PeerReturned sends again what failed or was relayed while a peer could not be sent to.
func (q *Queue) PeerReturned(peer identity.ID) error {
	s := q.running(peer)
	if s == nil {
		return nil
	}
	for _, l := range []lane{relayedLane, failedLane} {
		for jobs, err := range s.pages(l) {
			if err == nil {
				err = applyAll(jobs, func(*Job) event { return peerReturned{} })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
