package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

const (
	// DefaultGroup has the members for which no group is named. In a new fleet
	// they may send to each other.
	DefaultGroup = "default"
	// DefaultQuota is the most bytes that the relay holds for a member, unless it is given another.
	DefaultQuota = 1_000_000_000

	minQuota = 4_000_000
	// These keep every record far below the size of a message.
	maxGroups, maxRules, maxWitnesses = 64, 200, 256

	// publishWait is how long a change waits to say that the broker has it.
	publishWait = 10 * time.Second
)

// Settings are what the owner chooses for a member. What is nil stays as it is, or takes its default.
type Settings struct {
	Address *string
	Groups  []string
	Quota   *int64
	Admin   *bool   // for Set
	Name    *string // for Set
	Uses    int     // for Invite: how many gateways may join under a prefix, or 0 for one under a name
}

// applyTo returns a member with the settings, or what is wrong with it.
func (s Settings) applyTo(m roster.Member) (*roster.Member, error) {
	if s.Address != nil {
		m.Address = *s.Address
	}
	if len(s.Groups) > 0 {
		m.Groups = slices.Compact(slices.Sorted(slices.Values(s.Groups)))
	} else if len(m.Groups) == 0 {
		m.Groups = []string{DefaultGroup}
	}
	m.Quota = *cmp.Or(s.Quota, new(cmp.Or(m.Quota, DefaultQuota)))
	switch {
	case m.Quota < minQuota:
		return nil, fmt.Errorf("%w: a quota must be at least 4 MB", ErrInvalid)
	case len(m.Groups) > maxGroups:
		return nil, fmt.Errorf("%w: a member can be in at most %d groups", ErrInvalid, maxGroups)
	}
	return &m, cmp.Or(peers.CheckName(m.Name), peers.CheckAddress(m.Address), checkGroups(m.Groups...))
}

func checkGroups(names ...string) error {
	for _, name := range names {
		if peers.CheckName(name) != nil {
			return fmt.Errorf("%w: the group %q must be at most 63 letters and digits, with '.', '_' or '-' only between them", ErrInvalid, name)
		}
	}
	return nil
}

