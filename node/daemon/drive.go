package daemon

import "github.com/edged/edged/node/internal/route/drive"

// Drive returns the route by removable drives.
func (n *Node) Drive() drive.Route {
	return drive.Route{Peers: n.peers, Exchange: n.exchange, Outbox: n.outbox}
}
