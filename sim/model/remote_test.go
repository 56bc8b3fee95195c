package model

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	commandRan  = newEffect("a command from the owner ran")
	deskInvited = newEffect("a second desk had the owner invite a gateway")
)

// commands are those that the owner has given a machine.
type commands struct {
	mu    sync.Mutex
	given uint32
	ran   map[string]bool // by their calls
}

// runCommand has the owner retry the machine's queue, or change its priority, and list it.
func (m *machine) runCommand() {
	if m.revoked {
		return
	}
	change := pick(m.world,
		&adminv1.ChangeTransfersRequest{All: true, Change: &adminv1.ChangeTransfersRequest_Retry{Retry: true}},
		&adminv1.ChangeTransfersRequest{All: true, Change: &adminv1.ChangeTransfersRequest_Priority{Priority: pick(m.world, "low", "normal")}})
	m.commands.given++ // which tells this command from all others
	m.owner.bootSafely()
	res, err := m.owner.api.Ask(m.ctx, &adminv1.AskRequest{Target: m.rosterName(), Calls: []*adminv1.Call{
		m.call(adminv1.AdminService_ChangeTransfers_FullMethodName, change),
		m.call(adminv1.AdminService_ListTransfers_FullMethodName, &adminv1.ListTransfersRequest{History: m.commands.given}),
	}})
	m.tell("the owner runs %v on %s: %v, %v", change, m.name, res, err)
	m.must(err)
}

func (w *world) call(method string, req proto.Message) *adminv1.Call {
	data, err := proto.Marshal(req)
	w.must(err)
	return &adminv1.Call{Method: method, Request: data}
}

// inviteFromSecondDesk has a hub run a command on the owner, while either may die. The answer must come, and be true.
func (m *machine) inviteFromSecondDesk() {
	desk, owner := pick(m.world, m.hubs()...), m.owner
	if desk.revoked || desk.removed {
		return
	}
	m.calm()
	m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Set{Set: &adminv1.MemberChange{Member: desk.rosterName(), Admin: new(true)}}})
	m.awaitRoster(desk)
	owner.commands.given++
	guest := fmt.Sprint("guest", owner.commands.given)
	invite := &adminv1.InviteRequest{Name: guest, Settings: &adminv1.MemberSettings{Groups: []string{"only-" + desk.name}}}
	res, err := desk.api.Ask(m.ctx, &adminv1.AskRequest{Target: owner.name, Calls: []*adminv1.Call{m.call(adminv1.FleetService_Invite_FullMethodName, invite)}})
	m.tell("%s has the owner invite %s: %v, %v", desk.name, guest, res, err)
	m.must(err)
	victim := pick(m.world, desk, owner)
	victim.doom(pick(m.world, 6, 15), m.chance(0.7))
	time.Sleep(pick(m.world, 100*time.Millisecond, time.Second, 4*time.Second))
	m.calm()
	var command *adminv1.RemoteCommand
	if !within(10*time.Minute, func() bool {
		command = desk.listCommands(res.Id)[0]
		return command.State != admin.Waiting
	}) {
		m.Fatalf("the owner does not answer %v", command)
	}
	list, err := owner.api.ListMembers(m.ctx, &adminv1.ListMembersRequest{})
	m.must(err)
	invited := slices.ContainsFunc(list.Members, func(member *adminv1.Member) bool { return member.Name == guest })
	if m.tell("%s has the answer %s %s", desk.name, command.State, command.Error); command.State == admin.Answered && !invited {
		m.Fatalf("the owner has answered, and has not invited %s", guest)
	}
	if invited {
		m.done.saw(deskInvited)
		m.changeRoster(&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Remove{Remove: guest}})
	}
}

// listCommands returns those that the machine has given, or only one.
func (m *machine) listCommands(id uint64) []*adminv1.RemoteCommand {
	stream, err := m.api.ListCommands(m.ctx, &adminv1.ListCommandsRequest{Id: id})
	list, err := collect(stream, err, (*adminv1.ListCommandsResponse).GetCommand)
	if m.must(err); id != 0 && len(list) != 1 {
		m.Fatalf("%s lists %v for its command %d", m.name, list, id)
	}
	return list
}

// execute requires that no command runs twice.
func (m *machine) execute(ctx context.Context, n *daemon.Node, from identity.ID, calls []byte, room int) []byte {
	m.commands.mu.Lock()
	if m.commands.ran[string(calls)] {
		m.Errorf("%s runs a command again: %q", m.name, calls)
	}
	if m.commands.ran == nil {
		m.commands.ran = map[string]bool{}
	}
	m.commands.ran[string(calls)] = true
	m.commands.mu.Unlock()
	m.tell("%s runs a command", m.name)
	if m != m.owner {
		m.done.saw(commandRan)
	}
	return admin.Execute(ctx, n, from, calls, room)
}

// forget is told that an image of the disk was put back, which has neither the later commands nor their effects.
func (c *commands) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ran = nil
}

// unansweredCommand describes a command that the owner still waits for, if there is one.
func (m *machine) unansweredCommand() string {
	if m.commands.given == 0 {
		return ""
	}
	m.owner.bootSafely()
	for _, c := range m.owner.listCommands(0) {
		if m.isCalled(c.Gateway) && c.State == admin.Waiting {
			return fmt.Sprint("it has not answered ", c)
		}
	}
	return ""
}
