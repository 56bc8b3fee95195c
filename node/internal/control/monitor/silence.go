package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/health"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// A node that is back cannot know that it was missed, and reports only news. So the owner
// leaves a call in the mailbox of a member that has gone quiet, which that answers with a report.
const callTopic message.Topic = "call"

var callBucket = db.Plain("health calls")

// longestSpent is how long a spent allowance can keep a gateway silent.
const longestSpent = 32 * 24 * time.Hour

// A sighting is what one observer knows of a gateway.
type sighting struct {
	last, picture time.Time
	usual         time.Duration
	quiet         bool
}

// quietAfter returns the silence from which a gateway counts as quiet.
func (t times) quietAfter(usual time.Duration) time.Duration {
	return max(2*cmp.Or(usual, t.unknown), t.minSilence)
}

// judgeVisits returns what a peer's connections and files show, and for how long it has been silent at least.
func (m *Monitor) judgeVisits(id identity.ID) (s sighting, silence time.Duration) {
	m.opt.Contacts.judge(id, func(k *contact) {
		usual := k.Seen.usual()
		if silence = max(m.opt.Contacts.silence(*k), k.Missed); k.Missed == 0 && silence > m.times.quietAfter(usual) {
			k.Missed = silence
		}
		s = sighting{k.Seen.Last, k.Picture, usual, k.Missed > 0}
	})
	return s, silence
}

// judgeReports returns what a member's reports to the owner show. Their age is measured by the
// broker's clock alone, and only while none lies there unread, since the owner may have been off.
// One that has since been said to leave its files at the broker is not given its usual silence.
func (m *Monitor) judgeReports(id identity.ID, leavesFiles bool) (s sighting) {
	c, read := m.opt.Contacts, m.opt.Fleet.ReportsRead()
	c.judge(id, func(k *contact) {
		if s.usual = k.Reports.usual(); s.usual > 0 {
			s.usual = max(s.usual, m.times.heartbeat)
		}
		silence := read.Sub(k.Reports.Last)
		if k.Reports.Last.IsZero() {
			silence = c.silence(*k)
		} else if !k.Seen.Last.IsZero() {
			silence = min(silence, max(c.now().Sub(k.Seen.Last), c.silence(*k)))
		}
		k.Overdue = k.Overdue || !read.IsZero() && (silence > m.times.quietAfter(s.usual) || leavesFiles && silence > m.times.minSilence)
		s.last, s.quiet = slices.MaxFunc([]time.Time{k.Reports.Last, k.Seen.Last}, time.Time.Compare), k.Overdue
	})
	return s
}

// combine takes the word of an observer that a gateway is quiet, unless another
// has seen it since it was next due. So a camera may change hubs.
func (t times) combine(g *Gateway, sightings []sighting) {
	for _, s := range sightings {
		if s.last.After(g.Seen) {
			g.Seen = s.last
		}
		if s.picture.After(g.Picture) {
			g.Picture = s.picture
		}
	}
	for _, s := range sightings {
		if g.Seen.Sub(s.last) <= t.quietAfter(s.usual)/2 {
			g.Quiet = g.Quiet || s.quiet
			if s.usual > 0 {
				g.Usual = min(cmp.Or(g.Usual, s.usual), s.usual)
			}
		}
	}
}

// isSpent reports whether a report says that the allowance is spent.
func isSpent(h *peerv1.Health) bool {
	return slices.ContainsFunc(h.GetProblems(), func(p *peerv1.Problem) bool { return p.GetKey() == string(health.Allowance) })
}

// Silence returns the problem of a gateway that is quiet.
func (g Gateway) Silence() health.Problem {
	w, than := health.Quiet, "expected"
	if g.Usual > 0 {
		than = "its usual " + g.Usual.Round(time.Second).String()
	}
	if r := g.Report; r.GetAllowance() > 0 && r.GetSpent() > r.GetAllowance()/5*4 { // the last eighth may have gone unreported
		w = health.QuietNearLimit
	}
	return w.With("", than)
}

// callQuiet brings the verdicts up to date, and has the owner call each member that is overdue, once for each silence.
func (m *Monitor) callQuiet() {
	for _, g := range m.Gateways() {
		call := &peerv1.Health{Number: g.Report.GetNumber(), Run: g.Report.GetRun()}
		if !g.Quiet || !m.opt.Contacts.get(g.ID).Overdue {
			continue
		}
		if last := decode(m.calls.Sent(g.ID)); last == nil || last.Number != call.Number || last.Run != call.Run {
			if err := m.calls.Send(g.ID, call); err != nil {
				m.opt.Log.Warn("cannot ask a quiet member to report", "err", err)
			}
		}
	}
}

func (m *Monitor) checkCall(call message.Message) error {
	if members, _ := m.opt.Fleet.Roster(); members.Owner() != call.From {
		return errNotTheOwner
	}
	return nil
}

func (m *Monitor) takeCall(_, _ message.Message, _ time.Time) {
	m.called.Store(true)
	m.news.Raise()
}
