package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/spool"
)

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
		if q.files[s.File] == nil {
			q.files[s.File] = &spoolFile{name: s.File}
		}
		e := &entry{spooled: s, file: q.files[s.File]}
		if err := json.Unmarshal(s.Record, &e.record); err != nil || e.Version != recordVersion ||
			len(e.SHA256) != sha256.Size || len(e.Secret) != seal.SecretSize {
			return fmt.Errorf("the spool entry %s is not of this version of edged: upgrade it", s.ID())
		}
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.Queued, b.Queued) })
	for _, e := range entries {
		q.restore(e, states)
	}
	for name, f := range q.files {
		if f.unsettled == 0 {
			delete(q.files, name)
			_ = q.remove(f) // else the next run does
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

// restore makes an entry's unsettled jobs, and takes all its jobs' states out of states.
func (q *Queue) restore(e *entry, states map[string]jobState) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, d := range e.To {
		state, stored := states[jobID(e, i)]
		delete(states, jobID(e, i))
		e.file.hasStates = e.file.hasStates || stored
		if !stored {
			state.Transfer = d.Transfer
		}
		if state.Settled {
			continue
		}
		j := q.admit(e, i, state)
		e.file.unsettled++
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
}
