package node

import "github.com/edged/edged/crypto/identity"

// reportRoom says whether a peer's files are refused. That can happen on a disk that is far from full.
func (n *Node) reportRoom(peer identity.ID, enough bool) {
	key := "room:" + peer.Short()
	if p, err := n.peers.Get(peer); enough || err != nil {
		n.health.Clear(key)
	} else {
		n.health.Set(key, "files from "+p.Name+" are refused for lack of room",
			"remove files from the inbox, free some of the disk, or raise `inbox_quota` or `partial_quota`")
	}
}

func (n *Node) reportOutdated(peer identity.ID, outdated bool) {
	key := "outdated:" + peer.Short()
	if p, err := n.peers.Get(peer); !outdated || err != nil {
		n.health.Clear(key)
	} else {
		n.health.Set(key, p.Name+" runs edged 0.1, which is too old, so no files go either way", "upgrade it; the files stay queued until then")
	}
}
