package outbox

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// runShift leaves each run of the daemon its own range of counters.
const runShift = 40

// maxUnreported bounds transferIDs.unreported. The peer's floor catches up with the rest.
const maxUnreported = 4 * delivery.MaxInFlight

// transferIDs issues the IDs for one peer, and knows which are settled. One is
// unsettled while it is in transferBucket or held. The peer forgets the receipt
// of a settled one, so it must be certain that no restart will bring that back.
type transferIDs struct {
	db   *db.DB
	peer identity.ID

	mu         sync.Mutex
	next       delivery.TransferID
	held       map[delivery.TransferID]bool
	unreported []delivery.TransferID // settled, as the peer may not know; sorted
}

// epochBucket holds, under the database's epoch, the one that has taken its place.
var epochBucket = db.Plain("transfer epoch")

func readEpoch(d *db.DB) (epoch uint64, err error) {
	err = d.View(func(tx *db.Tx) error { epoch = tx.Number(epochBucket, numberKey(d.Epoch())); return nil })
	return cmp.Or(epoch, d.Epoch()), err
}

func newTransferIDs(d *db.DB, peer identity.ID, epoch uint64) *transferIDs {
	next := delivery.TransferID{Epoch: epoch, Counter: d.Run()<<runShift + 1}
	// A run that was cut short before its first commit had this run's number, and may have spooled files.
	first, end := transferKey(peer, next), transferKey(peer, delivery.TransferID{Epoch: epoch, Counter: (d.Run() + 1) << runShift})
	_ = d.View(func(tx *db.Tx) error { // after an error nothing is sent
		for key := range tx.Below(transferBucket, end) {
			if bytes.Compare(key, first) >= 0 {
				next.Counter = binary.BigEndian.Uint64(key[len(key)-8:]) + 1
			}
			break
		}
		return nil
	})
	return &transferIDs{db: d, peer: peer, held: map[delivery.TransferID]bool{}, next: next}
}

// issue holds an ID that no run of this node has used with the peer, at no cost in writes.
func (t *transferIDs) issue() delivery.TransferID {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := t.next
	t.next.Counter++
	t.held[id] = true
	return id
}

// leaveEpoch stops using the epoch of an ID that the peer had seen before. The
// data folder was put back from a copy, so the next counters would be no better.
func (t *transferIDs) leaveEpoch(used delivery.TransferID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next.Epoch == used.Epoch {
		t.next.Epoch = rand.Uint64()
	}
}

// upcoming returns the ID that will be issued next.
func (t *transferIDs) upcoming() delivery.TransferID {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.next
}

func (t *transferIDs) hold(id delivery.TransferID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[id] = true
}

// release leaves it to the index whether an ID is settled.
func (t *transferIDs) release(id delivery.TransferID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.held, id)
}

// settled releases an ID for which the peer may be keeping a receipt.
func (t *transferIDs) settled(id delivery.TransferID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.held, id)
	i, _ := slices.BinarySearchFunc(t.unreported, id, func(a, b delivery.TransferID) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Counter, b.Counter))
	})
	t.unreported = slices.Insert(t.unreported, i, id)
	t.unreported = t.unreported[:min(len(t.unreported), maxUnreported)]
}

// reported says that the peer has acted on an attempt's floor and ranges.
func (t *transferIDs) reported(epoch uint64, a *delivery.Attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unreported = slices.DeleteFunc(t.unreported, func(id delivery.TransferID) bool {
		return id.Epoch != epoch || id.Counter < a.Floor ||
			slices.ContainsFunc(a.Settled, func(r inbox.Range) bool { return r.From <= id.Counter && id.Counter < r.To })
	})
}

// lowestUnreported returns id, or a lower one that the next run should report.
func (t *transferIDs) lowestUnreported(id delivery.TransferID) delivery.TransferID {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.unreported {
		if other.Epoch == id.Epoch && other.Counter < id.Counter {
			return other
		}
	}
	return id
}

// describe fills in what an attempt at id tells the peer of its epoch. With the
// ranges, a stuck file does not make the peer keep every later receipt.
func (t *transferIDs) describe(id delivery.TransferID, a *delivery.Attempt) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.db.View(func(tx *db.Tx) error {
		a.Floor = min(id.Counter, t.unsettledFromLocked(tx, id.Epoch, 0)) // it may have been cancelled just now
		end := a.Floor
		for _, s := range t.unreported {
			if s.Epoch != id.Epoch || s.Counter < end || len(a.Settled) == delivery.MaxSettled {
				continue
			}
			if end = t.unsettledFromLocked(tx, s.Epoch, s.Counter); s.Counter < end && end != math.MaxUint64 {
				a.Settled = append(a.Settled, inbox.Range{From: s.Counter, To: end})
			}
		}
		return nil
	})
}

// unsettledFromLocked returns the lowest counter from one on that is unsettled, or yet to be issued.
func (t *transferIDs) unsettledFromLocked(tx *db.Tx, epoch, from uint64) uint64 {
	lowest := uint64(math.MaxUint64)
	consider := func(id delivery.TransferID) {
		if id.Epoch == epoch && id.Counter >= from {
			lowest = min(lowest, id.Counter)
		}
	}
	consider(t.next)
	for id := range t.held {
		consider(id)
	}
	start := transferKey(t.peer, delivery.TransferID{Epoch: epoch, Counter: from})
	for key := range tx.From(transferBucket, start) {
		if counter, ok := bytes.CutPrefix(key, start[:len(start)-8]); ok {
			lowest = min(lowest, binary.BigEndian.Uint64(counter))
		}
		break
	}
	return lowest
}
