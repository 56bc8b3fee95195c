package queue

import (
	"errors"
	"fmt"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/trust"
	"github.com/edged/edged/storage/db"
)

var errCancelled = errors.New("cancelled")

// A committer makes writes, and any of its own, in one commit.
type committer func(write func(*db.Tx)) error

func (q *Queue) commit(write func(*db.Tx)) error {
	return q.opt.DB.Update(func(tx *db.Tx) error { write(tx); return nil })
}

// save stores the job's state, and then makes it the current one.
func (t *task) save(next jobState, commit committer) error {
	r := t.row
	r.State, r.State.WireBytes = next, t.job.Status().WireBytes
	err := commit(func(tx *db.Tx) {
		putState(tx, r.ID, r.State)
		t.sender.q.index.put(tx, &r)
	})
	if err == nil {
		t.sender.ids.release(t.row.State.Transfer)
		if r.State.Offered != t.row.State.Offered {
			t.sender.count(&r, +1)
			t.sender.count(&t.row, -1)
		}
		t.row = r
	}
	return err
}

// renew is save under a new transfer ID.
func (t *task) renew(next jobState, commit committer) error {
	ids, old := t.sender.ids, t.row.State.Transfer
	next.Transfer = ids.issue()
	defer ids.release(next.Transfer)
	t.close() // the challenge changes
	if err := t.save(next, commit); err != nil {
		return err
	}
	ids.settled(old)
	t.furthest = 0
	return nil
}

// deliver settles a job whose receipt has passed.
func (t *task) deliver(out *delivery.Outcome) error {
	q, s := t.sender.q, t.job.Status()
	s.State, s.Err, s.Progress, s.Time = Delivered, "", 1, q.opt.Now()
	s.Route, s.Reason, s.Fidelity, s.StoredAs, s.Skipped = out.Route, out.Reason, out.Fidelity, out.StoredAs, out.Earlier
	if t.row.State.AsBytes && s.Route == codec.RouteBytes {
		s.Reason = "an attempt to send it as an image failed"
	}
	t.noteExtras(&s, out)
	if !out.Earlier {
		if err := t.sender.checkReceipt(out.Mark); err != nil {
			return err
		}
	}
	unreported := t.sender.ids.lowestUnreported(t.row.State.Transfer)
	remember := func(tx *db.Tx) {
		q.remember(tx, &past{Status: s, MaxError: t.row.MaxError, Fingerprint: t.outgoing.Fingerprint, Modified: t.row.Modified, Mark: out.Mark, receipt: out.Receipt})
		noteProgress(tx, s.Peer, out.Mark, unreported)
	}
	err := t.settle(&s, func(write func(*db.Tx)) error {
		if out.Earlier {
			return q.commit(func(tx *db.Tx) { write(tx); remember(tx) })
		}
		_, err := q.opt.Peers.Judge(s.Peer, t.auditCase(out), func(tx *db.Tx, v trust.Verdict) {
			s.Error, s.Threshold = v.Error, v.Threshold
			write(tx)
			remember(tx)
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("storing the receipt: %w", err)
	}
	q.opt.Log.Debug("delivered", "peer", s.PeerName, "name", s.Name, "bytes", s.Size, "wire_bytes", s.WireBytes)
	return nil
}

// skip settles a job that an earlier delivery makes needless.
func (t *task) skip(earlier *past) error {
	s := earlier.skipped(t.row.Name)
	s.ID, s.Earlier = t.row.ID, s.ID
	return t.settle(&s, t.sender.q.commit)
}

// withdraw settles a job without a receipt.
func (t *task) withdraw() error {
	// On a full disk, this makes the room for the commit.
	if !t.row.Shared && t.row.At.File != "" {
		if err := t.sender.q.opt.Spool.Remove(t.row.At.File); err != nil {
			return err
		}
	}
	s := t.job.Status()
	s.State, s.Err = Failed, errCancelled.Error()
	return t.settle(&s, t.sender.q.commit)
}

// settle takes the job out of the index, and its file out of the spool if no
// other job needs it. Until that is synced a later run would find the job again,
// so its transfer ID is held, and the peer keeps the receipt.
func (t *task) settle(last *Status, commit committer) error {
	s, r := t.sender, &t.row
	q, file, unneeded := s.q, r.At.File, false
	s.ids.hold(r.State.Transfer)
	err := commit(func(tx *db.Tx) {
		q.index.delete(tx, r.ID)
		if r.Shared {
			putState(tx, r.ID, jobState{Settled: true})
		}
		unneeded = file != "" && !q.adding.holds(file) && !holdsAny(tx, rowBucket, []byte(file))
	})
	if err != nil {
		return err
	}
	t.gone = true
	t.close()
	s.count(r, -1)
	t.job.end(*last)

	id, shared := r.State.Transfer, r.Shared
	retire := func() (err error) {
		if unneeded || file != "" && !shared {
			err = q.remove(file)
		}
		if err == nil {
			s.ids.settled(id)
		}
		return err
	}
	if err := retire(); err != nil {
		q.opt.Log.Warn("cannot remove a settled file from the spool yet", "name", string(r.Name), "err", err)
		q.wg.Go(func() { q.retry(retire) })
	}
	return nil
}

// remove deletes a spool file that no job needs, and only then their states.
func (q *Queue) remove(file string) error {
	if err := q.opt.Spool.Remove(file); err != nil {
		return err
	}
	hasStates := false
	_ = q.opt.DB.View(func(tx *db.Tx) error { // after an error, the next run deletes them
		hasStates = holdsAny(tx, stateBucket, []byte(file))
		return nil
	})
	if hasStates {
		_ = q.commit(func(tx *db.Tx) { // likewise
			for id := range tx.Scan(stateBucket, []byte(file)) {
				tx.Delete(stateBucket, id)
			}
		})
	}
	return nil
}