// Init starts a fleet with this node as its owner and first member, and returns its ID.
func (f *Fleet) Init(name string, servers []string, s Settings) (identity.ID, error) {
	f.change.Lock()
	defer f.change.Unlock()
	if f.member.Load() != nil {
		return identity.ID{}, ErrInFleet
	}
	if err := broker.CheckServers(servers); err != nil {
		return identity.ID{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	key := identity.Generate()
	self, err := s.applyTo(roster.Member{ID: f.opt.DB.Identity().ID(), Name: name, Owner: true})
	if err != nil {
		return identity.ID{}, err
	}
	records := []roster.Record{{Policy: &roster.Policy{Rules: []roster.Rule{{From: DefaultGroup, To: DefaultGroup}}}}, {Member: self}}
	for i := range records {
		before, _ := new(roster.Roster).With(slices.Values(records[:i]))
		if records[i], err = before.Sign(key, records[i]); err != nil {
			return identity.ID{}, err
		}
	}
	ms, seed := membership(key, servers), key.Seed()
	ms.OwnerSeed = seed[:]
	_, err = f.enterLocked(ms, 0, records...)
	return key.ID(), err
}

// owner is where each of the owner's commands begins.
func (f *Fleet) owner() (*owner, error) {
	switch m := f.member.Load(); {
	case m == nil:
		return nil, ErrNoFleet
	case m.owner == nil:
		return nil, ErrNotOwner
	default:
		m.redial.Raise()
		return m.owner, nil
	}
}

// Owned returns the ID of the fleet that this node owns.
func (f *Fleet) Owned() (identity.ID, error) {
	switch m := f.member.Load(); {
	case m == nil:
		return identity.ID{}, ErrNoFleet
	case m.owner == nil:
		return identity.ID{}, ErrNotOwner
	default:
		return m.ownerKey.ID(), nil
	}
}

// Outdated reports whether a roster has been replaced, after waiting for a change that is being stored.
func (f *Fleet) Outdated(r *roster.Roster) bool {
	m := f.member.Load()
	if m == nil {
		return true
	}
	m.write.Lock()
	defer m.write.Unlock()
	return m.current() != r
}

// ServerFiles returns the contents of the files that the fleet's servers need, by name.
func (f *Fleet) ServerFiles() (map[string]string, error) {
	o, err := f.owner()
	if err != nil {
		return nil, err
	}
	return o.authority.ServerFiles(o.dialer.Servers, o.account())
}

// A Change says what came of a change to the roster.
type Change struct {
	Version   uint64
	Published bool // else it will be, once the broker is reached
}

// edit signs the record that change returns, unless that is the zero Record or signed already.
func (f *Fleet) edit(ctx context.Context, change func(*owner, *roster.Roster) (roster.Record, error)) (Change, error) {
	o, err := f.owner()
	if err != nil {
		return Change{}, err
	}
	o.write.Lock()
	rec, err := change(o, o.current())
	if err == nil && rec.Signed == nil && (rec.Member != nil || rec.Policy != nil) {
		rec, err = o.signLocked(rec, o.alongWith(rec))
	}
	o.write.Unlock()
	if err != nil {
		return Change{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, publishWait)
	defer cancel()
	for {
		published, more := o.published(rec.Key(), rec.Version)
		if published || ctx.Err() != nil {
			return Change{o.current().Version(), published}, nil
		}
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
}

// alongWith returns what else a change writes, in its own commit.
func (o *owner) alongWith(rec roster.Record) func(*db.Tx) error {
	if rec.Member == nil || rec.Member.Removed() {
		return nil
	}
	from := o.current().Member(rec.Member.ID).Name
	return func(tx *db.Tx) error { return o.opt.Renamed(tx, o.key.ID(), from, rec.Member.Name) }
}

func find(r *roster.Roster, name string) (roster.Member, error) {
	if m := r.Find(name); m != nil {
		return *m, nil
	}
	return roster.Member{}, fmt.Errorf("%q is %w; see `edgectl fleet list`", name, ErrUnknown)
}

// revoked returns a member as revoked.
func (o *owner) revoked(r *roster.Roster, name string) (*roster.Member, error) {
	m, err := find(r, name)
	if err == nil && m.ID == o.self {
		err = fmt.Errorf("%w: %s is the owner's own node", ErrInvalid, m.Name)
	}
	m.Revoked = true
	return &m, err
}

// Revoke has every member evict one, and the broker refuse it.
func (f *Fleet) Revoke(ctx context.Context, name string) (Change, error) {
	return f.edit(ctx, func(o *owner, r *roster.Roster) (roster.Record, error) {
		m, err := o.revoked(r, name)
		return roster.Record{Member: m}, err
	})
}

// Reinstate undoes a revocation, and every member's own eviction of that member.
func (f *Fleet) Reinstate(ctx context.Context, name string) (Change, error) {
	return f.edit(ctx, func(_ *owner, r *roster.Roster) (roster.Record, error) {
		m, err := find(r, name)
		m.Revoked = false
		m.Pardons++
		return roster.Record{Member: &m}, err
	})
}

// Remove revokes a member, frees its name and deletes its mailbox. Or it withdraws an invitation.
func (f *Fleet) Remove(ctx context.Context, name string) (Change, error) {
	return f.edit(ctx, func(o *owner, r *roster.Roster) (roster.Record, error) {
		if invite, i, err := o.invitation(name); err != nil {
			return roster.Record{}, err
		} else if invite != 0 {
			return o.withdrawLocked(invite, i)
		}
		m, err := o.revoked(r, name)
		m.FormerName, m.Name, m.Address, m.Groups = cmp.Or(m.Name, m.FormerName), "", "", nil
		m.Admin = false
		return roster.Record{Member: m}, err
	})
}

// Set changes a member's settings.
func (f *Fleet) Set(ctx context.Context, name string, s Settings) (Change, error) {
	return f.edit(ctx, func(o *owner, r *roster.Roster) (roster.Record, error) {
		m, err := find(r, name)
		old := m.Name
		if err == nil && s.Name != nil {
			m.Name, err = *s.Name, o.checkFree(*s.Name, m.ID)
		}
		if err != nil {
			return roster.Record{}, err
		}
		if m.Admin = *cmp.Or(s.Admin, &m.Admin); m.Admin && m.Owner {
			return roster.Record{}, fmt.Errorf("%w: %s is the owner's own node", ErrInvalid, m.Name)
		}
		changed, err := s.applyTo(m)
		if err == nil && m.Name != old {
			err = o.renamePredecessorsLocked(old, m.Name)
		}
		return roster.Record{Member: changed}, err
	})
}

// renamePredecessorsLocked keeps a member the replacement of the removed ones that had its name,
// since watches and queued files may still be for those. It comes before the member's own
// record, so that repeating the command finishes a rename that was cut short.
func (o *owner) renamePredecessorsLocked(from, to string) error {
	for m := range o.current().Members() {
		if m.Removed() && strings.EqualFold(m.FormerName, from) {
			renamed := *m
			renamed.FormerName = to
			if _, err := o.signLocked(roster.Record{Member: &renamed}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// Allow adds a rule.
func (f *Fleet) Allow(ctx context.Context, rule roster.Rule) (Change, error) {
	return f.edit(ctx, func(_ *owner, r *roster.Roster) (roster.Record, error) {
		p := r.Policy()
		if !slices.Contains(p.Rules, rule) {
			p.Rules = append(slices.Clone(p.Rules), rule)
		}
		if len(p.Rules) > maxRules {
			return roster.Record{}, fmt.Errorf("%w: a fleet can have at most %d rules; merge some groups", ErrInvalid, maxRules)
		}
		return roster.Record{Policy: &p}, checkGroups(rule.From, rule.To)
	})
}

// Deny takes a rule away.
func (f *Fleet) Deny(ctx context.Context, rule roster.Rule) (Change, error) {
	return f.edit(ctx, func(_ *owner, r *roster.Roster) (roster.Record, error) {
		p := r.Policy()
		i := slices.Index(p.Rules, rule)
		if i < 0 {
			return roster.Record{}, fmt.Errorf("a rule from %q to %q is %w; `edgectl fleet status` shows the rules", rule.From, rule.To, ErrUnknown)
		}
		p.Rules = slices.Delete(slices.Clone(p.Rules), i, i+1)
		return roster.Record{Policy: &p}, nil
	})
}

// SetWitnesses names all the members whose eviction notices count.
func (f *Fleet) SetWitnesses(ctx context.Context, names []string) (Change, error) {
	return f.edit(ctx, func(_ *owner, r *roster.Roster) (roster.Record, error) {
		if len(names) > maxWitnesses {
			return roster.Record{}, fmt.Errorf("%w: a fleet can have at most %d witnesses", ErrInvalid, maxWitnesses)
		}
		p := r.Policy()
		p.Witnesses = nil
		for _, name := range names {
			m, err := find(r, name)
			if err != nil {
				return roster.Record{}, err
			}
			p.Witnesses = append(p.Witnesses, m.ID)
		}
		return roster.Record{Policy: &p}, nil
	})
}
