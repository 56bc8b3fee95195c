package model

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var joinedFromImage = newEffect("a camera from an image joined by itself, with one use of its token")

// enrolFromImage has a further camera join by its token file, through power cuts at both ends. It is then renamed and removed.
func (m *machine) enrolFromImage() {
	w, owner := m.world, m.owner
	w.images++
	prefix := fmt.Sprint("image", w.images)
	owner.bootSafely()
	res, err := owner.api.Invite(w.ctx, &adminv1.InviteRequest{Name: prefix, Uses: 2, Settings: &adminv1.MemberSettings{Groups: []string{"spares"}}})
	w.must(err)
	spare := newMachine(w, prefix)
	defer spare.stopNode()
	spare.tokenFile = spare.path("token")
	w.must(os.WriteFile(spare.tokenFile, []byte(res.Token), 0o600))
	spare.bootSafely()
	name := prefix + "-" + spare.node.ID().Short()
	for range w.rng.IntN(4) {
		pick(w, spare, spare, owner).doom(pick(w, 6, 15), w.chance(0.7))
		time.Sleep(pick(w, 100*time.Millisecond, time.Second, 4*time.Second))
		spare.stop()
		spare.bootSafely()
	}
	w.calm()
	owner.bootSafely()
	if !within(10*time.Minute, func() bool { _, err := os.Stat(spare.tokenFile); return err != nil }) {
		w.Fatalf("%s does not join: %v", name, spare.status().GetProblems())
	}
	list, err := owner.api.ListMembers(w.ctx, &adminv1.ListMembersRequest{})
	w.must(err)
	members := slices.DeleteFunc(list.Members, func(m *adminv1.Member) bool { return !strings.HasPrefix(m.Name+"-", prefix+"-") })
	if len(members) != 2 || members[0].UsesLeft != 1 || members[1].Name != name {
		w.Fatalf("%s has joined, and the owner lists %v", name, members)
	}
	w.done.saw(joinedFromImage)

	w.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Set{Set: &adminv1.MemberChange{Member: name, Name: new("renamed")}}})
	for _, name := range []string{"renamed", prefix} {
		w.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Remove{Remove: name}})
	}
}
