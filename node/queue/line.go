package queue

import (
	"container/list"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
)

// The lists in which a job can wait for its turn.
const (
	answered = iota // its answer has come late, and needs no link
	due             // its back-off is over
	fresh           // it has not failed yet
)

// A line is the jobs for one peer. Queue.mu guards it.
type line struct {
	peer    identity.ID
	spooled int64           // bytes, against the quota
	latest  map[string]*Job // by name

	lists    [fresh + 1][2]list.List // each for small files and for large ones
	running  [2]int                  // attempts at small files and at large ones
	auditing int                     // late answers being audited

	asked       bool // a direct link has been asked for
	unreachable bool // and could not be had

	// strikes counts the attempts that failed since one passed. Past maxStrikes
	// the fault is the peer's, and only a probe now and then tries again.
	strikes int
	probe   *time.Timer

	lacks      codec.ModelID // a model that the peer did not have
	lacksSince time.Time

	epoch     uint64                       // of new transfer IDs
	issued    uint64                       // transfer IDs in this run
	transfers map[delivery.TransferID]*Job // the unsettled; nil until the job is made
	counters  map[uint64][]uint64          // theirs, sorted, by epoch
}

// line needs q.mu.
func (q *Queue) line(peer identity.ID) *line {
	l := q.lines[peer]
	if l == nil {
		l = &line{
			peer:      peer,
			epoch:     q.opt.DB.Epoch(),
			latest:    map[string]*Job{},
			transfers: map[delivery.TransferID]*Job{},
			counters:  map[uint64][]uint64{},
		}
		q.lines[peer] = l
	}
	return l
}

func sizeClass(j *Job) int {
	if j.status.Size >= delivery.LargeFile {
		return 1
	}
	return 0
}

// push puts a job at the end of one of the lists.
func (l *line) push(j *Job, which int) {
	j.unschedule()
	j.list = &l.lists[which][sizeClass(j)]
	j.element = j.list.PushBack(j)
}

// listed reports whether any job waits in one of the lists.
func (l *line) listed(which int) bool { return l.lists[which][0].Len()+l.lists[which][1].Len() > 0 }

func (l *line) stopProbing() {
	if l.probe != nil {
		l.probe.Stop()
		l.probe = nil
	}
}

// newTransfer returns an ID that no run of this node has used with the peer,
// at no cost in writes, and holds it. It needs q.mu.
func (q *Queue) newTransfer(l *line) delivery.TransferID {
	l.issued++
	t := delivery.TransferID{Epoch: l.epoch, Counter: q.opt.DB.Run()<<40 + l.issued}
	l.hold(t, nil)
	return t
}

// leaveEpoch stops using the epoch of an ID that the peer had seen before. The
// data folder was put back from a copy, so the next counters would be no better.
func (l *line) leaveEpoch(used delivery.TransferID) {
	if l.epoch == used.Epoch {
		l.epoch = rand.Uint64()
	}
}

// hold keeps the floor from passing t.
func (l *line) hold(t delivery.TransferID, j *Job) {
	l.transfers[t] = j
	if i, found := slices.BinarySearch(l.counters[t.Epoch], t.Counter); !found {
		l.counters[t.Epoch] = slices.Insert(l.counters[t.Epoch], i, t.Counter)
	}
}

// settle lets the floor pass t, after which the peer forgets its receipt. So
// it must already be certain that no restart will bring t back.
func (l *line) settle(t delivery.TransferID) {
	delete(l.transfers, t)
	if i, found := slices.BinarySearch(l.counters[t.Epoch], t.Counter); found {
		l.counters[t.Epoch] = slices.Delete(l.counters[t.Epoch], i, i+1)
	}
	if len(l.counters[t.Epoch]) == 0 {
		delete(l.counters, t.Epoch)
	}
}

// floor returns the lowest unsettled counter in the epoch of t, which is held.
func (l *line) floor(t delivery.TransferID) uint64 { return l.counters[t.Epoch][0] }
