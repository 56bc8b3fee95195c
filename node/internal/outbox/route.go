package outbox

import (
	"errors"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/allowance"
)

var (
	errCloned    = errors.New("two nodes may be using the peer's ID, so nothing is sent to it; see `edgectl status`")
	errPeerSpent = errors.New("the peer's allowance is spent")
)

// route is what a sender knows of the ways to its peer.
type route struct {
	session     *delivery.Session // the best one, or nil
	writing     *writeLimits      // of that session
	asked       bool              // a direct link has been asked for
	unreachable error             // and could not be had
	foundAnew   bool              // the cause of a delay has just shown again

	compared  *delivery.Session // the last whose count of files was compared with the history
	compareAt time.Time         // when to repeat a comparison that failed
}

// answers reports whether there is a link on which the peer answers at once.
func (r *route) answers() bool { return r.session != nil && r.session.AnswersAtOnce() }

// usable reports whether there is a session to send over. A relay is the last resort.
func (r *route) usable() bool { return r.answers() || r.session != nil && r.unreachable != nil }

func (r *route) sessionEnded() <-chan struct{} {
	if r.session == nil {
		return nil
	}
	return r.session.Done()
}

// followRoute notices a new session.
func (s *sender) followRoute(now time.Time) {
	session := s.outbox.opt.Exchange.Session(s.peer)
	if session != nil && session.Ended() {
		session = nil
	}
	if session != s.session {
		s.session, s.writing = session, newWriteLimits()
		s.wakeAllManifests()
		if session != nil {
			s.outbox.withdrawAgain(s.peer, nil)
		}
		if s.answers() {
			s.failures, s.lacks = 0, codec.ModelID{}
			s.cursors[relayedLane] = cursor{more: s.totals().Files > 0}
		}
	}
	if s.answers() {
		s.asked, s.unreachable = false, nil
	}
	if !now.Before(s.compareAt) {
		s.compareAt = time.Time{}
	}
	if session != nil && session != s.compared && !session.Cloned() && s.compareAt.IsZero() {
		s.compareCount(session)
	}
}

// conditions returns what next needs to know, and what keeps all files back, if anything does.
func (s *sender) conditions(now time.Time) (at conditions, obstacle error) {
	account := s.outbox.opt.Allowance
	s.allowanceChanged = account.Changed()
	stage, room := account.Room()
	at = conditions{
		now: now, answers: s.answers(), lowest: [...]Priority{Low, Urgent, Urgent + 1}[stage], room: room,
		throttled: s.failures > maxFailures, probeAt: s.probeAt,
	}
	obstacle = s.outbox.maySend(s.peer)
	switch at.forbidden = obstacle != nil; {
	case at.forbidden:
	case s.usable() && s.session.Cloned():
		obstacle = errCloned
	case s.usable() && s.session.Spent():
		obstacle = errPeerSpent
	case stage != allowance.AllFiles && !wantsRoute(s.candidates, at):
		obstacle = allowance.ErrSpent
	}
	at.route = obstacle == nil && s.usable() && (s.answers() || s.relay.running == nil)
	return at, obstacle
}

// hasWork reports whether anything would be done over a link to the peer.
func (s *sender) hasWork(at conditions) bool {
	return wantsRoute(s.candidates, at) || s.relay.due && !at.forbidden && at.lowest == Low
}

// seekRoute asks for a link if there is work for one, and returns why there is none.
func (s *sender) seekRoute(at conditions) error {
	if s.answers() || !s.hasWork(at) {
		return nil
	}
	if !s.asked {
		s.asked = true
		s.outbox.opt.Want(s.peer)
	}
	if s.session == nil && s.unreachable != nil && !s.outbox.opt.Relay.Want(s.peer) {
		return s.unreachable
	}
	return nil
}
