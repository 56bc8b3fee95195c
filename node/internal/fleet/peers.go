package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/notice"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// applyLocked puts a stored roster into force.
func (m *member) applyLocked(next *roster.Roster) {
	// The peer store comes first, so that whoever waits for a roster finds its peers.
	err := m.updatePeers(next)
	m.mu.Lock()
	m.roster = next
	m.changed.Raise()
	m.mu.Unlock()
	m.relay.OpenWanted()
	m.opt.Messages.RosterChanged()
	if err != nil || m.forwardNotices() != nil {
		m.relist.Raise() // which reports it, and tries again
	}
}

// syncPeers does what a crash or a full disk left undone, and follows the operator's pairings.
func (m *member) syncPeers(ctx context.Context, succeeded func()) error {
	return repeat(ctx, m.relist, succeeded, func() error {
		m.write.Lock()
		defer m.write.Unlock()
		if err := m.updatePeers(m.current()); err != nil {
			return err
		}
		return m.forwardNotices()
	})
}

// updatePeers brings the peer store in line with a roster. The peer store gets only the members
// that this node may deal with, and the witnesses.
func (m *member) updatePeers(r *roster.Roster) error {
	store, self := m.opt.Peers, r.Member(m.self)
	return m.opt.Notices.Together(func() error {
		var errs []error
		for _, p := range store.List() { // first, since this frees names
			if want := listing(r, self, p); want != p.Listing {
				errs = append(errs, m.relistPeer(p, want))
			}
		}
		errs = append(errs, m.renamePeers(r))
		for other := range r.Members() {
			if err := m.ctx.Err(); err != nil {
				return err // a large fleet takes a while, and the next start goes on with it
			}
			p := peers.Peer{ID: other.ID, Name: other.Name}
			p.Listing.Paired = true
			want := listing(r, self, p)
			if !want.Paired || p.ID == m.self {
				continue
			}
			if _, err := store.Get(p.ID); err == nil {
				continue
			}
			if _, err := store.Find(p.Name); err == nil { // the operator has given that name to another
				p.Name = spareName(other)
			}
			applyListing(&p, want)
			errs = append(errs, store.Add(p))
		}
		return errors.Join(errs...)
	})
}

// spareName is for a member whose name is taken here.
func spareName(m *roster.Member) string { return fmt.Sprintf("%.54s-%s", m.Name, m.ID.Short()) }

// renamePeers gives the peers that the roster brought the names that it has for them.
func (m *member) renamePeers(r *roster.Roster) error {
	store := m.opt.Peers
	rename := func(id identity.ID, name string) error {
		return store.Update(id, func(p *peers.Peer) { p.Name = name })
	}
	var errs []error
	var blocked []*roster.Member
	for _, p := range store.List() {
		other := r.Member(p.ID)
		if !p.Listing.Paired || other == nil || other.Removed() || p.Name == other.Name || p.Name == spareName(other) {
			continue
		}
		err := rename(p.ID, other.Name)
		if errors.Is(err, peers.ErrExists) {
			blocked = append(blocked, other)
			err = rename(p.ID, spareName(other))
		}
		errs = append(errs, err)
	}
	for _, other := range blocked { // two may have swapped their names
		if err := rename(other.ID, other.Name); !errors.Is(err, peers.ErrExists) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (m *member) relistPeer(p peers.Peer, want peers.Listing) error {
	if p.Listing.Paired && !want.Paired {
		return m.opt.Peers.Remove(p.ID)
	}
	return m.opt.Peers.Update(p.ID, func(p *peers.Peer) { applyListing(p, want) })
}

// listing returns what a roster says of a peer. Of one that the operator paired
// by hand it gives only the standing.
func listing(r *roster.Roster, self *roster.Member, p peers.Peer) peers.Listing {
	other := r.Member(p.ID)
	if other == nil || self == nil {
		return peers.Listing{}
	}
	l := peers.Listing{Witness: r.Witness(p.ID), Revoked: other.Revoked, Pardons: other.Pardons}
	sends, receives := r.Allows(self, other), r.Allows(other, self)
	if !p.Listing.Paired || !sends && !receives && !l.Witness {
		return l
	}
	l.Paired, l.Address = true, other.Address
	switch {
	case !sends && !receives:
		l.Direction, l.Address = peers.Neither, "" // a witness is heard through the broker
	case !receives:
		l.Direction = peers.SendOnly
	case !sends:
		l.Direction = peers.ReceiveOnly
	}
	return l
}

// applyListing changes a peer where its listing has changed. So the operator's own
// settings, such as an address on the LAN, last until the owner changes the same.
func applyListing(p *peers.Peer, l peers.Listing) {
	old := p.Listing
	p.Listing = l
	if l.Address != old.Address {
		p.Address = l.Address
	}
	if l.Direction != old.Direction {
		p.Direction = l.Direction
	}
	if l.Witness != old.Witness {
		p.Witness = l.Witness
	}
	if l.Pardons > old.Pardons {
		p.Pardon()
	}
	if l.Revoked && !p.Evicted {
		p.Evicted, p.Reason = true, "revoked by the fleet's owner"
	}
}

// storeNotices keeps those of the members' notices that are news, and returns them.
func storeNotices(tx *db.Tx, r *roster.Roster, notices map[identity.ID]notice.Notice) (news []notice.Notice) {
	for id, n := range notices {
		if held, _ := notice.Parse(tx.Get(noticeBucket, id[:]), id); n.Serial > held.Serial && r.Member(id) != nil {
			tx.Put(noticeBucket, id[:], n.Signed)
			news = append(news, n)
		}
	}
	return news
}

// notices returns the latest notice of each member in good standing that has one.
func (m *member) notices() (list []notice.Notice, err error) {
	members := m.current()
	err = m.opt.DB.View(func(tx *db.Tx) error {
		for key, signed := range tx.Scan(noticeBucket, nil) {
			id, _ := identity.IDFromBytes(key)
			if n, err := notice.Parse(signed, id); err == nil && members.Active(id) {
				list = append(list, n)
			}
		}
		return nil
	})
	return list, err
}

// forwardNotices gives the notice store the notices of this node's peers, which it weighs like
// those that they tell it themselves.
func (m *member) forwardNotices() error {
	notices, err := m.notices()
	for _, n := range notices {
		if n.Accuser == m.self {
			m.opt.Messages.Take(m.self, &peerv1.Bulletin{Topic: notice.Topic.Held(), Body: n.Signed})
		} else if _, err := m.opt.Peers.Trusted(n.Accuser); err == nil {
			m.opt.Messages.Take(n.Accuser, &peerv1.Bulletin{Topic: notice.Topic.Bulletin(), Body: n.Signed})
		}
	}
	return err
}

// warn logs what members that are not our peers say of those that are. The notice store logs the rest.
func (m *member) warn(news []notice.Notice) {
	members := m.current()
	for _, n := range news {
		if _, err := m.opt.Peers.Get(n.Accuser); err == nil || n.Accuser == m.self || !members.Active(n.Accuser) {
			continue
		}
		for _, a := range n.Accusations {
			if p, err := m.opt.Peers.Trusted(a.Accused); err == nil {
				m.opt.Log.Warn("a peer is accused", "peer", p.Name, "by", members.Member(n.Accuser).Name, "reason", a.Reason)
			}
		}
	}
}
