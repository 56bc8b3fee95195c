package node

import "github.com/edged/edged/storage/db"

// Ping returns once the database, the watches and each peer's sender have
// answered. It writes nothing, and a peer that is slow or away does not delay it.
func (n *Node) Ping() {
	_ = n.db.Update(func(*db.Tx) error { return nil }) // an error is an answer too
	n.watcher.List()
	for peer := range n.queue.Totals() {
		n.queue.Activity(peer)
	}
}
