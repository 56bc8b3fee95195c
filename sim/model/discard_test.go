package model

import (
	"slices"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	discardedSourceDeleted = newEffect("a watch deleted a source that was discarded", "discard")
	changedArrived         = newEffect("changed originals arrived unasked", changedOriginals)
	unchangedStayed        = newEffect("unchanged originals stayed on offer", changedOriginals)
)

// originals is the API's word for which of them go.
func (o options) originals() string {
	if o.sendChanged {
		return "changed"
	}
	return "asked"
}

// discardSome turns previews down, and now and then thinks better of it.
func (m *machine) discardSome() {
	for _, p := range m.previews() {
		if !m.chance(0.5) {
			continue
		}
		if m.discard(p); m.chance(0.1) {
			m.fetch(p)
		}
	}
}

func (m *machine) discard(p *adminv1.Preview) {
	t := m.original(p)
	t.discarded = true
	err := errorOf(m.api.DiscardOriginals(m.ctx, &adminv1.DiscardOriginalsRequest{Names: []string{p.Peer + "/" + p.Name}}))
	m.tell("%s discards %v: %v", m.name, t, err)
}

// isReleased reports whether the receiver no longer needs the source.
func (t *transfer) isReleased() bool { return t.cameExactly || t.discarded }

// checkChanged requires that an original has come unasked just if it has changed.
func (m *machine) checkChanged() {
	for _, p := range m.previews() {
		if t := m.original(p); t.sendChanged && p.State == "offered" {
			if p.Change == nil || *p.Change >= 0.5 {
				m.Errorf("%v has changed, and is only offered: %v", t, p)
			}
			m.done.saw(unchangedStayed)
		}
	}
	arrivals, err := m.arrivals(new(adminv1.ListArrivalsRequest))
	m.mustRead(err)
	for _, a := range arrivals {
		f := m.fileNamed(a.Name)
		if f == nil || !f.sendChanged || a.Change == nil || slices.ContainsFunc(f.transfers, func(t *transfer) bool { return t.fetched }) {
			continue
		}
		if *a.Change < 0.5 {
			m.Errorf("%v has come unasked, though it has not changed: %v", f.transfers, a)
		}
		m.done.saw(changedArrived)
	}
}
