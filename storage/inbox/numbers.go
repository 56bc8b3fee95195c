package inbox

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/storage/db"
)

// Programs follow the inbox from the last number that they saw. A folder that
// has gone back to an earlier state cannot know which numbers it gave out since,
// and may have no clock, so it jumps ahead by a random amount.
const (
	minJump    = 1e9
	jumpSpread = 1e10
)

var (
	counters  = db.Vital("inbox.counters")
	lastKey   = []byte("last")   // the last sequence number
	branchKey = []byte("branch") // of the database, at the last jump
	jumpKey   = []byte("jump")   // and then seqKey of its end → its start
)

// A jump passed over the numbers after from, up to to.
type jump struct{ from, to uint64 }

func (in *Inbox) loadNumbers() error {
	return in.db.Update(func(tx *db.Tx) error {
		in.lastSeq = tx.Number(counters, lastKey)
		for key := range tx.Backward(arrivals) { // a repair may have lost the counter
			in.lastSeq = max(in.lastSeq, binary.BigEndian.Uint64(key))
			break
		}
		if tx.Number(counters, branchKey) != in.db.Branch() {
			from := in.lastSeq
			in.lastSeq += minJump + rand.Uint64N(jumpSpread)
			tx.PutNumber(counters, slices.Concat(jumpKey, seqKey(in.lastSeq)), from)
			tx.PutNumber(counters, lastKey, in.lastSeq)
			tx.PutNumber(counters, branchKey, in.db.Branch())
		}
		for key := range tx.Scan(counters, jumpKey) {
			in.jumps = append(in.jumps, jump{tx.Number(counters, key), binary.BigEndian.Uint64(key[len(jumpKey):])})
		}
		return nil
	})
}

// resume returns the number to list from for a reader that has seen since. A
// number that this folder never gave out is from a state that it has lost. Unless
// it is from before any jump, its place is unknown, and the reader is given everything.
func (in *Inbox) resume(since uint64) uint64 {
	for _, j := range in.jumps {
		if since > max(j.from, minJump) && since < j.to {
			return 0
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if since > in.lastSeq {
		return 0
	}
	return since
}
