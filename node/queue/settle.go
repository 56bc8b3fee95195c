package queue

import (
	"errors"
	"fmt"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	"github.com/edged/edged/storage/db"
)

var errCancelled = errors.New("cancelled")

// shared reports whether other jobs will keep j's entry in the spool, so that
// only a stored state can tell a later run that j is over.
func (q *Queue) shared(j *Job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	shared := j.entry.file.unsettled > 1
	j.entry.file.hasStates = j.entry.file.hasStates || shared
	return shared
}

// deliver settles a job whose receipt has passed.
func (q *Queue) deliver(j *Job, c peers.Case, out *delivery.Outcome) error {
	s, shared := j.Status(), q.shared(j)
	s.Route, s.Reason, s.Fidelity, s.Progress, s.Time = out.Route, out.Reason, out.Fidelity, 1, q.opt.Now()
	if j.saved.AsBytes && s.Route == codec.RouteBytes {
		s.Reason = "an attempt to send it as an image failed"
	}
	_, err := q.opt.Peers.Judge(s.Peer, c, func(tx *db.Tx, v trust.Verdict) {
		s.Error, s.Threshold = v.Error, v.Threshold
		q.remember(tx, s, j.entry.MaxError, out.Receipt)
		if shared {
			putState(tx, s.ID, jobState{Settled: true})
		}
	})
	if err != nil {
		return fmt.Errorf("storing the receipt: %w", err)
	}
	q.opt.Log.Debug("delivered", "peer", s.PeerName, "name", s.Name, "bytes", s.Size, "wire_bytes", s.WireBytes)
	q.mu.Lock()
	j.status = s
	last := q.forget(j)
	q.report(j, Delivered, nil)
	q.mu.Unlock()
	q.retire(j, last, 0)
	return nil
}

// retire lets the floor pass a delivered job, once its entry has left the spool
// if it was the last. Until then a later run would get the stored receipt.
func (q *Queue) retire(j *Job, last bool, failures int) {
	if last {
		if err := q.remove(j.entry.file); err != nil {
			if failures == 0 {
				q.opt.Log.Warn("cannot remove a delivered file from the spool yet", "name", string(j.entry.Name), "err", err)
			}
			q.wg.Go(func() {
				select {
				case <-time.After(backoff.Delay(failures+1, q.opt.Config.RetryMin, q.opt.Config.RetryMax)):
					q.retire(j, last, failures+1)
				case <-q.ctx.Done():
				}
			})
			return
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	j.line.settle(j.saved.Transfer)
}

// withdraw settles a seized job without a receipt.
func (q *Queue) withdraw(j *Job) (err error) {
	shared := q.shared(j)
	if shared {
		err = q.saveState(j, jobState{Settled: true})
	} else {
		err = q.remove(j.entry.file)
	}
	if err != nil {
		return err
	}
	q.mu.Lock()
	last := q.forget(j)
	j.line.settle(j.saved.Transfer)
	j.idle()
	q.report(j, Failed, errCancelled)
	q.mu.Unlock()
	if shared && last {
		_ = q.remove(j.entry.file) // else the next run does, finding all its jobs settled
	}
	return nil
}

// forget takes a job out of the queue, and reports whether it was the last of
// its spool file. It needs q.mu.
func (q *Queue) forget(j *Job) (last bool) {
	l := j.line
	delete(q.jobs, j.status.ID)
	if l.latest[j.status.Name] == j {
		delete(l.latest, j.status.Name)
	}
	if _, held := l.transfers[j.saved.Transfer]; held {
		l.transfers[j.saved.Transfer] = nil
	}
	l.spooled -= j.status.Size
	f := j.entry.file
	if f.unsettled--; f.unsettled == 0 {
		delete(q.files, f.name)
	}
	return f.unsettled == 0
}

// remove deletes a spool file that no job needs, and only then their states.
func (q *Queue) remove(f *spoolFile) error {
	if err := q.spool.Remove(f.name); err != nil || !f.hasStates {
		return err
	}
	_ = q.opt.DB.Update(func(tx *db.Tx) error { // else the next run does
		for id := range tx.Scan(stateBucket, []byte(f.name)) {
			tx.Delete(stateBucket, id)
		}
		return nil
	})
	return nil
}
