package monitor

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/version"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

const (
	// heartbeatRuns is at which start a node that sleeps reports to the owner without news.
	heartbeatRuns = 10

	// These keep a report within one message.
	maxProblems, maxText, maxSightings = 8, 240, 3600
	maxPlainReport                     = 8 << 10 // one without sightings
)

// own describes this node as it is now.
func (m *Monitor) own() *peerv1.Health {
	work := m.opt.Work()
	h := &peerv1.Health{
		Version: version.String(), Run: m.opt.DB.Run(), Settings: m.settings.Load(),
		QueuedFiles: work.Files, QueuedBytes: work.Bytes, Allowance: work.Allowance, Spent: max(work.Spent, m.lastCount.Load()),
		OfferedFiles: work.OfferedFiles, OfferedBytes: work.OfferedBytes,
	}
	h.Unused = work.Picture.IsZero() && m.opt.Inbox.Last() == 0 && work.Files+work.OfferedFiles == 0
	h.FreeBytes, _ = durable.Free(m.opt.DB.Dir())
	if age := m.opt.Contacts.now().Sub(work.Picture); !work.Picture.IsZero() && age >= 0 {
		h.PictureAge = new(seconds(age))
	}
	short := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxText)], "") }
	problems := m.opt.Health.List()
	for _, p := range problems[:min(len(problems), maxProblems)] {
		h.Problems = append(h.Problems, &peerv1.Problem{Key: short(p.Key), Text: short(p.Text), Advice: short(p.Advice)})
	}
	return h
}

func seconds(d time.Duration) uint32 { return uint32(min(max(d/time.Second, 0), math.MaxUint32)) }

func duration(seconds uint32) time.Duration { return time.Duration(seconds) * time.Second }

