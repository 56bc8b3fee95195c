package model

import (
	"os"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	backlogWithheld = newEffect("a camera woke, and kept its backlog from a revoked hub")
	hubReplaced     = newEffect("a hub was replaced")
	arrivedAtHeir   = newEffect("files arrived at the replacement of the hub that they were for")
)

func (m *machine) revokeOrReinstate() {
	switch hub := pick(m.world, m.hubs()...); {
	case hub.revoked:
		hub.reinstate()
	case !hub.removed:
		hub.revoke()
	}
}

func (m *machine) revoke() (published bool) {
	m.revoked, m.everRevoked = true, true
	return m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Revoke{Revoke: m.rosterName()}})
}

func (m *machine) reinstate() {
	m.revoked = false
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Reinstate{Reinstate: m.rosterName()}})
}

// revokeDuringSleep requires that a camera learns of a revocation before it
// sends its backlog, though the hub answers sooner than the broker.
func (m *machine) revokeDuringSleep() {
	camera, hub := m.camera(), pick(m.world, m.hubs()...)
	if hub.revoked || hub.removed {
		return
	}
	m.calm()
	putBack := m.broker.copied && m.chance(0.7)
	if putBack {
		// The owner will publish only the second of these again, so the revocation gets the number that the camera last read.
		m.awaitRoster(camera, hub)
		m.broker.copy()
		camera.publishSettings()
		camera.publishSettings()
	}
	m.awaitRoster(camera, hub)
	heal := camera.isolate()
	backlog := []*file{camera.newFile(byName(hub)), camera.newFile(byName(hub))}
	for _, f := range backlog {
		camera.submit(f)
	}
	camera.cutPower()
	heal()
	if putBack {
		m.broker.putBack()
		time.Sleep(30 * time.Second) // for the owner to fill it up again
	}
	if !hub.revoke() {
		return
	}
	m.broker.distance.Store(int64(time.Second))
	defer m.broker.distance.Store(0)
	camera.bootSafely()
	camera.flush(wakeLength)
	time.Sleep(3 * time.Second)
	copies := hub.copies()
	for _, f := range backlog {
		if t := f.transfers[0]; copies[t] > 0 {
			m.Fatalf("%v went to a hub that was revoked while its sender slept", t)
		}
	}
	if p := camera.peer(hub.id); p != nil && p.State != admin.Evicted {
		m.Fatalf("%s has been awake, and has missed the revocation of %v", camera.name, p)
	}
	m.done.saw(backlogWithheld)
}

// removeHub takes a hub away for good. Its replacement comes some operations later.
func (m *machine) removeHub() {
	hub := pick(m.world, m.hubs()...)
	if hub.removed {
		return
	}
	hub.cutPower()
	hub.retire()
	hub.removed, hub.revoked, hub.everRevoked = true, false, true
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Remove{Remove: hub.rosterName()}})
	hub.makeRoom()
	hub.wipe()
	m.must(os.RemoveAll(hub.path("drawer"))) // its spare card
	hub.folders, hub.batches, hub.consumers, hub.reader = nil, nil, nil, reader{}
}

// replace enrols a new node under the name of a removed one.
func (m *machine) replace() {
	m.tell("%s is replaced", m.name)
	m.removed = false
	m.calm()
	m.enrol()
	m.awaitRoster(m)
	m.setUp()
	m.done.saw(hubReplaced)
}
