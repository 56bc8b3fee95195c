package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/trust"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

const recordVersion = 1

// stateBucket holds a jobState by job ID, but only for jobs to which something
// has happened that their entry's record cannot say. Most never have one.
var stateBucket = db.Vital("jobs")

var errCancelled = errors.New("cancelled")

// A record travels inside its spool entry, so the queue survives the database.
type record struct {
	Version  int            `json:"version"`
	Name     []byte         `json:"name"`              // not a string, which JSON would force into UTF-8
	Modified int64          `json:"modified,omitzero"` // nanoseconds since 1970
	Queued   int64          `json:"queued"`
	SHA256   []byte         `json:"sha256"`
	Fidelity codec.Fidelity `json:"fidelity,omitzero"`
	MaxError int            `json:"max_error,omitzero"`
	Secret   []byte         `json:"secret"`
	To       []destination  `json:"to"`
}

type destination struct {
	Peer     identity.ID         `json:"peer"`
	Transfer delivery.TransferID `json:"transfer"`
}

// An entry is one spooled file, shared by the jobs for its destinations.
type entry struct {
	record
	spooled *spool.Entry

	unsettled int  // jobs; guarded by Queue.mu, like hasStates
	hasStates bool // in stateBucket
}

type jobState struct {
	Transfer  delivery.TransferID `json:"transfer"`
	AsBytes   bool                `json:"as_bytes,omitzero"`
	Relayed   uint64              `json:"relayed,omitzero"` // the attempt that a relay holds
	Failure   string              `json:"failure,omitzero"`
	Settled   bool                `json:"settled,omitzero"` // while other jobs keep the entry
	WireBytes int64               `json:"wire_bytes,omitzero"`
}

func putState(tx *db.Tx, id string, s jobState) { tx.Put(stateBucket, []byte(id), mustJSON(s)) }

func mustJSON(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err) // our records hold nothing that JSON cannot
	}
	return b
}

func (q *Queue) saveState(j *Job, next jobState) error {
	return q.opt.DB.Update(func(tx *db.Tx) error {
		putState(tx, j.status.ID, next)
		return nil
	})
}

// save stores a busy job's state, and then makes it the current one.
func (q *Queue) save(j *Job, next jobState) error {
	next.WireBytes = j.Status().WireBytes
	err := q.saveState(j, next)
	q.mu.Lock()
	defer q.mu.Unlock()
	j.entry.hasStates = true
	if err == nil {
		j.saved = next
	}
	return err
}

// renew is save under a new transfer ID, with store doing the writing.
func (q *Queue) renew(j *Job, next jobState, store func(*Job, jobState) error) error {
	q.mu.Lock()
	next.Transfer, next.WireBytes = q.newTransfer(j.line), j.status.WireBytes
	j.entry.hasStates = true
	q.mu.Unlock()
	err := store(j, next)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		j.line.settle(next.Transfer)
		return err
	}
	j.line.settle(j.saved.Transfer)
	j.line.hold(next.Transfer, j)
	j.saved, j.tried, j.answers = next, false, nil
	return nil
}

// shared reports whether other jobs will keep j's entry in the spool, so that
// only a stored state can tell a later run that j is over.
func (q *Queue) shared(j *Job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	shared := j.entry.unsettled > 1
	j.entry.hasStates = j.entry.hasStates || shared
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
		if err := q.remove(j.entry); err != nil {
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
		err = q.remove(j.entry)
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
		_ = q.remove(j.entry) // else the next run does, finding all its jobs settled
	}
	return nil
}

// forget takes a job out of the queue, and reports whether it was its entry's
// last. It needs q.mu.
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
	j.entry.unsettled--
	return j.entry.unsettled == 0
}

// remove deletes an entry that no job needs, and only then its states.
func (q *Queue) remove(e *entry) error {
	if err := q.spool.Remove(e.spooled.ID); err != nil || !e.hasStates {
		return err
	}
	_ = q.opt.DB.Update(func(tx *db.Tx) error { // else the next run does
		for i := range e.To {
			tx.Delete(stateBucket, []byte(jobID(e, i)))
		}
		return nil
	})
	return nil
}

// load makes the jobs of the entries that an earlier run left.
func (q *Queue) load(spooled []*spool.Entry) error {
	states := map[string]jobState{}
	err := q.opt.DB.View(func(tx *db.Tx) error {
		for id, value := range tx.Scan(stateBucket, nil) {
			var s jobState
			if err := json.Unmarshal(value, &s); err != nil {
				return err
			}
			states[string(id)] = s
		}
		return nil
	})
	if err != nil {
		return err
	}
	var entries []*entry
	for _, s := range spooled {
		e := &entry{spooled: s}
		if err := json.Unmarshal(s.Record, &e.record); err != nil || e.Version != recordVersion ||
			len(e.SHA256) != sha256.Size || len(e.Secret) != seal.SecretSize {
			return fmt.Errorf("the spool entry %s is not of this version of edged: upgrade it", s.ID)
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.Queued, b.Queued) })
	for _, e := range entries {
		if !q.restore(e, states) {
			_ = q.remove(e) // else the next run does
		}
	}
	if len(states) > 0 {
		_ = q.opt.DB.Update(func(tx *db.Tx) error { // likewise
			for id := range states {
				tx.Delete(stateBucket, []byte(id))
			}
			return nil
		})
	}
	return nil
}

// restore makes an entry's unsettled jobs, and reports whether there are any.
// It takes their states out of states.
func (q *Queue) restore(e *entry, states map[string]jobState) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, d := range e.To {
		state, stored := states[jobID(e, i)]
		delete(states, jobID(e, i))
		e.hasStates = e.hasStates || stored
		if !stored {
			state.Transfer = d.Transfer
		}
		if state.Settled {
			continue
		}
		j := q.admit(e, i, state)
		j.tried = true
		j.line.spooled += e.spooled.Size
		switch {
		case state.Failure != "":
			q.report(j, Failed, errors.New(state.Failure))
		case state.Relayed != 0:
			q.awaitRelay(j)
		default:
			j.line.push(j, fresh)
		}
	}
	return e.unsettled > 0
}
