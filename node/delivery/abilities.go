package delivery

import (
	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

// abilities returns those that a peer may count on. Those that every version now has are listed for the peers that still ask.
func (x *Exchange) abilities(peer identity.ID) uint64 {
	all := peerv1.Ability_ABILITY_STREAM_V2 | peerv1.Ability_ABILITY_RESUME_BY_BYTES | peerv1.Ability_ABILITY_SHARED_CONTEXT
	all |= peerv1.Ability_ABILITY_TAGS | peerv1.Ability_ABILITY_FLUSH | peerv1.Ability_ABILITY_PREVIEWS | peerv1.Ability_ABILITY_RESUME_UNASKED
	all |= peerv1.Ability_ABILITY_STREAM_V3
	if x.keepsReferences(peer) {
		all |= peerv1.Ability_ABILITY_REFERENCES
	}
	return uint64(all)
}

// Introduce returns what a peer is told at the start of a connection.
func (x *Exchange) Introduce(peer identity.ID) *peerv1.Introduction {
	intro := &peerv1.Introduction{Abilities: x.abilities(peer), Lineage: x.lineage(peer)}
	if m, err := x.opt.Inbox.Mark(peer); err == nil {
		intro.Received = markProto(m)
	}
	return intro
}

func (x *Exchange) learnAbilities(peer identity.ID, theirs uint64) {
	x.noteOutdated(peer, theirs == 0)
	if err := x.opt.Peers.LearnAbilities(peer, theirs); err != nil {
		x.opt.Log.Warn("cannot store what a peer can take", "peer", peer.Short(), "err", err)
	}
}

func mark(m *peerv1.Mark) inbox.Mark { return inbox.Mark{Run: m.GetRun(), Count: m.GetCount()} }

func markProto(m inbox.Mark) *peerv1.Mark { return &peerv1.Mark{Run: m.Run, Count: m.Count} }

// lineage returns nil if it cannot be read.
func (x *Exchange) lineage(peer identity.ID) *peerv1.Lineage {
	l, err := x.opt.Inbox.Lineage(peer)
	if err != nil {
		return nil
	}
	return &peerv1.Lineage{LastRun: l.Last.Run, LastCount: l.Last.Count, PreviousRun: l.Previous.Run, PreviousCount: l.Previous.Count}
}

func lineage(l *peerv1.Lineage) inbox.Lineage {
	return inbox.Lineage{
		Last:     inbox.Mark{Run: l.GetLastRun(), Count: l.GetLastCount()},
		Previous: inbox.Mark{Run: l.GetPreviousRun(), Count: l.GetPreviousCount()},
	}
}
