package outbox

import (
	"cmp"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// find returns the job of an entry in the queue.
func (o *Outbox) find(id string) (*Job, error) {
	j, err := o.readJob(func(tx *db.Tx) *entry { return o.index.get(tx, id) })
	if j == nil {
		return nil, cmp.Or(err, notFound(id))
	}
	return j, nil
}

func (o *Outbox) apply(id string, ev event) error {
	j, err := o.find(id)
	if err != nil {
		return err
	}
	return j.apply(ev)
}

// Status returns how things stand with a transfer in the queue.
func (o *Outbox) Status(id string) (Status, error) {
	j, err := o.find(id)
	if err != nil {
		return Status{}, err
	}
	return j.Status(), nil
}

// Retry tries a transfer again now, whether it is waiting or has failed.
func (o *Outbox) Retry(id string) error {
	j, err := o.find(id)
	if err != nil {
		return err
	}
	if e := j.entry(); !e.hasCopy() {
		return fmt.Errorf("%w: there is no copy of %q here; send it again, or dismiss it with `edgectl queue cancel`", ErrLost, e.Name)
	}
	return j.apply(retry{})
}

// Cancel takes a transfer out of the queue for good. The peer may have the file already.
func (o *Outbox) Cancel(id string) error { return o.apply(id, cancel{forGood: true}) }

// Dequeue is like Cancel, but a watch that still owes the file to the peer may add it again.
func (o *Outbox) Dequeue(id string) error { return o.apply(id, cancel{}) }

// SetPriority changes the priority of a transfer. If it is under way, it resumes.
func (o *Outbox) SetPriority(id string, p Priority) error { return o.apply(id, setPriority{p}) }

// Reassign gives a transfer to the first of some peers that lacks its file, at the
// end of that peer's queue. If none does, the transfer is needless and is cancelled.
// In a failover, an original stays with the peer that has its preview.
func (o *Outbox) Reassign(id string, heirs []identity.ID, failover bool) error {
	j, err := o.find(id)
	if err != nil {
		return err
	}
	e, ev := j.entry(), reassign{failover: failover}
	unlock, err := o.adding.names.Lock(o.ctx, string(e.Name))
	if err != nil {
		return ErrClosed
	}
	defer unlock()
	err = o.opt.DB.View(func(tx *db.Tx) error {
		for _, heir := range heirs {
			if heir == e.Peer || o.lacks(tx, heir, e) {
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
func (o *Outbox) lacks(tx *db.Tx, peer identity.ID, e entry) bool {
	// The entry itself is found there after a commit that reported an error, but was made.
	if other := o.index.named(tx, peer, e.Name, e.SHA256); other != nil && other.ID != e.ID && other.Phase != lost && meets(other.Quality, e.Quality) {
		return false
	}
	// Only a file for a whole group was also queued for the others. Any other must arrive here, whatever the history says.
	wholeGroup := e.Via != "" && !e.Via.ToAny()
	return !wholeGroup || !findDelivery(tx, sentKey(peer, e.Name, e.SHA256)).meets(e.Quality)
}

// PeerReturned sends again what failed or was relayed while a peer could not be sent to.
func (o *Outbox) PeerReturned(peer identity.ID) error {
	s := o.running(peer)
	if s == nil {
		return nil
	}
	return s.applyToLanes(peerReturned{}, relayedLane, failedLane)
}
