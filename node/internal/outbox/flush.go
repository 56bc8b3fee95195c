package outbox

import (
	"errors"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/storage/db"
)

// Activity is what a peer's sender has left to do.
type Activity struct {
	// Busy says that more would be sent if the node stayed on.
	Busy bool
	// AllWritten says that it only waits for receipts.
	AllWritten bool
	// Files counts those that neither the peer nor a relay has, up to MaxCounted.
	Files int
	Cause string // why they wait, if they do
}

// MaxCounted keeps Activity cheap.
const MaxCounted = 1000

// Hurry ends the back-off of a peer's files.
func (o *Outbox) Hurry(peer identity.ID) {
	o.ask(peer, func(s *sender) {
		s.failures, s.asked, s.unreachable, s.probeAt = 0, false, nil, [2]time.Time{}
		for _, slot := range s.slots {
			slot.notBefore = time.Time{}
		}
		if !s.rewindAt.IsZero() {
			s.rewindAt = time.Now()
		}
	})
}

// Activity returns how things stand with a peer's files.
func (o *Outbox) Activity(peer identity.ID) (a Activity) {
	o.ask(peer, func(s *sender) {
		s.advance()
		at, obstacle := s.conditions(time.Now())
		a.Busy = s.busy > 0 || s.auditing.Load() > 0 || s.relay.running != nil || s.hasWork(at) && !errors.Is(obstacle, errPeerSpent)
		a.AllWritten = len(s.slots) > 0 && !slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.stage != awaiting })
		if d := s.delay.Load(); d != nil {
			a.Cause = d.cause
		} else if i := slices.IndexFunc(s.slots, func(slot *slot) bool { return slot.failures > 0 }); i >= 0 {
			a.Cause = s.slots[i].job.Status().Err
		}
		_ = o.opt.DB.View(func(tx *db.Tx) error { // a damaged database reports itself
			for l := lane(0); l <= failedLane; l++ {
				for range tx.Scan(laneBucket, lanePrefix(peer, l)) {
					if l == relayedLane || a.Files == MaxCounted {
						break
					}
					a.Files++
				}
			}
			return nil
		})
	})
	return a
}

// Ping returns once each peer's sender has answered. It reads nothing.
func (o *Outbox) Ping() {
	for _, s := range o.allSenders() {
		o.ask(s.peer, func(*sender) {})
	}
}

// ask runs a function on the goroutine of a peer's sender, if there is one.
func (o *Outbox) ask(peer identity.ID, question func(*sender)) {
	done := make(chan struct{})
	if s := o.running(peer); s != nil && post(o.ctx, s.questions, func() { question(s); close(done) }) {
		<-done
	}
}
