package outbox

import (
	"errors"
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/health"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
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

// noteOutcome keeps the warnings about a peer that takes no files in line with an attempt that has ended.
func (s *sender) noteOutcome(t *task) {
	tracker, peer := s.outbox.opt.Health, s.peer.Short()
	refusal, _ := errors.AsType[*delivery.RefusalError](t.err)
	switch {
	case refusal != nil && (refusal.Reason == peerv1.Reason_REASON_FULL || refusal.Reason == peerv1.Reason_REASON_UNSPECIFIED):
		t.slot.refused = true // the other reasons change or end the transfer
		tracker.Set(health.PeerRefuses, peer, s.name(), refusal.Quoted())
	case t.signed:
		t.slot.refused = false
		if tracker.Clear(health.Stuck, peer); !slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.refused }) {
			tracker.Clear(health.Refusal, peer)
		}
	}
}

// noteObstacle does the same for what keeps attempts from being made.
func (s *sender) noteObstacle(obstacle error) {
	tracker, peer, left := s.outbox.opt.Health, s.peer.Short(), s.totals()
	if left.entries == 0 {
		tracker.Clear(health.Stuck, peer)
	}
	if left.Files == 0 {
		tracker.Clear(health.Refusal, peer)
	} else if errors.Is(obstacle, errPeerSpent) {
		tracker.Set(health.PeerRefuses, peer, s.name(), "its allowance is spent")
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
