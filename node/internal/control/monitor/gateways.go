package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/health"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// A Gateway is what is known of one node's health.
type Gateway struct {
	ID   identity.ID
	Name string

	Report   *peerv1.Health // nil if none has come
	Reported time.Time

	Seen, Picture time.Time     // by any node; zero if never
	Usual         time.Duration // the longest silence that is usual for it; 0 if that is not known
	Quiet         bool          // it has been silent for much longer, for no known cause
	Unused        bool          // it is there to send, and has never had a file
}

// Report returns the latest report of a node, or nil.
func (m *Monitor) Report(id identity.ID) *peerv1.Health {
	if id == m.self {
		return m.own()
	}
	return decode(m.box.Held(id))
}

// Told returns this node's latest report to another, or nil if there is none or it has yet to go.
func (m *Monitor) Told(id identity.ID) *peerv1.Health {
	if !m.box.Confirmed(id) {
		return nil
	}
	return decode(m.box.Sent(id))
}

// LastSeen returns when this node last heard from a peer, or zero.
func (m *Monitor) LastSeen(id identity.ID) time.Time {
	if m.opt.Connected(id) {
		return m.opt.Contacts.now()
	}
	k := m.opt.Contacts.get(id)
	heard := []time.Time{k.Seen.Last, k.Reports.Last}
	if audits := m.opt.Peers.Stats(id).Audits; len(audits) > 0 {
		heard = append(heard, audits[len(audits)-1].Time) // of a receipt, which may have been relayed
	}
	return slices.MaxFunc(heard, time.Time.Compare)
}

// Gateways describes this node and the peers that send to it, and on a fleet's
// owner every member in good standing. The worst come first.
func (m *Monitor) Gateways() []Gateway {
	members, _ := m.opt.Fleet.Roster()
	owns, now := members.Owner() == m.self, m.opt.Contacts.now()
	all := map[identity.ID]*Gateway{}
	for _, p := range m.opt.Peers.List() {
		if k := m.opt.Contacts.get(p.ID); !p.Evicted && p.Direction.Receives() && (!k.Picture.IsZero() || !k.Reports.Last.IsZero()) {
			all[p.ID] = &Gateway{ID: p.ID, Name: p.Name}
		}
	}
	all[m.self] = &Gateway{ID: m.self, Name: "this node"}
	for member := range members.Members() {
		if !member.Revoked && (owns || member.ID == m.self) {
			all[member.ID] = &Gateway{ID: member.ID, Name: member.Name}
		}
	}

	byPrefix, sightings := map[uint64]identity.ID{}, map[identity.ID][]sighting{}
	stuck := map[health.Problem]time.Time{} // without the advice: when a sender last said so
	for id, g := range all {
		byPrefix[prefix(id)] = id
		if g.Report, g.Reported = m.Report(id), m.opt.Contacts.get(id).Reports.Last; id == m.self {
			g.Reported = now
		}
		for _, reported := range g.Report.GetProblems() {
			if p := (health.Problem{Key: reported.GetKey(), Text: reported.GetText()}); p.Kind() == health.Stuck && g.Reported.After(stuck[p]) {
				stuck[p] = g.Reported
			}
		}
	}
	for id, g := range all {
		k := m.opt.Contacts.get(id)
		if id != m.self && (!k.Picture.IsZero() || !owns && !k.Seen.Last.IsZero()) {
			s, _ := m.judgeVisits(id)
			sightings[id] = append(sightings[id], s)
		}
		if m.opt.Connected(id) {
			sightings[id] = append(sightings[id], sighting{last: now})
		}
		if g.Report == nil {
			continue
		}
		own := sighting{last: g.Reported}
		if owns && members.Active(id) && id != m.self { // only the owner is sent reports without news
			uncollected := health.Uncollected.With(id.Short(), g.Name)
			uncollected.Advice = ""
			own = m.judgeReports(id, stuck[uncollected].After(g.Reported))
		}
		if g.Report.PictureAge != nil {
			own.picture = g.Reported.Add(-duration(g.Report.GetPictureAge()))
		}
		sightings[id] = append(sightings[id], own)
		for _, s := range g.Report.GetSightings() {
			other := byPrefix[s.GetPeer()]
			if members.Active(id) && members.Active(other) && members.Allows(members.Member(other), members.Member(id)) {
				sightings[other] = append(sightings[other], sighting{
					g.Reported.Add(-duration(s.GetAge())), g.Reported.Add(-duration(s.GetPictureAge())), duration(s.GetUsual()), s.GetQuiet(),
				})
			}
		}
	}

	var list []Gateway
	for id, g := range all {
		m.times.combine(g, sightings[id])
		g.Quiet = g.Quiet && (!isSpent(g.Report) || now.Sub(g.Seen) > longestSpent)
		g.Unused = g.Report.GetUnused() && g.Picture.IsZero() && id != m.self && isSender(members, id)
		list = append(list, *g)
	}
	slices.SortFunc(list, func(a, b Gateway) int {
		return cmp.Or(b.rank()-a.rank(), cmp.Compare(b.Report.GetQueuedFiles(), a.Report.GetQueuedFiles()), strings.Compare(a.Name, b.Name))
	})
	return list
}

// isSender reports whether a node is expected to send files, as any is that the roster does not list.
func isSender(members *roster.Roster, id identity.ID) bool {
	m := members.Member(id)
	return m == nil || !m.Admin && slices.ContainsFunc(members.Policy().Rules, func(r roster.Rule) bool { return slices.Contains(m.Groups, r.From) })
}

func (g Gateway) rank() int {
	rank := 2 * min(len(g.Report.GetProblems()), maxProblems)
	if g.Report == nil || g.Unused {
		rank++
	}
	if g.Quiet {
		rank += 4 * maxProblems
	}
	return rank
}
