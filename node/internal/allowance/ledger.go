package allowance

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/edged/edged/storage/db"
)

const (
	recordVersion = 1
	// An entry takes an hour's bytes. Past maxEntries, the closest two are joined.
	entrySpan  = time.Hour
	maxEntries = 128
	// longestMonth is how long bytes count while the date is not known. No
	// calendar month can then hold more than the limit.
	longestMonth = 31 * 24 * time.Hour
)

var (
	bucket    = db.Vital("allowance")
	recordKey = []byte("ledger")
)

// A record is what an Account stores.
type record struct {
	Version int   `json:"version"`
	Limit   int64 `json:"limit"` // the last that was not 0
	// Ceiling is the limit from before it was lowered below what is used, or 0. Check-ins may go on up to it.
	Ceiling int64 `json:"ceiling,omitzero"`
	// Elapsed is time that has surely passed. All other times here are by it.
	Elapsed time.Duration     `json:"elapsed"`
	Entries []entry           `json:"entries"` // oldest first
	Sources map[string]source `json:"sources"`

	Stopped   bool          `json:"stopped,omitzero"`   // ordinary files
	Exhausted bool          `json:"exhausted,omitzero"` // urgent ones too
	Overhead  int64         `json:"overhead,omitzero"`  // what check-ins have cost since they stopped
	StoppedAt time.Duration `json:"stopped_at,omitzero"`
	Chances   int           `json:"chances,omitzero"` // of a check-in, since then
	Skipped   int           `json:"skipped,omitzero"` // those since the last one that was taken

	// LastRun is what the run had spent when it settled. The next one leases as much at once.
	LastRun int64 `json:"last_run,omitzero"`

	Total Total `json:"total,omitzero"`

	used int64 // the sum of the entries
}

// An entry is bytes that were spent at a time or before it.
type entry struct {
	At    time.Duration `json:"at"`
	Bytes int64         `json:"n"`
	Given bool          `json:"given,omitzero"` // not counted here, so it says nothing of the rate
}

func (a *Account) loadLocked() error {
	a.record = record{Version: recordVersion, Sources: map[string]source{}}
	return a.opt.DB.View(func(tx *db.Tx) error {
		stored := tx.Get(bucket, recordKey)
		if a.ledgerLost = stored == nil && a.opt.DB.Incomplete(bucket); stored != nil {
			if err := json.Unmarshal(stored, &a.record); err != nil {
				return err
			}
		}
		if a.Version != recordVersion {
			return fmt.Errorf("it has version %d: upgrade edged", a.Version)
		}
		for _, e := range a.Entries {
			a.used += e.Bytes
		}
		a.record.Total.Bytes = max(a.record.Total.Bytes, a.countedWithin(forever)) // edged 0.2 kept no total
		a.Elapsed++                                                                // so that this run's entries come after all of the last
		a.saved = a.Elapsed
		return nil
	})
}

// saveLocked stores the record as if lease more bytes had been spent.
func (a *Account) saveLocked(lease int64) error {
	r := a.record
	if lease > 0 {
		r.Entries = append(slices.Clip(r.Entries), entry{At: r.Elapsed + 1, Bytes: lease})
		r.Total.Bytes += lease
	}
	value, err := json.Marshal(r)
	if err == nil {
		err = a.opt.DB.Update(func(tx *db.Tx) error { tx.Put(bucket, recordKey, value); return nil })
	}
	if err != nil {
		a.leased = min(a.leased, lease) // either may be on the disk
		return fmt.Errorf("counting the allowance: %w", err)
	}
	a.leased, a.saved = lease, a.Elapsed
	return nil
}

func (a *Account) addLocked(n int64) {
	if a.entryBegan < 0 || len(a.Entries) == 0 || a.Elapsed-a.entryBegan >= entrySpan {
		a.compact()
		a.Entries, a.entryBegan = append(a.Entries, entry{}), a.Elapsed
	}
	last := &a.Entries[len(a.Entries)-1]
	last.At, last.Bytes, a.used = a.Elapsed, last.Bytes+n, a.used+n
	a.record.Total.Bytes += n
}

// replaceCountLocked replaces the count.
func (a *Account) replaceCountLocked(used int64) {
	a.Entries, a.used, a.entryBegan = []entry{{At: a.Elapsed, Bytes: used, Given: true}}, used, -1
}

// compact merges the entries whose bytes are delayed least by it. It leaves the
// latest entries alone, whose times may yet be corrected.
func (r *record) compact() {
	const latest = 8
	cost := func(i int) float64 { return float64(r.Entries[i].Bytes) * float64(r.Entries[i+1].At-r.Entries[i].At) }
	for len(r.Entries) >= maxEntries {
		best := 0
		for i := range len(r.Entries) - latest {
			if cost(i) < cost(best) {
				best = i
			}
		}
		r.Entries[best+1].Bytes += r.Entries[best].Bytes
		r.Entries = slices.Delete(r.Entries, best, best+1)
	}
}

// renewLocked stops counting the bytes that were surely spent in an earlier month.
func (a *Account) renewLocked() {
	a.turnMonthLocked()
	keep := longestMonth
	if date, ok := a.dateLocked(); ok {
		last, _ := renewals(date, a.day)
		keep = date.Sub(last)
	}
	before := a.used
	for len(a.Entries) > 0 && a.Elapsed-a.Entries[0].At > keep {
		a.used, a.Entries = a.used-a.Entries[0].Bytes, a.Entries[1:]
	}
	if a.used < before {
		a.resumeLocked()
	}
}

// recent returns the bytes of up to the last window, and the time that they took.
func (r *record) recent(window time.Duration) (bytes int64, span time.Duration) {
	for _, e := range r.Entries {
		if age := r.Elapsed - e.At; age <= window && !e.Given {
			bytes, span = bytes+e.Bytes, max(span, age)
		}
	}
	return bytes, span
}
