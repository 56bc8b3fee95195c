package model

import (
	"fmt"
	"slices"
	"strings"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	arrivedFromRenamed = newEffect("files arrived in the folder of their sender's new name")
	arrivedAtRenamed   = newEffect("files arrived at a member that was renamed")
)

// rosterName is what the owner calls the machine now. A hub's replacement takes it over.
func (m *machine) rosterName() string {
	if m.renames == 0 {
		return m.name
	}
	return fmt.Sprint(m.name, "-", m.renames)
}

// rename gives a member a name that nobody has had. The others hear of it when they can.
func (m *machine) rename() {
	// The operator must be able to mend the settings that send to the old name, and the owner must have those that follow it.
	if m.onlyCopy || slices.ContainsFunc(m.machines, func(each *machine) bool { return each.revoked || each.removed }) {
		return
	}
	// A hub that has lost its index knows only by the folder's name which files it must not send back.
	if m.has[forwarding] && m == m.hubs()[1] {
		return
	}
	old := m.rosterName()
	m.renames++
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Set{Set: &adminv1.MemberChange{Member: old, Name: new(m.rosterName())}}})
	for _, other := range m.others(m) {
		if slices.ContainsFunc(other.folders, func(f *folder) bool { return f.managed && !f.isGroup() && slices.Contains(f.machines, m) }) {
			other.configure()
		}
	}
	m.owner.takeBackup() // an earlier one has the member's settings under its old name
}

// nameOf returns the name by which this node lists another, which may be an old one.
func (m *machine) nameOf(other *machine) string {
	if other.renames > 0 {
		if p := m.peer(other.id); p != nil {
			return p.Name
		}
	}
	return other.rosterName()
}

// namesBy returns what an operator types for the target.
func (t target) namesBy(name func(*machine) string) (names []string) {
	if t.isGroup() {
		return t.names
	}
	for _, m := range t.machines {
		names = append(names, name(m))
	}
	return names
}

// checkFolder requires that a file which was sent once all had the roster lies in the folder of its sender's latest name.
func (m *machine) checkFolder(t *transfer, folder string) {
	if !t.last || t.from.renames == 0 {
		return
	}
	if !strings.HasPrefix(folder+"-", t.from.rosterName()+"-") {
		m.Fatalf("%v lies in the folder %s, though its sender is now %s", t, folder, t.from.rosterName())
	}
	m.done.saw(arrivedFromRenamed)
}
