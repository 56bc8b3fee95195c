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
