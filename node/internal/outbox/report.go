package outbox

import (
	"errors"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

// A delay is why a peer's jobs wait. It is replaced whenever it is found anew.
type delay struct{ cause string }

// delayOf returns nil unless a peer's jobs wait.
func (o *Outbox) delayOf(peer identity.ID) *delay {
	if s := o.running(peer); s != nil {
		return s.delay.Load()
	}
	return nil
}

// showDelay publishes why the jobs wait, if they do.
func (s *sender) showDelay(cause error) {
	old, anew := s.delay.Load(), s.foundAnew
	s.foundAnew = false
	switch {
	case cause == nil:
		s.delay.Store(nil)
		return
	case old == nil || old.cause != cause.Error():
		s.lastDelayed = ""
	case !anew && !errors.Is(cause, errCloned) && !errors.Is(cause, allowance.ErrSpent) && !errors.Is(cause, errPeerSpent):
		return
	}
	s.delay.Store(&delay{cause.Error()})
	s.outbox.feed.publishDelay(s.peer, s.lastDelayed)
	s.lastDelayed = s.lastAdded
	for _, slot := range s.slots {
		if slot.stage == idle && slot.fresh {
			s.outbox.feed.publish(slot.job)
		}
	}
}

// reportHealth says whether files for the peer need a person.
func (s *sender) reportHealth() {
	name := s.name()
	_ = s.outbox.opt.DB.View(func(tx *db.Tx) error { // a damaged database reports itself
		switch peer := s.peer.Short(); {
		case tx.HasPrefix(laneBucket, lanePrefix(s.peer, lostLane)):
			s.outbox.opt.Health.Set(health.FilesLost, peer, name)
		case tx.HasPrefix(laneBucket, lanePrefix(s.peer, failedLane)):
			s.outbox.opt.Health.Set(health.FilesFailed, peer, name)
		default:
			s.outbox.opt.Health.Clear(health.Queue, peer)
		}
		return nil
	})
}
