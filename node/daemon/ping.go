package daemon

import "github.com/edged/edged/storage/db"

// Ping returns once the database, the watches and each peer's sender have
// answered. It reads and writes nothing, and a peer that is slow or away does not delay it.
func (n *Node) Ping() {
	_ = n.db.Update(func(*db.Tx) error { return nil }) // an error is an answer too
	n.watcher.Ping()
	n.outbox.Ping()
}
