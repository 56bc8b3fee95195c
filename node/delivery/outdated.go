package delivery

import (
	"errors"
	"time"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// edged 0.1 is refused both ways, so that its files stay queued until it is upgraded.
// It names no version, and is known by what it lacks.

var (
	errOutdatedPeer   = errors.New("the peer runs edged 0.1, which is too old: upgrade it")
	errOutdatedSender = refuse(peerv1.Reason_REASON_UNSPECIFIED, "this node runs edged 0.1, which is too old for its peer: upgrade it")
)

// Outdated reports whether the peer runs edged 0.1. Without a hello only an attempt can
// show that it has been upgraded, and that costs a file. So the last sign counts for a long time.
func (s *Session) Outdated() bool {
	if s.AnswersAtOnce() {
		return s.traits.Introduction == nil
	}
	s.x.mu.Lock()
	defer s.x.mu.Unlock()
	seen, ok := s.x.outdated[s.peer]
	return ok && s.traits.KeepsOrder && time.Since(seen) < 30*s.x.opt.Config.RetryMax
}

// fromOutdated reports whether the attempt has nothing that a later version adds. A file that
// 0.1 queued may look so once more after the upgrade, but the refusal then tells its sender our abilities.
func (in *incoming) fromOutdated() bool {
	return in.s.traits.KeepsOrder && !in.shared && in.Header.GetFingerprint() == nil && in.Header.GetOffer() == nil
}

func (x *Exchange) noteOutdated(peer identity.ID, outdated bool) {
	x.mu.Lock()
	if delete(x.outdated, peer); outdated {
		x.outdated[peer] = time.Now()
	}
	x.mu.Unlock()
	x.opt.On.Outdated(peer, outdated)
}
