package daemon

import (
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/health"
)

// reportRoom says whether a peer's files are refused. That can happen on a disk that is far from full.
func (n *Node) reportRoom(peer identity.ID, enough bool) {
	if p, err := n.peers.Get(peer); enough || err != nil {
		n.health.Clear(health.Room, peer.Short())
	} else {
		n.health.Set(health.NoRoom, peer.Short(), p.Name)
	}
}

func (n *Node) reportOutdated(peer identity.ID, outdated bool) {
	if p, err := n.peers.Get(peer); !outdated || err != nil {
		n.health.Clear(health.Outdated, peer.Short())
	} else {
		n.health.Set(health.PeerOutdated, peer.Short(), p.Name)
	}
}