// listeners returns the owner, and the peers that this node sends files to.
func (m *Monitor) listeners(owner identity.ID) (ids []identity.ID) {
	if !owner.IsZero() && owner != m.self {
		ids = append(ids, owner)
	}
	for _, p := range m.opt.Peers.List() {
		if p.ID != owner && !p.Evicted && p.Direction.Sends() && (p.Direction == peers.SendOnly || m.opt.Peers.Stats(p.ID).Files > 0) {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// report sends each listener a report, if its last one is out of date.
func (m *Monitor) report() {
	m.mu.Lock()
	defer m.mu.Unlock()
	members, _ := m.opt.Fleet.Roster()
	owner := members.Owner()
	listeners := m.listeners(owner)
	if len(listeners) == 0 {
		return
	}
	own, allowed := m.own(), false
	for _, to := range listeners {
		last, next := decode(m.box.Sent(to)), proto.CloneOf(own)
		next.Number = last.GetNumber() + 1
		// Problems are found anew after each start, which must not pass for their end.
		if !m.settled && last != nil {
			next.Problems = last.GetProblems()
			if last.Settings != next.Settings { // The owner judges new settings by this report.
				next.Problems = withSettingsProblem(last.Problems, own.Problems)
			}
		}
		due, urgent := false, isSpent(next) && (!isSpent(last) || last.Spent < m.lastCount.Load()) // which may be its last word for weeks
		if to == owner {
			next.Incarnation, next.Usage = m.opt.Incarnation(), m.opt.Usage()
			next.Sightings = m.sightings()
			next.AwaitsSettings = next.Settings == 0 && (m.awaits.Load() || last.GetAwaitsSettings())
			urgent = m.called.Swap(false) || urgent || hasReturn(last, next) && m.returns.Allow()
			// Sightings are many, so they get no burst.
			due = next.Run-last.GetRun() >= heartbeatRuns || time.Since(m.lastToOwner) >= m.times.heartbeat ||
				time.Since(m.lastToOwner) >= m.times.minSilence && !slices.Equal(verdicts(last), verdicts(next))
		}
		if !urgent && !due && !worthReporting(last, next) {
			continue
		}
		// The owner waits to hear of new settings, and needs a new incarnation for its commands.
		if allowed = allowed || urgent || last.GetSettings() != next.Settings || last.GetIncarnation() != next.Incarnation || m.limit.Allow(); !allowed {
			return
		}
		if err := m.box.Send(to, next); err != nil {
			m.opt.Log.Warn("cannot report this node's health", "err", err)
		}
		if to == owner {
			m.lastToOwner = time.Now()
		}
	}
}

// ReportSpent reports a count that the allowance has yet to be given, and waits until that has left or ctx ends.
func (m *Monitor) ReportSpent(ctx context.Context, spent int64) {
	m.lastCount.Store(spent)
	defer m.lastCount.Store(0)
	m.Settle()
	members, _ := m.opt.Fleet.Roster()
	isLeft := func(id identity.ID) bool {
		return (id == members.Owner() || m.opt.Connected(id)) && !m.box.Confirmed(id)
	}
	for ctx.Err() == nil && slices.ContainsFunc(m.listeners(members.Owner()), isLeft) {
		time.Sleep(20 * time.Millisecond)
	}
}

// withSettingsProblem returns the old problems, but for that with the settings, which is as it is now.
func withSettingsProblem(old, now []*peerv1.Problem) []*peerv1.Problem {
	isIt := func(p *peerv1.Problem) bool { return p.GetKey() == string(health.Settings) }
	problems := slices.DeleteFunc(slices.Clone(old), isIt)
	if i := slices.IndexFunc(now, isIt); i >= 0 {
		problems = slices.Insert(problems, 0, now[i])
	}
	return problems[:min(len(problems), maxProblems)]
}

// worthReporting reports whether a change is worth its bytes. Figures move with every
// picture, so only a large step counts.
func worthReporting(last, next *peerv1.Health) bool {
	far := func(a, b, least int64) bool { return max(a-b, b-a) > max(least, min(a, b)/2) }
	same := func(a, b *peerv1.Problem) bool { return proto.Equal(a, b) }
	return last == nil || last.Version != next.Version || last.Settings != next.Settings || last.AwaitsSettings != next.AwaitsSettings ||
		last.Allowance != next.Allowance || last.Unused && !next.Unused || last.Incarnation != next.Incarnation ||
		!slices.EqualFunc(last.Problems, next.Problems, same) ||
		far(last.QueuedFiles, next.QueuedFiles, 32) || far(last.OfferedFiles, next.OfferedFiles, 32) ||
		(last.OfferedFiles == 0) != (next.OfferedFiles == 0) || far(last.FreeBytes, next.FreeBytes, 2*diskMargin) ||
		next.Allowance > 0 && max(last.Spent-next.Spent, next.Spent-last.Spent) > next.Allowance/8
}

func prefix(id identity.ID) uint64 { return binary.BigEndian.Uint64(id[:]) }

// sightings says when the members that send to this node were last seen. That tells
// the owner of each wake of a camera, at no cost to the camera.
func (m *Monitor) sightings() (list []*peerv1.Sighting) {
	now := m.opt.Contacts.now()
	for _, p := range m.opt.Peers.List() {
		k := m.opt.Contacts.get(p.ID)
		if k.Picture.IsZero() || !m.opt.Fleet.Member(p.ID) || !p.Direction.Receives() || len(list) == maxSightings {
			continue
		}
		s, silence := m.judgeVisits(p.ID)
		list = append(list, &peerv1.Sighting{
			Peer: prefix(p.ID), Age: seconds(max(now.Sub(s.last), silence)), PictureAge: seconds(max(now.Sub(k.Picture), silence)),
			Usual: seconds(s.usual + time.Second - 1), Quiet: s.quiet,
		})
	}
	return list
}

// hasReturn reports whether a peer that the last report called quiet has been seen since.
func hasReturn(last, next *peerv1.Health) bool {
	wasQuiet := map[uint64]bool{}
	for _, s := range last.GetSightings() {
		wasQuiet[s.GetPeer()] = s.GetQuiet()
	}
	return slices.ContainsFunc(next.GetSightings(), func(s *peerv1.Sighting) bool { return wasQuiet[s.GetPeer()] && !s.GetQuiet() })
}

// verdicts lists who has been seen, each with whether it is quiet in the lowest bit.
func verdicts(h *peerv1.Health) (list []uint64) {
	for _, s := range h.GetSightings() {
		if s.GetQuiet() {
			list = append(list, s.GetPeer()|1)
		} else {
			list = append(list, s.GetPeer()&^1)
		}
	}
	return list
}
