package target

import (
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/queue"
)

const (
	// lostStarts is at which start a node looks for files that the relay has lost.
	// The queue does that after an hour, which a camera that sleeps never sees.
	lostStarts = 8
	// lostLooks allows for a new file that is in the mailbox for a moment.
	lostLooks = 3
	maxLost   = 4096
)

// resendLost sends again the relayed files of which there is neither a copy in
// their peer's mailbox nor a receipt in ours.
func (r *Resolver) resendLost() {
	if !r.Member(r.self) || r.opt.DB.Run()%lostStarts != 0 || len(r.queue.Totals()) == 0 {
		return
	}
	for range lostLooks {
		suspects, holds := r.unanswered(), map[identity.ID]bool{}
		for _, peer := range suspects {
			if _, asked := holds[peer]; !asked {
				holds[peer] = r.Holds(r.ctx, peer)
			}
		}
		if len(suspects) == 0 {
			return
		}
		// A peer posts its receipt before it deletes the file.
		for id, peer := range r.unanswered() {
			if suspects[id] == peer && !holds[peer] {
				_ = r.queue.Resend(id) // else a later start does
			}
		}
	}
}

// unanswered returns the peers of relayed transfers by their IDs, once all receipts have been read.
func (r *Resolver) unanswered() map[string]identity.ID {
	for read := false; !read; {
		select {
		case <-time.After(2 * r.opt.Config.RetryMin):
		case <-r.ctx.Done():
			return nil
		}
		read = r.Collected()
		for peer := range r.queue.Totals() {
			read = read && !r.queue.Auditing(peer)
		}
	}
	relayed := map[string]identity.ID{}
	for s, err := range r.queue.All() {
		if err != nil || len(relayed) == maxLost {
			break
		}
		if s.State == queue.Relayed {
			relayed[s.ID] = s.Peer
		}
	}
	return relayed
}
