package model

import (
	"path/filepath"
	"slices"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// membership is what the fleet's owner has decided about a machine.
type membership struct {
	revoked, removed bool
	outOfGroup       bool
	renames          int
	denied           []*machine // it may not send to them
	everRevoked      bool       // or removed
	everLeft         bool       // it has left the group of hubs, or been denied to a sender
	settings
}

// foundFleet starts an owner and a broker, and enrols the machines. Each has a
// group of its own, so that a rule can part any two.
func (w *world) foundFleet() {
	w.owner, w.broker = newMachine(w, "owner"), &broker{world: w, home: filepath.Join(w.dir, brokerHost)}
	w.owner.bootSafely()
	w.must(errorOf(w.owner.api.InitFleet(w.ctx, &adminv1.InitFleetRequest{Name: "owner", Servers: []string{brokerHost + ":4222"}})))
	res, err := w.owner.api.GetServerFiles(w.ctx, &adminv1.GetServerFilesRequest{})
	w.must(err)
	w.broker.install(res.Files)
	w.broker.start()
	for _, m := range w.machines {
		m.enrol()
	}
	for _, m := range w.machines {
		for _, other := range w.others(m) {
			w.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Allow{Allow: m.rule(other)}})
		}
	}
	w.awaitRoster(w.machines...)
	w.owner.takeBackup()
}

func (m *machine) rule(to *machine) *adminv1.Rule {
	return &adminv1.Rule{From: "only-" + m.name, To: "only-" + to.name}
}

func (m *machine) memberSettings() *adminv1.MemberSettings {
	s := &adminv1.MemberSettings{Address: new(m.address()), Groups: []string{"only-" + m.name}}
	if m != m.camera() && !m.outOfGroup {
		s.Groups = append(s.Groups, "hubs")
	}
	return s
}

func (m *machine) enrol() {
	res, err := m.owner.api.Invite(m.ctx, &adminv1.InviteRequest{Name: m.rosterName(), Settings: m.memberSettings()})
	if m.must(err); m.configured {
		m.configure() // or it would get the watches of the one that it replaces
	}
	if !within(5*time.Minute, func() bool {
		err = errorOf(m.api.JoinFleet(m.ctx, &adminv1.JoinFleetRequest{Token: res.Token}))
		m.tell("%s joins: %v", m.name, err)
		return err == nil
	}) {
		m.Fatalf("%s cannot join: %v", m.name, err)
	}
}

func (m *machine) fleetStatus() *adminv1.GetFleetResponse {
	res, err := m.api.GetFleet(m.ctx, &adminv1.GetFleetRequest{})
	m.mustRead(err)
	return res
}

func (m *machine) hasRoster() bool {
	return m.fleetStatus().GetRosterVersion() == m.owner.fleetStatus().GetRosterVersion()
}

func (w *world) awaitRoster(members ...*machine) {
	for _, m := range members {
		if !within(5*time.Minute, m.hasRoster) {
			w.Fatalf("%s does not get the roster: %v", m.name, m.fleetStatus())
		}
	}
}

// changeRoster reports whether the broker has the change already.
func (w *world) changeRoster(change *adminv1.ChangeRosterRequest) (published bool) {
	w.owner.bootSafely()
	res, err := w.owner.api.ChangeRoster(w.ctx, change)
	w.tell("the owner changes the roster, %v: %v, %v", change, res, err)
	w.must(err)
	return res.Published
}

func (m *machine) leaveOrJoinGroup() {
	hub := m.hubs()[1] // the other stays, so that the group stands for somebody
	if hub.removed || hub.revoked {
		return
	}
	hub.outOfGroup, hub.everLeft = !hub.outOfGroup, true
	hub.publishSettings()
}

func (m *machine) publishSettings() {
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Set{Set: &adminv1.MemberChange{Member: m.rosterName(), Settings: m.memberSettings()}}})
}

func (m *machine) denyOrAllow() {
	if len(m.denied) > 0 {
		m.allowAll()
		return
	}
	to := m.others(m)[0]
	m.denied, to.everLeft = append(m.denied, to), true
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Deny{Deny: m.rule(to)}})
}

func (m *machine) allowAll() {
	for _, to := range m.denied {
		m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Allow{Allow: m.rule(to)}})
	}
	m.denied = nil
}

// mendRoster lets everyone send to everyone again.
func (w *world) mendRoster() {
	for _, m := range w.machines {
		if m.removed {
			m.replace()
		}
		if m.revoked {
			m.reinstate()
		}
		m.allowAll()
		if m.settingsLost {
			m.configure()
		}
	}
}

func (m *machine) stopOrStartOwner() {
	if m.owner.down() {
		m.owner.bootSafely()
	} else {
		m.owner.stop()
	}
}

// backUpOrRestoreOwner restores it only while the broker holds all that it has
// done since. Otherwise the manual has the operator repeat that.
func (m *machine) backUpOrRestoreOwner() {
	owner := m.owner
	if owner.bootSafely(); m.chance(0.3) || m.broker.lostData {
		owner.takeBackup()
		return
	}
	m.calm()
	members := slices.DeleteFunc(slices.Clone(m.machines), func(m *machine) bool { return m.revoked || m.removed })
	m.awaitRoster(members...)
	time.Sleep(30 * time.Second) // for its settings to get out
	version := owner.fleetStatus().RosterVersion
	owner.stop()
	owner.restore()
	owner.bootSafely()
	if !within(5*time.Minute, func() bool { return owner.fleetStatus().RosterVersion >= version }) {
		m.Fatalf("the owner does not catch up with roster %d: %v", version, owner.fleetStatus())
	}
	time.Sleep(30 * time.Second) // for the members to tell it their settings
	for _, m := range m.machines {
		m.onlyCopy = m.onlyCopy || m.configured && !slices.Contains(members, m)
	}
	m.done.saw(ownerRestored)
}

var ownerRestored = newEffect("the owner was restored")
