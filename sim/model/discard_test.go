package model

import (
	"slices"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	discardedSourceDeleted = newEffect("a watch deleted a source that was discarded")
	changedArrived         = newEffect("changed originals arrived unasked")
	unchangedStayed        = newEffect("unchanged originals stayed on offer")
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

// reviewCard has a watch that deletes take a picture, which its receivers discard one after the other.
func (m *machine) reviewCard() {
	m.calm()
	i := slices.IndexFunc(m.folders, func(f *folder) bool { return f.kind == card && !f.managed && f.preview && !f.sendChanged && f.delete })
	if i < 0 {
		i = len(m.folders)
		f := m.newFolder()
		f.preview, f.sendChanged, f.delete, f.everDeletes = true, false, true, true
		m.addWatches()
	}
	for _, t := range m.writePicture(m.folders[i]).transfers {
		if p := t.awaitPreview(); p != nil {
			t.to.discard(p)
			time.Sleep(3 * time.Second)
			m.checkSources()
		}
	}
}

// sendStillScene sends enough pictures of one scene for the last to count as unchanged.
func (m *machine) sendStillScene() {
	m.calm()
	var f *file
	for range 6 {
		f = m.newFileOf("jpg", byName(m.others(m)[0]))
		f.preview, f.sendChanged = true, true
		m.submit(f)
	}
	if t := f.transfers[0]; t.awaitPreview() != nil {
		t.to.checkChanged()
	}
}

// awaitPreview returns nil if none comes soon.
func (t *transfer) awaitPreview() (found *adminv1.Preview) {
	within(20*time.Second, func() bool {
		if t.to.down() {
			return false
		}
		for _, p := range t.to.previews() {
			if t.to.original(p) == t {
				found = p
			}
		}
		return found != nil
	})
	return found
}

func (m *machine) discard(p *adminv1.Preview) {
	t := m.original(p)
	t.discarded = true
	err := errorOf(m.api.DiscardOriginals(m.ctx, &adminv1.DiscardOriginalsRequest{Names: []string{p.Peer + "/" + p.Name}}))
	m.tell("%s discards %v: %v", m.name, t, err)
}

// cancelRevivedOffers cancels each offer that had ended before its sender went back, and that the receiver can no longer
// ask for. A sender that has forgotten no delivery has no sign that it went back.
func (m *machine) cancelRevivedOffers(queue []*adminv1.Transfer) {
	for _, t := range m.transfers {
		ended := t.discarded || t.everCancelled || t.mayBeDropped() || t.spoiled && t.everDestroyed
		if t.from != m || !t.senderForgot || !ended {
			continue
		}
		i := slices.IndexFunc(queue, func(s *adminv1.Transfer) bool { return t.is(s) && s.Status == admin.Offered })
		if i < 0 || t.exported || slices.ContainsFunc(t.to.previews(), func(p *adminv1.Preview) bool { return p.State != "gone" && t.to.original(p) == t }) {
			continue
		}
		err := errorOf(m.api.CancelTransfer(m.ctx, &adminv1.CancelTransferRequest{Id: queue[i].Id}))
		m.tell("%s cancels the revived offer %v: %v", m.name, t, err)
		t.cancel()
		m.done.add("offers: cancelled, since they had ended before their sender went back")
	}
}

// isReleased reports whether the receiver no longer needs the source.
func (t *transfer) isReleased() bool { return t.cameExactly || t.discarded }

// checkChanged requires that an original has come unasked just if it has changed.
func (m *machine) checkChanged() {
	for _, p := range m.previews() {
		if t := m.original(p); t.sendChanged && p.State == "offered" {
			if (p.Change == nil || *p.Change >= 0.5) && !m.has[metered] { // an allowance may keep it back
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
