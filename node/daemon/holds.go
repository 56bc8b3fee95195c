package daemon

import "time"

// startHolds allows deletions, now that every holder has read what it has stored.
func (n *Node) startHolds() (released <-chan struct{}) {
	released = n.holds.Released()
	n.holds.Start(n.consumers, n.watcher)
	n.inbox.Tidy()
	return released
}

// deleteReleased does the deletions in the inbox that a hold has put off.
func (n *Node) deleteReleased(released <-chan struct{}) {
	for {
		select {
		case <-released:
		case <-n.parts.ctx.Done():
			return
		}
		released = n.holds.Released()
		start := time.Now()
		if err := n.consumers.DeleteHandled(); err != nil {
			n.opt.Log.Warn("cannot delete the files that consumers have handled", "err", err)
		}
		n.inbox.TidyNow()
		// A round may read the whole inbox, and so gets a small share of the time.
		select {
		case <-time.After(time.Second + 20*time.Since(start)):
		case <-n.parts.ctx.Done():
			return
		}
	}
}
