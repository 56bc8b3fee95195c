package target

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
)

// A node that sleeps has no clock to go by. So many starts count as failover_after.
const failoverStarts = 3

// hasWaited reports whether a peer has taken none of its files for so long, or for so many starts.
func (r *Resolver) hasWaited(peer identity.ID, wait time.Duration, starts uint64) bool {
	m, waiting := r.state.Marks[peer]
	return waiting && (r.opt.DB.Run() >= m.Run+starts || time.Since(r.since[peer]) > wait)
}

func (r *Resolver) mark(peer identity.ID) {
	r.state.Marks[peer], r.since[peer] = mark{r.opt.Peers.Stats(peer).Files, r.opt.DB.Run()}, time.Now()
}

func (r *Resolver) updateMarks() {
	totals := r.outbox.Totals()
	maps.DeleteFunc(r.state.Marks, func(peer identity.ID, _ mark) bool { return totals[peer].Files == 0 })
	for peer := range totals {
		if m, known := r.state.Marks[peer]; !known || m.Files != r.opt.Peers.Stats(peer).Files {
			r.mark(peer)
		} else if r.since[peer].IsZero() {
			r.since[peer] = time.Now()
		}
	}
}

// failOver replaces the chosen members that have failed, and reports whether it waits for a dial.
func (r *Resolver) failOver() (soon bool, err error) {
	for group, c := range r.choices() {
		members, _ := r.Group(group)
		if len(members) == 0 {
			continue
		}
		if r.choose(group, members) != c.Peer {
			continue
		}
		if c.Trials > 0 && r.opt.Peers.Stats(c.Peer).Files != c.Files {
			c = choice{Peer: c.Peer}
		}
		var other identity.ID
		if _, waiting := r.state.Marks[c.Peer]; waiting && r.opt.Links.State(c.Peer).Err != nil {
			var pending bool
			other, pending = r.alternative(group, c.Peer)
			soon = soon || pending
		}
		switch doublings := min(c.Trials, 6); {
		case !other.IsZero():
			r.withhold(c.Peer)
			c = choice{Peer: other}
			r.opt.Log.Info("a group's files go to another member now", "group", group, "to", r.Describe(other.String()))
		case len(members) > 1 && r.hasWaited(c.Peer, r.opt.Config.FailoverAfter<<doublings, failoverStarts<<doublings):
			var trialErr error
			c, trialErr = r.tryNext(group, c, members)
			err = errors.Join(err, trialErr)
		}
		r.setChoice(group, c)
	}
	return soon, err
}

// tryNext is for a member that takes nothing though the relay, or a link, is
// there. The next may be off too, so it gets one waiting file and the new ones.
func (r *Resolver) tryNext(group string, c choice, members []identity.ID) (choice, error) {
	next := members[(slices.Index(members, c.Peer)+1)%len(members)]
	for s, err := range r.outbox.All() {
		if err != nil {
			return c, err
		}
		if s.Peer != c.Peer || !s.Via.ToAny() || s.Via.Group() != group || s.State == outbox.Offered {
			continue
		}
		if s.State == outbox.Sending { // over a slow link
			return c, nil
		}
		trial := choice{next, c.Trials + 1, r.opt.Peers.Stats(next).Files}
		if err := r.outbox.Reassign(s.ID, []identity.ID{next}, true); err != nil && !errors.Is(err, outbox.ErrNotFound) {
			return c, err
		}
		r.mark(next)
		return trial, nil
	}
	return c, nil
}

// reportStuck tells the health tracker of files that will not leave by themselves.
func (r *Resolver) reportStuck() {
	stuck := map[identity.ID]bool{}
	for _, peer := range r.outbox.Peers() {
		stuck[peer] = r.warnOf(peer)
	}
	for peer := range r.reported {
		if !stuck[peer] {
			r.opt.Health.Clear(health.Stuck, peer.Short())
		}
	}
	r.reported = stuck
}

func (r *Resolver) isAtRelay(peer identity.ID) bool {
	front, _ := r.outbox.Front(peer, 1) // a damaged database reports itself
	return slices.ContainsFunc(front, func(s outbox.Status) bool { return s.State == outbox.Relayed })
}

// warnOf reports whether the files for a peer are stuck, and says why.
func (r *Resolver) warnOf(peer identity.ID) bool {
	members, _ := r.Roster()
	p, _ := r.opt.Peers.Get(peer)
	tracker, subject, name := r.opt.Health, peer.Short(), r.Describe(peer.String())
	switch m := members.Member(peer); {
	case m != nil && m.Removed():
		tracker.Set(health.PeerRemoved, subject, name)
	case p.Evicted:
		tracker.Set(health.PeerEvicted, subject, name)
	case !r.maySend(peer):
		tracker.Set(health.PeerDenied, subject, name, cmp.Or(r.missingRule(peer), "allow that again"))
	default:
		mark, waiting := r.state.Marks[peer]
		lasted, starts := time.Since(r.since[peer]), r.opt.DB.Run()-min(mark.Run, r.opt.DB.Run())
		// A peer with an address is meant to be always on. Any other may sleep for hours.
		return waiting && (p.Address != "" && r.isAtRelay(peer) && tracker.SetIfDue(health.Uncollected, lasted, starts, subject, name) ||
			tracker.SetIfDue(health.Untaken, lasted, starts, subject, name))
	}
	return true
}
