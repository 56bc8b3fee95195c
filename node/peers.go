package node

import (
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
)

// Pair trusts the node that has an ID, and calls it by a name. That node must
// pair with this one too. The address is its HOST:PORT, or "" if it dials this
// node instead.
//
// The data folder keeps the pairing. A program may still call Pair at each
// start: for the same name and ID it only sets the address, and undoes no eviction.
func (n *Node) Pair(name, id, address string) error {
	parsed, err := identity.ParseID(id)
	if err != nil {
		return err
	}
	return n.whileOpen(func() error {
		store := n.daemon.Peers()
		err := store.Add(peers.Peer{Name: name, ID: parsed, Address: address})
		if known, _ := store.Get(parsed); err != nil && known.ID == parsed && known.Name == name {
			return store.Update(parsed, func(p *peers.Peer) { p.Address = address })
		}
		return err
	})
}

// Unpair ends the pairing with a peer, which is given by its name or ID. If
// files are queued for the peer, Unpair fails, unless force lets it drop them.
// The files that came from the peer stay in the inbox.
func (n *Node) Unpair(peer string, force bool) error {
	return n.whileOpen(func() error {
		p, err := n.daemon.Peers().Find(peer)
		if err != nil {
			return n.explainUnknown(peer, err)
		}
		if err = n.daemon.RemovePeer(p.ID, force); errors.Is(err, daemon.ErrQueued) {
			return fmt.Errorf("%w: wait for them, or call Unpair with force to drop them", daemon.ErrQueued)
		}
		return err
	})
}

// explainUnknown advises Pair in place of edgectl. In a fleet it is the roster that pairs, and the error may give its reason.
func (n *Node) explainUnknown(peer string, err error) error {
	if errors.Is(err, ErrUnknownPeer) && !n.daemon.Fleet().Member(n.daemon.ID()) {
		return fmt.Errorf("%w %q: call Pair first, or see Status for the names", ErrUnknownPeer, peer)
	}
	return err
}
