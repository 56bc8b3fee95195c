// Package roster says who belongs to a fleet and who may send to whom. It does no I/O.
//
// A roster travels as one signed record for each member, so that a change costs
// a few hundred bytes. Signatures alone would let a broker mix old records with
// new, as by showing a newcomer everything but a revocation. So each record also
// states the sum of the versions of all records then in force. An outdated or
// missing record makes the reader's sum too low, and the reader waits.
package roster

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
)

// A Member is what the owner says of one gateway.
type Member struct {
	ID         identity.ID
	Name       string // empty once it has been removed
	FormerName string // once it has been removed
	Address    string // HOST:PORT; empty if it cannot be dialled
	Groups     []string
	Quota      int64 // the most bytes that the relay holds for it

	Owner   bool // it is the owner's own node
	Admin   bool // it may run fleet commands on the owner
	Revoked bool
	Pardons uint32 // how often it has been reinstated

	Invite uint64             // the invitation that it used
	Login  identity.PublicKey // its key at the broker
}

// Removed reports whether only the revocation is left of the member.
func (m *Member) Removed() bool { return m.Name == "" }

// A Rule lets the members of one group send to those of another.
type Rule struct{ From, To string }

// A Policy is what holds for the whole fleet.
type Policy struct {
	Rules     []Rule
	Witnesses []identity.ID // whose eviction notices count
	Withdrawn []uint64      // invitations for many gateways, which must stay withdrawn if the owner is restored
}

// A Roster is a fleet at one version. It never changes, and nor may the members
// and the policy that it returns. The zero Roster is empty.
type Roster struct {
	version uint64 // of the latest record
	total   uint64 // as that record states it
	sum     uint64 // of the versions held

	members       map[identity.ID]entry
	owner         identity.ID
	policy        Policy
	policyVersion uint64
}

type entry struct {
	*Member
	version uint64
}

// Version returns the version of the latest change.
func (r *Roster) Version() uint64 { return r.version }

// Held returns the version of the record that r has in rec's place, or 0.
func (r *Roster) Held(rec Record) uint64 {
	if rec.Member != nil {
		return r.members[rec.Member.ID].version
	}
	return r.policyVersion
}

// Versions yields the key and the version of each record.
func (r *Roster) Versions() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for id, e := range r.members {
			if !yield(memberKey(id), e.version) {
				return
			}
		}
		yield(policyKey, r.policyVersion)
	}
}

// With returns r with those of the records that are news to it, and whether the
// result is a roster as the owner had it. One that is not must not be acted on.
func (r *Roster) With(records iter.Seq[Record]) (next *Roster, whole bool) {
	n := *r
	n.members = make(map[identity.ID]entry, len(r.members)+1)
	maps.Copy(n.members, r.members)
	for rec := range records {
		held := n.Held(rec)
		if rec.Version <= held {
			continue
		}
		n.sum += rec.Version - held
		if rec.Version > n.version {
			n.version, n.total = rec.Version, rec.Total
		}
		if rec.Member != nil {
			n.members[rec.Member.ID] = entry{rec.Member, rec.Version}
			if rec.Member.Owner {
				n.owner = rec.Member.ID
			}
		} else {
			n.policy, n.policyVersion = *rec.Policy, rec.Version
		}
	}
	// The sum is higher only if the owner has lost records, with a restore.
	return &n, n.sum >= n.total
}

// Sign completes the record of the next change. Its version is the next one, or
// the one that it has if that is higher.
func (r *Roster) Sign(owner *identity.Key, rec Record) (Record, error) {
	rec.Version = max(rec.Version, r.version+1)
	rec.Total = r.sum - r.Held(rec) + rec.Version
	return rec.sign(owner)
}

// Member returns a member, be it revoked or removed, or nil.
func (r *Roster) Member(id identity.ID) *Member { return r.members[id].Member }

// Owner returns the ID of the owner's node. In a fleet that edged 0.1 started, it is zero until the owner has upgraded.
func (r *Roster) Owner() identity.ID { return r.owner }

// Active reports whether id is a member in good standing.
func (r *Roster) Active(id identity.ID) bool {
	m := r.Member(id)
	return m != nil && !m.Revoked
}

// Members yields all members in no order, the revoked and removed among them.
func (r *Roster) Members() iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		for _, e := range r.members {
			if !yield(e.Member) {
				return
			}
		}
	}
}

// Find returns the member with a name, in any case, or with an ID as it is printed, or nil.
func (r *Roster) Find(nameOrID string) *Member {
	id, _ := identity.ParseID(nameOrID)
	for m := range r.Members() {
		if !m.Removed() && (m.ID == id || strings.EqualFold(m.Name, nameOrID)) {
			return m
		}
	}
	return nil
}

// Policy returns the rules and the witnesses.
func (r *Roster) Policy() Policy { return r.policy }

// Witness reports whether a member's eviction notices count.
func (r *Roster) Witness(id identity.ID) bool {
	m := r.Member(id)
	return m != nil && !m.Removed() && slices.Contains(r.policy.Witnesses, id)
}

// Allows reports whether a rule lets one member send to another.
func (r *Roster) Allows(from, to *Member) bool {
	return slices.ContainsFunc(r.policy.Rules, func(rule Rule) bool {
		return slices.Contains(from.Groups, rule.From) && slices.Contains(to.Groups, rule.To)
	})
}
