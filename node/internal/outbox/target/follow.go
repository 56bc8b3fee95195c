package target

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// follower is the part of a Resolver that belongs to Run.
type follower struct {
	peersChanged atomic.Bool

	saved    [3][]byte
	roster   *roster.Roster
	sweeps   int                       // how often the queue is still to be gone through
	since    map[identity.ID]time.Time // when each mark was made, or the node started
	reported map[identity.ID]bool      // to the health tracker
}

// Run has a queue follow the roster until ctx ends. The next run goes on with it.
func (r *Resolver) Run(ctx context.Context, q *outbox.Outbox) error {
	r.outbox = q
	cfg := r.opt.Config
	r.since, r.reported = map[identity.ID]time.Time{}, map[identity.ID]bool{}
	for {
		members, changed := r.Roster()
		wait := min(cfg.FailoverAfter, cfg.StuckAfter, cfg.QuietAfter) / 10
		soon, err := r.round(ctx, members)
		if err != nil && ctx.Err() == nil {
			r.opt.Log.Warn("cannot make the queue follow the roster yet", "err", err)
		} else if soon {
			wait = cfg.RetryMin
		}
		select { // the queue asks again for each new file
		case <-time.After(cfg.RetryMin / 4):
		case <-ctx.Done():
		}
		select {
		case <-changed:
		case <-r.news:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
	}
}

// round does what is due, and reports whether more will be due in a moment.
func (r *Resolver) round(ctx context.Context, members *roster.Roster) (soon bool, err error) {
	before := r.choices()
	news := r.peersChanged.Swap(false) || members != r.roster
	r.updateMarks()
	soon, err = r.failOver()
	if news = news || !maps.Equal(before, r.choices()); news {
		r.sweeps = 2 // the second is for files that were being added meanwhile
	}
	if r.sweeps > 0 {
		next, returned := r.compare(members)
		if sweepErr := r.sweep(ctx, next, returned); sweepErr != nil {
			err = errors.Join(err, sweepErr)
		} else {
			r.sweeps--
			r.mu.Lock()
			r.state.Members = next
			r.mu.Unlock()
		}
	}
	if r.roster = members; news {
		r.changed.Raise()
	}
	if soon = soon || r.sweeps > 0 && err == nil; !soon {
		r.release()
	}
	r.reportStuck()
	return soon, errors.Join(err, r.save())
}

func (r *Resolver) maySend(id identity.ID) bool {
	p, err := r.opt.Peers.Trusted(id)
	return err == nil && p.Direction.Sends()
}

// compare returns what to remember of a roster, and the members that are back
// after they were removed or denied. Those have dropped what was relayed to them.
func (r *Resolver) compare(members *roster.Roster) (next map[identity.ID]member, returned map[identity.ID]bool) {
	next, returned = map[identity.ID]member{}, map[identity.ID]bool{}
	for m := range members.Members() {
		old, known := r.state.Members[m.ID]
		p, err := r.opt.Peers.Get(m.ID)
		switch {
		case !m.Removed() && err == nil && p.Direction.Sends():
			next[m.ID] = member{Name: m.Name, Invite: m.Invite, Groups: strings.Join(m.Groups, " ")}
			returned[m.ID] = known && (old.Denied || old.Invite != m.Invite)
		case known:
			old.Denied = true
			next[m.ID] = old
		}
	}
	return next, returned
}

// sweep gives each entry of the queue to the peer that it should go to now.
func (r *Resolver) sweep(ctx context.Context, next map[identity.ID]member, returned map[identity.ID]bool) error {
	for peer, isBack := range returned {
		if isBack {
			if err := r.outbox.PeerReturned(peer); err != nil {
				return err
			}
		}
	}
	if !r.mayBeMisplaced(next) { // a long queue is read only then
		return nil
	}
	type key struct {
		peer identity.ID
		via  outbox.Via
	}
	type answer struct {
		heirs    []identity.ID
		failover bool
	}
	known := map[key]answer{}
	for s, err := range r.outbox.All() {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		a, ok := known[key{s.Peer, s.Via}]
		if !ok {
			a.heirs, a.failover = r.heirs(s.Peer, s.Via)
			known[key{s.Peer, s.Via}] = a
		}
		if len(a.heirs) == 0 {
			continue
		}
		if err := r.outbox.Reassign(s.ID, a.heirs, a.failover); err != nil && !errors.Is(err, outbox.ErrNotFound) {
			return err
		}
	}
	return nil
}

// mayBeMisplaced reports whether any entry may be for a peer that it should no longer go to.
func (r *Resolver) mayBeMisplaced(next map[identity.ID]member) bool {
	totals, choices := r.outbox.Totals(), r.choices()
	for _, peer := range r.outbox.Peers() {
		if next[peer] != r.state.Members[peer] || !r.maySend(peer) {
			return true
		}
		for group, c := range choices {
			// Offers stay through a failover, and may be all that a member has.
			if c.Peer != peer && totals[peer].Files > 0 && slices.Contains(strings.Fields(next[peer].Groups), group) {
				return true
			}
		}
	}
	return false
}

// heirs returns the peers that may take over a file that is queued for another, or
// none if it stays. failover says that this one is still a member that could take it.
func (r *Resolver) heirs(peer identity.ID, via outbox.Via) (_ []identity.ID, failover bool) {
	group, _ := r.Group(via.Group())
	if via.ToAny() && len(group) > 0 {
		// A member on trial gets the others' files once it has taken one.
		chosen, isMember := r.choose(via.Group(), group), slices.Contains(group, peer)
		if chosen == peer || isMember && r.choices()[via.Group()].Trials > 0 {
			return nil, false
		}
		return []identity.ID{chosen}, isMember
	}
	if next, replaced := r.successor(peer); replaced && r.maySend(next) {
		return []identity.ID{next}, false
	}
	members, _ := r.Roster()
	if p, _ := r.opt.Peers.Get(peer); via == "" || !hasLeft(via.Group(), members, r.self, peer, p) {
		return nil, false
	}
	return group, false
}

// hasLeft reports whether a peer's files for a group go to the other members. Those of a revoked
// or removed member wait for it, or for its replacement. p is zero if the peer store lacks it.
func hasLeft(group string, members *roster.Roster, self, peer identity.ID, p peers.Peer) bool {
	switch m := members.Member(peer); {
	case !members.Active(peer) || p.Evicted:
		return false
	case !slices.Contains(m.Groups, group):
		return true
	case p.ID.IsZero(): // the store forgets a removed member a moment before the roster shows why
		return members.Active(self) && !members.Allows(members.Member(self), m)
	}
	return !p.Direction.Sends()
}
