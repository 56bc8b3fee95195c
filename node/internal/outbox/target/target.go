// Package target turns what users send to into peers: a name, an ID, "@group"
// for each member of a group, or "any@group" for one of them. When the roster
// changes or a hub fails, it moves the queued files after it.
package target

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/route/direct"
	"github.com/edged/edged/storage/db"
)

// Options are what a Resolver is made from. All must be set.
type Options struct {
	DB     *db.DB
	Health *health.Tracker
	Peers  *peers.Store
	Links  *direct.Manager
	Fleet  *fleet.Fleet
	Config config.Config
	Log    *slog.Logger
}

// A Resolver is safe for concurrent use.
type Resolver struct {
	*fleet.Fleet // as the queue's relay; see Want

	opt    Options
	self   identity.ID
	outbox *outbox.Outbox // see Run

	news    wake.Signal
	changed wake.Broadcast

	mu       sync.Mutex
	state    state
	withheld map[identity.ID]bool // peers for which the queue was refused the relay

	follower
}

// Open reads what is stored. No file is moved until Run.
func Open(opt Options) (*Resolver, error) {
	r := &Resolver{Fleet: opt.Fleet, opt: opt, self: opt.DB.Identity().ID(), news: wake.New(), withheld: map[identity.ID]bool{}}
	if err := r.load(); err != nil {
		return nil, fmt.Errorf("reading where files were sent: %w", err)
	}
	return r, nil
}

// PeerChanged says that the peer store has news. It returns at once.
func (r *Resolver) PeerChanged() {
	r.peersChanged.Store(true)
	r.news.Raise()
}

// Changed returns a channel that is closed when a target may stand for other peers.
func (r *Resolver) Changed() <-chan struct{} { return r.changed.Next() }

// A Set is the peers that some targets stand for.
type Set struct {
	To  []identity.ID
	Via map[identity.ID]outbox.Via
}

// Add adds peers that a target stands for. Of two targets with the same peer, the less movable counts.
func (s *Set) Add(target string, ids ...identity.ID) {
	via := outbox.Via(target)
	if !strings.Contains(target, "@") {
		via = ""
	}
	for _, id := range ids {
		if s.Via == nil {
			s.Via = map[identity.ID]outbox.Via{}
		}
		if old, known := s.Via[id]; !known {
			s.To, s.Via[id] = append(s.To, id), via
		} else if via == "" || old.ToAny() {
			s.Via[id] = via
		}
	}
}

// ResolveAll fails if any target stands for no peer.
func (r *Resolver) ResolveAll(targets []string) (s Set, err error) {
	for _, target := range targets {
		ids, err := r.Resolve(target)
		if err != nil {
			return Set{}, err
		}
		s.Add(target, ids...)
	}
	return s, nil
}

// Resolve returns the peers that a target stands for now: at least one, or an error.
func (r *Resolver) Resolve(target string) ([]identity.ID, error) {
	via := outbox.Via(target)
	switch {
	case via.ToAny():
		members, err := r.Group(via.Group())
		if err != nil {
			return nil, err
		}
		return []identity.ID{r.choose(via.Group(), members)}, nil
	case strings.HasPrefix(target, "@"):
		return r.Group(via.Group())
	}
	p, err := r.opt.Peers.Find(target)
	id, _ := identity.ParseID(target)
	if next, replaced := r.successor(cmp.Or(p.ID, id)); replaced {
		p, err = r.opt.Peers.Get(next)
	}
	if err != nil {
		if members, _ := r.Roster(); members.Find(target) != nil {
			id = members.Find(target).ID
		}
		err = r.Explain(id, err)
	}
	return []identity.ID{p.ID}, err
}

// missingRule returns how to let this node send to a member, if only a rule is lacking.
func (r *Resolver) missingRule(id identity.ID) string {
	members, _ := r.Roster()
	from, to := members.Member(r.self), members.Member(id)
	if id == r.self || !members.Active(r.self) || !members.Active(id) || members.Allows(from, to) || len(from.Groups) == 0 || len(to.Groups) == 0 {
		return ""
	}
	return "have the owner run `edgectl fleet allow " + from.Groups[0] + " " + to.Groups[0] + "`"
}

