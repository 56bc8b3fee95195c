package queue

import (
	"errors"
	"math"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/storage/db"
)

var errCloned = errors.New("two nodes may be using the peer's ID, so nothing is sent to it; see `edgectl status`")

// route is what a sender knows of the ways to its peer.
type route struct {
	session     *delivery.Session // the best one, or nil
	writing     *writeLimits      // of that session
	asked       bool              // a direct link has been asked for
	unreachable error             // and could not be had
	foundAnew   bool              // the cause of a delay has just shown again
	checkAt     time.Time         // when to repeat a check that failed

	// A relay may lose files. Those up to an Order are sent again at a time, if
	// it no longer holds any.
	resendAt            time.Time
	resendUpTo, dueUpTo uint64
	resends             int
}

func (s *sender) sessionEnded() <-chan struct{} {
	if s.session == nil {
		return nil
	}
	return s.session.Done()
}

// followRoute notices a new session, and a relay that has had its time.
func (s *sender) followRoute(now time.Time) {
	session := s.q.opt.Exchange.Session(s.peer)
	if session != nil && session.Ended() {
		session = nil
	}
	direct := session != nil && !session.Relayed()
	if direct && session != s.session {
		s.failures, s.lacks = 0, codec.ModelID{}
		s.resend(math.MaxUint64)
	}
	if session != s.session {
		s.writing = newWriteLimits()
	}
	if s.session = session; direct {
		s.asked, s.unreachable = false, nil
	}
	if !now.Before(s.checkAt) {
		s.checkAt = time.Time{}
	}
	if usable := s.usable(); usable != nil && usable != s.checked.Load() && !usable.Cloned() && s.checkAt.IsZero() {
		s.check(usable)
	}
	if !s.resendAt.IsZero() && !now.Before(s.resendAt) {
		s.resendAt = time.Time{}
		if !s.anyRelayed() {
			s.resends = 0
			return
		}
		s.resend(s.dueUpTo)
		s.resends++
		s.awaitRelay(math.MaxUint64)
	}
}

// usable returns the session to send over. A relay is the last resort.
func (s *sender) usable() *delivery.Session {
	if s.session != nil && s.session.Relayed() && s.unreachable == nil {
		return nil
	}
	return s.session
}

// seekRoute asks for a link if there is work for one, and returns why there is none.
func (s *sender) seekRoute(lowest Priority) error {
	if !s.hasWork(lowest) || s.session != nil && !s.session.Relayed() {
		return nil
	}
	if !s.asked {
		s.asked = true
		s.q.opt.Want(s.peer)
	}
	if s.session == nil && s.unreachable != nil && !s.q.opt.Relay.Want(s.peer) {
		return s.unreachable
	}
	return nil
}

// awaitRelay gives relayed files a long time, since the peer may be off for
// days and sending again costs the whole file.
func (s *sender) awaitRelay(upTo uint64) {
	if s.resendAt.IsZero() {
		first := 30 * s.q.opt.Config.RetryMax
		s.resendAt, s.dueUpTo = time.Now().Add(backoff.Delay(s.resends+1, first, 64*first)), upTo
	}
}

// resend lets the relayed jobs up to an Order be tried again.
func (s *sender) resend(upTo uint64) {
	s.cursors[relayedLane], s.resendUpTo = cursor{more: s.totals().Files > 0}, upTo
}

func (s *sender) anyRelayed() (found bool) {
	err := s.q.opt.DB.View(func(tx *db.Tx) error {
		found = holdsAny(tx, laneBucket, lanePrefix(s.peer, relayedLane))
		return nil
	})
	return found || err != nil
}
