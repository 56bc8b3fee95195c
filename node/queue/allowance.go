package queue

import (
	"errors"
	"slices"

	"github.com/edged/edged/node/allowance"
)

var errPeerSpent = errors.New("the peer's allowance is spent")

// followAllowance fills in what may be sent, and returns allowance.ErrSpent if
// that is all that holds the jobs up.
func (s *sender) followAllowance(at *conditions) error {
	account := s.q.opt.Allowance
	s.allowanceChanged = account.Changed()
	stage, room := account.Room()
	at.lowest, at.room = [...]Priority{Low, Urgent, Urgent + 1}[stage], room
	if stage == allowance.AllFiles || s.hasWork(at.lowest) {
		return nil
	}
	return allowance.ErrSpent
}

// hasWork reports whether a job of at least some priority wants a link.
func (s *sender) hasWork(lowest Priority) bool {
	return slices.ContainsFunc(s.candidates, func(c *candidate) bool { return !c.parked && c.priority >= lowest })
}
