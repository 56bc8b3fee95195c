package inbox

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/storage/db"
)

// Programs follow the inbox from the last number that they saw. A folder that was
// put back from a disk image cannot tell, and would give those numbers again. So
// each run skips a random stretch before its first number. A number from a lost
// state then lies in a stretch that was skipped, or past the last number.
const (
	minSkip    = 1e9
	skipSpread = 1e10
	maxSkips   = 1024 // that are stored apart
)

var (
	counters = db.Vital("inbox.counters")
	lastKey  = []byte("last") // the last sequence number
	skipKey  = []byte("jump") // and then seqKey of its end → its start
)

// A skip passed over the numbers after from, up to to.
type skip struct{ from, to uint64 }

func (s skip) key() []byte { return slices.Concat(skipKey, seqKey(s.to)) }

func storedSkips(tx *db.Tx) (skips []skip) {
	for key := range tx.Scan(counters, skipKey) {
		skips = append(skips, skip{tx.Number(counters, key), binary.BigEndian.Uint64(key[len(skipKey):])})
	}
	return skips
}

func (in *Inbox) loadNumbers() error {
	return in.db.View(func(tx *db.Tx) error {
		in.lastSeq = tx.Number(counters, lastKey)
		for key := range tx.Backward(arrivals) { // a repair may have lost the counter
			in.lastSeq = max(in.lastSeq, binary.BigEndian.Uint64(key))
			break
		}
		in.skips, in.mustSkip = storedSkips(tx), in.db.Run() > 1
		return nil
	})
}

// nextSeqLocked returns a new number. The commit that stores it must call saveSkip.
func (in *Inbox) nextSeqLocked() uint64 {
	if in.mustSkip {
		s := skip{in.lastSeq, in.lastSeq + minSkip + rand.Uint64N(skipSpread)}
		in.skips, in.ownSkip, in.lastSeq, in.mustSkip = append(in.skips, s), s, s.to, false
	}
	in.lastSeq++
	return in.lastSeq
}

// saveSkip stores this run's skip, unless it is stored. A run that receives nothing thus writes nothing.
func (in *Inbox) saveSkip(tx *db.Tx) {
	in.mu.Lock()
	s := in.ownSkip
	in.mu.Unlock()
	if s == (skip{}) || tx.Get(counters, s.key()) != nil {
		return
	}
	if skips := storedSkips(tx); len(skips) >= maxSkips { // the two oldest become one
		tx.Delete(counters, skips[0].key())
		tx.PutNumber(counters, skips[1].key(), skips[0].from)
	}
	tx.PutNumber(counters, s.key(), s.from)
	if due := tx.Number(totals, nextSweepKey); due != 0 { // skipped numbers bring no sweep nearer
		tx.PutNumber(totals, nextSweepKey, due+s.to-s.from)
	}
}

// Resume returns the number to list from for a reader that has seen since. That
// is since, unless this folder never gave it out: then its place is unknown, and
// the reader is given everything.
func (in *Inbox) Resume(since uint64) uint64 {
	in.mu.Lock()
	// A number below minSkip is from the first run, and so before all that follow a skip.
	unknown := since > in.lastSeq || slices.ContainsFunc(in.skips, func(s skip) bool { return since > max(s.from, minSkip) && since < s.to })
	in.mu.Unlock()
	if !unknown {
		return since
	}
	for _, err := range in.indexed(since-1, since) { // it may lie between skips that have become one
		if err == nil {
			return since
		}
	}
	return 0
}
