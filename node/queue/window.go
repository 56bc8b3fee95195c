package queue

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

const (
	// readAhead is how many jobs of a lane are read from the disk at a time. Up
	// to twice as many may wait in memory.
	readAhead = 16
	// maxFailing is how many jobs wait out their back-off in memory. The others
	// are passed over until their lane has been gone through.
	maxFailing = 128
	// maxCoded is how many of them keep their frames for the next attempt.
	maxCoded = 4
	// maxReplies is how many replies are kept for a job.
	maxReplies = 8
)

// A slot is a job in its sender's window.
type slot struct {
	candidate
	job *Job
	row *row

	repeat   bool               // the peer may hold some of it
	furthest int64              // the most bytes of frames that an attempt has reached
	held     int64              // the most bytes that the peer has said it holds
	outgoing *delivery.Outgoing // kept from a failed attempt
	awaits   string             // the ID of a member, if it is a manifest that waits for one

	replies   []*delivery.Reply
	commands  []*command
	interrupt context.CancelFunc // of the work under way
}

func (s *slot) setRow(r *row) {
	s.row, s.priority, s.large, s.rank = r, r.priority(), r.large(), r.rank()
	s.bytes, s.newestFirst, s.parked = r.bytes(), r.NewestFirst, r.lane() >= relayedLane
}

// ready reports whether the job only waits for its turn, so that the index knows all about it.
func (s *slot) ready() bool {
	return s.stage == idle && !s.parked && s.failures == 0 && s.furthest == 0 && s.outgoing == nil && len(s.replies)+len(s.commands) == 0
}

func (w *window) dropOutgoing(s *slot) {
	if s.outgoing != nil {
		w.closing.Go(s.outgoing.Close) // its coder may take a while to stop
		s.outgoing = nil
	}
}

// A cursor is how far a lane has been read.
type cursor struct {
	more   bool   // the disk may have jobs that the window lacks
	after  []byte // the key after which to look for them
	passed bool   // failing jobs have been passed over in this run
}

// A window is the part of a peer's backlog that is in memory. It belongs to the
// sender's goroutine.
type window struct {
	slots      []*slot
	candidates []*candidate // theirs, in the same order
	byID       map[string]*slot
	closing    sync.WaitGroup

	cursors  [relayedLane + 1]cursor
	rewindAt time.Time // when jobs that were passed over get another turn
	unasked  int       // small jobs of an earlier run that have been read
}

func (w *window) insert(j *Job, r *row) *slot {
	s := &slot{job: j}
	s.setRow(r)
	w.slots, w.candidates, w.byID[r.ID] = append(w.slots, s), append(w.candidates, &s.candidate), s
	return s
}

func (w *window) remove(s *slot) {
	i := slices.Index(w.slots, s)
	w.slots, w.candidates = slices.Delete(w.slots, i, i+1), slices.Delete(w.candidates, i, i+1)
	delete(w.byID, s.row.ID)
	w.dropOutgoing(s)
}

// readyIn counts a lane's ready jobs, and returns the last of them in rank.
func (w *window) readyIn(l lane) (n int, last *slot) {
	for _, s := range w.slots {
		if s.ready() && s.row.lane() == l {
			if n++; last == nil || s.rank > last.rank {
				last = s
			}
		}
	}
	return n, last
}

// trim leaves a lane's last ready job to the disk, if there are too many or if
// the disk may have one that comes before it.
func (w *window) trim(newcomer *slot) {
	l := newcomer.row.lane()
	n, last := w.readyIn(l)
	if n > 2*readAhead || w.cursors[l].more && last == newcomer {
		w.remove(last)
		w.cursors[l].more = true
	}
}

// bound keeps what failed jobs take in memory and on disk within the limits.
func (w *window) bound(failed *slot, rewindAt time.Time) {
	failing, coded := 0, 0
	for _, s := range w.slots {
		if s.stage == idle && !s.ready() && !s.hasReply {
			failing++
		}
		if s.stage == idle && s.outgoing != nil {
			coded++
		}
	}
	if coded > maxCoded {
		w.dropOutgoing(failed)
	}
	if failing > maxFailing && len(failed.replies) == 0 {
		c := &w.cursors[failed.row.lane()]
		if key := failed.row.laneKey(); bytes.Compare(key, c.after) > 0 {
			c.after = key
		}
		c.passed, w.rewindAt = true, earliest(w.rewindAt, rewindAt)
		w.remove(failed)
	}
}

// rewind starts the lanes again that have been read to their end.
func (w *window) rewind(later time.Time) {
	w.rewindAt = time.Time{}
	for l := range relayedLane {
		switch c := &w.cursors[l]; {
		case c.after == nil:
		case c.more:
			w.rewindAt = later
		default:
			c.after, c.more = nil, true
		}
	}
}

// refill reads more jobs of each lane that has none ready.
func (s *sender) refill() error {
	for l := range relayedLane + 1 {
		if !s.cursors[l].more {
			continue
		}
		if n, _ := s.readyIn(l); n == 0 {
			if err := s.view(func(tx *db.Tx) { s.readLane(tx, l) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// view lets read call open.
func (s *sender) view(read func(*db.Tx)) error {
	s.q.handles.mu.Lock()
	defer s.q.handles.mu.Unlock()
	return s.q.opt.DB.View(func(tx *db.Tx) error { read(tx); return nil })
}

func (s *sender) readLane(tx *db.Tx, l lane) {
	c, prefix, n := &s.cursors[l], lanePrefix(s.peer, l), 0
	from := prefix
	if c.after != nil {
		from = append(slices.Clone(c.after), 0)
	}
	for key, id := range tx.From(laneBucket, from) {
		if !bytes.HasPrefix(key, prefix) {
			break
		}
		if n == readAhead {
			return
		}
		if l == relayedLane {
			c.after = key // its jobs stay in it if they are relayed again
		}
		if s.byID[string(id)] != nil {
			continue
		}
		r := s.q.index.get(tx, string(id))
		if r == nil || l == relayedLane && r.Order > s.resendUpTo {
			continue
		}
		slot := s.open(r)
		slot.parked, slot.repeat = false, slot.repeat || c.passed
		n++
	}
	c.more = false
}

// open brings a row that was read within view into the window.
func (s *sender) open(r *row) *slot {
	slot := s.insert(s.q.jobLocked(s, r), r)
	// An earlier run may have begun any large file, but only the first small ones.
	if r.Order>>runShift != s.q.opt.DB.Run() {
		slot.repeat = r.Size > codec.MaxFrame || s.unasked < delivery.MaxInFlight
		s.unasked++
	}
	slot.repeat = slot.repeat || r.State.Relayed != 0 || r.Had == hadIfProved
	return slot
}

// lookUp returns the slot of the job that a row is found for, or nil.
func (s *sender) lookUp(find func(*db.Tx) *row) (found *slot, err error) {
	err = s.view(func(tx *db.Tx) {
		if r := find(tx); r != nil && r.Peer == s.peer { // else it has just been moved
			if found = s.byID[r.ID]; found == nil {
				found = s.open(r)
			}
		}
	})
	return found, err
}
