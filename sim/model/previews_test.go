package model

import (
	"fmt"
	"os"
	"slices"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	originalFetched = newEffect("originals arrived that were fetched")
	offersStayed    = newEffect("offers stayed with a hub that was restarted")
)

func (m *machine) fetchSome() {
	for _, p := range m.previews() {
		if m.chance(0.5) {
			m.fetch(p)
		}
	}
}

// original returns the transfer that a preview stands for.
func (m *machine) original(p *adminv1.Preview) *transfer {
	if f := m.fileNamed(p.Name); f != nil && f.preview && f.transferTo(m) != nil {
		return f.transferTo(m)
	}
	m.Fatalf("%s has a preview that nobody sent there: %v", m.name, p)
	return nil
}

func (m *machine) fetch(p *adminv1.Preview) {
	t := m.original(p)
	t.putBack = false
	for _, each := range t.inPlaceOf() {
		each.fetched = true
	}
	err := errorOf(m.api.FetchOriginals(m.ctx, &adminv1.FetchOriginalsRequest{Names: []string{p.Peer + "/" + p.Name}}))
	m.tell("%s fetches %v: %v", m.name, t, err)
}

// unfinishedFetch describes an original that has been asked for and has not come, if there is any.
func (m *machine) unfinishedFetch() (unfinished string) {
	for _, p := range m.previews() {
		t := m.original(p)
		if t.abandoned {
			continue // its sender has left the fleet
		}
		// A node that was put back may have forgotten a wish, its answer or the file, so the operator repeats the wish.
		switch {
		case p.State == "offered" && m.fetching, t.putBack && (p.State == "requested" || p.State == "coming"):
			m.fetch(p)
		case t.putBack && p.State == "discarded":
			t.putBack = false
			m.discard(p)
		}
		if p.State == "requested" || p.State == "coming" || p.State == "discarded" || p.State == "offered" && m.fetching {
			unfinished = fmt.Sprintf("it waits for %v, and the sender has %v", p, slices.DeleteFunc(t.from.queue(), func(s *adminv1.Transfer) bool { return !t.is(s) }))
		}
	}
	return unfinished
}

// checkPreviews requires that each preview that is listed is there.
func (m *machine) checkPreviews() {
	if !m.has[previews] {
		return
	}
	synctest.Wait()
	for _, p := range m.previews() {
		if _, err := os.Stat(p.Path); p.Path != "" && err != nil {
			m.Errorf("%s lists a preview that is not there: %v", m.name, p)
		} else if p.State != "gone" {
			m.checkPreview(p)
		}
	}
}

// mayBeDropped reports whether offer_retention applies to the file.
func (t *transfer) mayBeDropped() bool {
	return t.to.has[offerRetention] && t.preview && (t.folder == nil || !t.folder.delete)
}

// noteOffers follows the queue. Word that an original is gone may overtake a preview that is still on its way.
func (m *machine) noteOffers() {
	if m.down() || !slices.ContainsFunc(m.transfers, func(t *transfer) bool { return t.from == m && t.preview && !t.wasOffered }) {
		return
	}
	for _, s := range m.queue() {
		for _, t := range m.transfers {
			t.wasOffered = t.wasOffered || s.Status == admin.Offered && t.from == m && t.is(s)
		}
	}
}

// checkOffers requires that each preview on offer has its original in the sender's queue.
// The other way round shows when all is fetched, as an original that stays behind.
func (m *machine) checkOffers() {
	for _, p := range m.previews() {
		t := m.original(p)
		if p.State != "offered" || !t.wasOffered || t.abandoned || t.senderForgot || t.spoiled || t.receiverForgot {
			continue
		}
		if !slices.ContainsFunc(t.from.queue(), t.is) {
			m.Errorf("%s has never been told that %v is no longer on offer", m.name, t)
		}
	}
}

// restartHubWithOffers requires that a short absence does not make a camera pay for its previews again.
func (m *machine) restartHubWithOffers() {
	camera, hubs := m.camera(), m.hubs()
	if len(camera.denied) > 0 || slices.ContainsFunc(hubs, func(hub *machine) bool { return hub.revoked || hub.removed || hub.outOfGroup }) {
		return
	}
	m.calm()
	m.awaitRoster(m.machines...)
	f := camera.newFileOf("jpg", target{[]string{anyHub}, hubs})
	f.preview = true
	camera.submit(f)
	holder := func() *machine {
		for _, s := range camera.queue() {
			if i := slices.IndexFunc(f.transfers, func(t *transfer) bool { return t.is(s) }); i >= 0 && s.Status == admin.Offered {
				return f.transfers[i].to
			}
		}
		return nil
	}
	if !within(time.Minute, func() bool { return holder() != nil }) {
		return // it is behind a backlog
	}
	hub := holder()
	hub.halt()
	camera.submit(camera.newFileOf("jpg", f.target))
	time.Sleep(3 * time.Second)
	hub.bootSafely()
	time.Sleep(5 * time.Second)
	if now := holder(); now != nil && now != hub {
		m.Fatalf("the offer %v has moved, since %s was restarted", f.transferTo(now), hub.name)
	}
	m.done.saw(offersStayed)
}
