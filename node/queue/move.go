package queue

import (
	"errors"
	"maps"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// ErrHasIt says that a peer has a file already, or has it queued.
var ErrHasIt = errors.New("that peer has the file already, or is about to get it")

// Move gives a transfer to another peer, at the end of that peer's queue. Its ID and its Job stay.
func (q *Queue) Move(s Status, to identity.ID) error {
	unlock, err := q.adding.lockName(q.ctx, s.Name)
	if err != nil {
		return ErrClosed
	}
	defer unlock()
	target, err := q.sender(to)
	if err != nil {
		return err
	}
	return q.do(&command{id: s.ID, interrupt: true, run: func(t *task) error { return t.move(target) }})
}

func (t *task) move(to *sender) error {
	from, q, r := t.sender, t.sender.q, t.row
	if r.At.File == "" {
		return ErrLost
	}
	var queued *row
	err := q.opt.DB.View(func(tx *db.Tx) error {
		queued = q.index.find(tx, nameBucket, q.index.nameKey(to.peer, r.Name, r.SHA256))
		return nil
	})
	if err != nil {
		return err
	}
	if queued != nil && !queued.State.Lost && meets(queued.Quality, r.Quality) {
		return ErrHasIt
	}
	if q.lastDelivery(sentKey(to.peer, r.Name, r.SHA256)).meets(r.Quality) && r.Via != "" && !r.Via.ToAny() {
		return ErrHasIt
	}

	id := to.ids.issue()
	defer to.ids.release(id)
	r.State = jobState{
		Transfer: id, Moved: &move{to.peer, id.Counter},
		Fingerprint: r.State.Fingerprint, Priority: r.State.Priority, Fetched: r.State.Fetched, WireBytes: t.job.Status().WireBytes,
	}
	r.followMove()
	t.close()
	// The other sender may find the row as soon as it is stored.
	t.job.update(func(s *Status) { *s, t.job.sender = r.status(), to })
	if err := q.commit(func(tx *db.Tx) {
		putState(tx, r.ID, r.State)
		q.index.delete(tx, r.ID)
		q.index.put(tx, &r)
	}); err != nil {
		t.job.update(func(s *Status) { *s, t.job.sender = t.row.status(), from })
		return err
	}
	t.gone = true
	from.ids.settled(t.row.State.Transfer)
	from.count(&t.row, -1)
	to.count(&r, +1)
	post(q.ctx, to.added, &slot{job: t.job, row: &r})
	return nil
}

// A move overrides a record's destination.
type move struct {
	Peer  identity.ID `json:"peer"`
	Order uint64      `json:"order"`
}

func (r *row) followMove() {
	if m := r.State.Moved; m != nil {
		r.Peer, r.Order, r.Had = m.Peer, m.Order, hadNot
	}
}

// Resend sends a transfer again that the relay is known to have lost.
func (q *Queue) Resend(id string) error {
	return q.do(&command{id: id, hurry: true, run: func(t *task) error {
		next := t.row.State
		next.Relayed = 0
		return t.save(next, q.commit)
	}})
}

func (q *Queue) allSenders() []*sender {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Values(q.senders))
}

// elsewhere returns the row of a file that is queued for another member of the
// same group, where any one of them will do.
func (q *Queue) elsewhere(tx *db.Tx, senders []*sender, rec *record, via Via) (*sender, *row) {
	for _, s := range senders {
		r := q.index.find(tx, nameBucket, q.index.nameKey(s.peer, rec.Name, rec.SHA256))
		if r != nil && r.Via == via && r.State.Failure == "" && r.Had != hadIfKept && meets(r.Quality, rec.Quality) {
			return s, r
		}
	}
	return nil, nil
}