// A fleetError is the roster's reason for an error of the peer store, whose own advice would be to pair.
type fleetError struct {
	text  string
	cause error
}

func (e fleetError) Error() string { return e.text }
func (e fleetError) Unwrap() error { return e.cause }

// Explain returns the roster's reason why nothing may be sent to a node, or else err.
func (r *Resolver) Explain(id identity.ID, err error) error {
	members, _ := r.Roster()
	switch m, advice := members.Member(id), r.missingRule(id); {
	case m != nil && m.Removed():
		return fleetError{r.Describe(id.String()) + " was removed from the fleet, and no member has its name yet", err}
	case advice != "" && !errors.Is(err, peers.ErrEvicted):
		return fleetError{"no rule of the fleet lets this node send to " + m.Name + "; " + advice, err}
	}
	return err
}

// Describe returns a target for people: an ID as the name that it has, or had.
func (r *Resolver) Describe(target string) string {
	id, err := identity.ParseID(target)
	if err != nil {
		return target
	}
	p, _ := r.opt.Peers.Get(id)
	return cmp.Or(p.Name, r.formerName(id), target)
}

// formerName returns the name of a member that was removed. An owner that ran 0.2 left it out of the roster.
func (r *Resolver) formerName(id identity.ID) string {
	members, _ := r.Roster()
	if m := members.Member(id); m != nil && m.FormerName != "" {
		return m.FormerName
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.Members[id].Name
}

// successor returns the member that now has the name of one that was removed.
func (r *Resolver) successor(id identity.ID) (identity.ID, bool) {
	members, _ := r.Roster()
	if m := members.Member(id); m == nil || !m.Removed() {
		return identity.ID{}, false
	}
	if m := members.Find(r.formerName(id)); m != nil && !m.Revoked {
		return m.ID, true
	}
	return identity.ID{}, false
}

// choose returns the member that a group's files go to. It stays the same until
// it fails, since each hub has to learn a camera's scene. The first choice
// differs from node to node, which spreads the load.
func (r *Resolver) choose(group string, members []identity.ID) identity.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.state.Choices[group]
	if !slices.Contains(members, c.Peer) {
		weight := func(id identity.ID) []byte { return new(sha256.Sum256(slices.Concat(r.self[:], id[:])))[:] }
		c = choice{Peer: slices.MaxFunc(members, func(a, b identity.ID) int { return slices.Compare(weight(a), weight(b)) })}
		r.state.Choices[group] = c
		r.news.Raise()
	}
	return c.Peer
}

// Want implements outbox.Relay. The relay is refused for a group's chosen member
// while another may be reached directly, or the files would be paid for twice.
func (r *Resolver) Want(peer identity.ID) bool {
	for group, c := range r.choices() {
		if c.Peer != peer {
			continue
		}
		if other, pending := r.alternative(group, peer); pending || !other.IsZero() {
			r.withhold(peer)
		}
	}
	r.mu.Lock()
	withheld := r.withheld[peer]
	r.mu.Unlock()
	return !withheld && r.Fleet.Want(peer)
}

func (r *Resolver) withhold(peer identity.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.withheld[peer] = true
	r.news.Raise()
}

// release lets the queue ask for the relay again, for the files that have not been moved.
func (r *Resolver) release() {
	r.mu.Lock()
	withheld := r.withheld
	r.withheld = map[identity.ID]bool{}
	r.mu.Unlock()
	for peer := range withheld {
		r.outbox.PeerChanged(peer)
	}
}

// alternative returns another member of a group that is connected, to stand in for a peer that is
// not. If there is none, it has them dialled, and reports whether any has yet to answer.
func (r *Resolver) alternative(group string, peer identity.ID) (connected identity.ID, pending bool) {
	if p, _ := r.opt.Peers.Get(peer); p.Address == "" {
		return identity.ID{}, false // the relay is its usual route, so a missing link is no sign of trouble
	}
	members, _ := r.Group(group)
	for _, id := range members {
		switch state := r.opt.Links.State(id); {
		case id == peer || state.Cloned || state.Err != nil:
		case state.Connected:
			return id, false
		default:
			r.opt.Links.Want(id)
			pending = true
		}
	}
	return identity.ID{}, pending
}
