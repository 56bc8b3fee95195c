package outbox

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
	job   *Job
	entry entry // as of the last news

	repeat   bool               // the peer may hold some of it
	furthest int64              // the most bytes of frames that an attempt has reached
	held     int64              // the most bytes that the peer has said it holds
	outgoing *delivery.Outgoing // kept from a failed attempt

	replies   []*delivery.Reply
	interrupt context.CancelFunc // of the work under way

	refused bool // the peer has refused it for the time being
}

// ready reports whether the job only waits for its turn, so that the index knows all about it.
func (s *slot) ready() bool {
	return s.stage == idle && !s.parked && s.follows == "" && s.failures == 0 && s.furthest == 0 && s.outgoing == nil && !s.hasReply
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
	unasked  int       // jobs of an earlier run that have been read
}

// wants reports whether an entry belongs in the window even without a reply to audit.
func (s *sender) wants(e entry) bool {
	return e.Peer == s.peer && (e.Phase == queued || e.Phase == relayed && s.answers())
}

// open brings a job into the window.
func (s *sender) open(j *Job) *slot {
	slot := &slot{job: j}
	s.slots, s.candidates, s.byID[j.id] = append(s.slots, slot), append(s.candidates, &slot.candidate), slot
	s.refresh(slot)
	e := slot.entry
	// An earlier run may have begun any large file, but only the first small ones.
	if e.Transfer.Counter>>runShift != s.outbox.opt.DB.Run() {
		slot.repeat = e.Size > codec.MaxFrame || s.unasked < delivery.MaxInFlight
		s.unasked++
	}
	slot.repeat = slot.repeat || e.Phase == relayed || e.lane() < relayedLane && s.cursors[e.lane()].passed
	return slot
}

// refresh reads an idle job's entry again.
func (s *sender) refresh(slot *slot) {
	e := slot.job.entry()
	if e.Peer != slot.entry.Peer || e.Transfer != slot.entry.Transfer {
		s.dropOutgoing(slot) // the challenge has changed
		slot.furthest, slot.held = 0, 0
	}
	slot.entry, slot.priority, slot.large, slot.bytes, slot.rank = e, e.turn(), e.large(), e.bytes(), e.rank()
	slot.newestFirst, slot.relayed, slot.parked = e.NewestFirst, e.Phase == relayed, !s.wants(e)
}

// place keeps an idle job in the window, or leaves it to the disk.
func (s *sender) place(slot *slot) {
	s.refresh(slot)
	if e := slot.entry; e.Peer != s.peer || !e.hasTransfer() {
		s.auditing.Add(-int64(len(slot.replies)))
		slot.replies, slot.hasReply = nil, false
	}
	switch {
	case slot.hasReply:
	case slot.parked:
		s.remove(slot)
	case slot.ready():
		s.trim(slot)
	default:
		s.bound(slot, time.Now().Add(s.outbox.opt.Config.RetryMax))
	}
}

func (w *window) remove(s *slot) {
	i := slices.Index(w.slots, s)
	w.slots, w.candidates = slices.Delete(w.slots, i, i+1), slices.Delete(w.candidates, i, i+1)
	delete(w.byID, s.job.id)
	w.dropOutgoing(s)
}

func (w *window) dropOutgoing(s *slot) {
	if s.outgoing != nil {
		w.closing.Go(s.outgoing.Close) // its coder may take a while to stop
		s.outgoing = nil
	}
}

// readyIn counts a lane's ready jobs, and returns the last of them in rank.
func (w *window) readyIn(l lane) (n int, last *slot) {
	for _, s := range w.slots {
		if s.ready() && s.entry.lane() == l {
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
	l := newcomer.entry.lane()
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
	if failing > maxFailing {
		c := &w.cursors[failed.entry.lane()]
		if key := failed.entry.laneKey(); bytes.Compare(key, c.after) > 0 {
			c.after = key
		}
		c.passed, w.rewindAt = true, earliest(w.rewindAt, rewindAt)
		w.remove(failed)
	}
}

// rewind starts the lanes again that have been read to their end.
func (w *window) rewind(later time.Time) {
	w.rewindAt = time.Time{}
	for l := range w.cursors {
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
		if !s.cursors[l].more || l == relayedLane && !s.answers() {
			continue
		}
		if n, _ := s.readyIn(l); n > 0 {
			continue
		}
		jobs, err := s.outbox.readJobs(func(tx *db.Tx) []entry { return s.readAhead(tx, l) })
		if err != nil {
			s.cursors[l].more = true
			return err
		}
		for _, j := range jobs {
			if s.wants(j.entry()) { // else the news of its change is on its way
				s.open(j)
			}
		}
	}
	return nil
}

// readAhead returns the next entries of a lane that the window lacks.
func (s *sender) readAhead(tx *db.Tx, l lane) (entries []entry) {
	c, prefix := &s.cursors[l], lanePrefix(s.peer, l)
	from := prefix
	if c.after != nil {
		from = slices.Concat(c.after, []byte{0})
	}
	for key, id := range tx.From(laneBucket, from) {
		if !bytes.HasPrefix(key, prefix) {
			break
		}
		if len(entries) == readAhead {
			return entries
		}
		if s.byID[string(id)] != nil {
			continue
		}
		if e := s.outbox.index.get(tx, string(id)); e != nil {
			entries = append(entries, *e)
		}
	}
	c.more = false
	return entries
}
