package queue

import (
	"encoding/json"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

const recordVersion = 1

// stateBucket holds a jobState by job ID, but only for jobs to which something
// has happened that their entry's record cannot say. Most never have one.
var stateBucket = db.Vital("jobs")

// A record travels inside its spool entry, so the queue survives the database.
type record struct {
	Version  int    `json:"version"`
	Name     []byte `json:"name"`              // not a string, which JSON would force into UTF-8
	Modified int64  `json:"modified,omitzero"` // nanoseconds since 1970
	Queued   int64  `json:"queued"`
	SHA256   []byte `json:"sha256"`
	codec.Quality
	Secret []byte        `json:"secret"`
	To     []destination `json:"to"`
}

// peers is the same for records with the same destinations. Only those share a
// spool file, or a dead peer would keep the others' delivered files on the card.
func (r *record) peers() string {
	var ids []byte
	for _, d := range r.To {
		ids = append(ids, d.Peer[:]...)
	}
	return string(ids)
}

type destination struct {
	Peer     identity.ID         `json:"peer"`
	Transfer delivery.TransferID `json:"transfer"`
}

// An entry is one spooled original, shared by the jobs for its destinations.
type entry struct {
	record
	spooled *spool.Entry
	file    *spoolFile
}

// A spoolFile holds one or more entries, and stays until all their jobs are
// over. Queue.mu guards it.
type spoolFile struct {
	name      string // with which the IDs of those jobs begin
	unsettled int    // jobs
	hasStates bool   // in stateBucket
}

type jobState struct {
	Transfer  delivery.TransferID `json:"transfer"`
	AsBytes   bool                `json:"as_bytes,omitzero"`
	Relayed   uint64              `json:"relayed,omitzero"` // the attempt that a relay holds
	Failure   string              `json:"failure,omitzero"`
	Settled   bool                `json:"settled,omitzero"` // while other jobs keep the spool file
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
	j.entry.file.hasStates = true
	if err == nil {
		j.saved = next
	}
	return err
}

// renew is save under a new transfer ID, with store doing the writing.
func (q *Queue) renew(j *Job, next jobState, store func(*Job, jobState) error) error {
	q.mu.Lock()
	next.Transfer, next.WireBytes = q.newTransfer(j.line), j.status.WireBytes
	j.entry.file.hasStates = true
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
