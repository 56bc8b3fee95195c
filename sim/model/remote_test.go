package model

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var commandRan = newEffect("a command from the owner ran", "run a command from the desk")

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
	call := func(method string, req proto.Message) *adminv1.Call {
		data, err := proto.Marshal(req)
		m.must(err)
		return &adminv1.Call{Method: method, Request: data}
	}
	m.commands.given++ // which tells this command from all others
	m.owner.bootSafely()
	res, err := m.owner.api.Ask(m.ctx, &adminv1.AskRequest{Target: m.name, Calls: []*adminv1.Call{
		call(adminv1.AdminService_ChangeTransfers_FullMethodName, change),
		call(adminv1.AdminService_ListTransfers_FullMethodName, &adminv1.ListTransfersRequest{History: m.commands.given}),
	}})
	m.tell("the owner runs %v on %s: %v, %v", change, m.name, res, err)
	m.must(err)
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
	m.done.saw(commandRan)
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
	stream, err := m.owner.api.ListCommands(m.ctx, &adminv1.ListCommandsRequest{})
	list, err := collect(stream, err, (*adminv1.ListCommandsResponse).GetCommand)
	m.must(err)
	for _, c := range list {
		if c.Gateway == m.name && c.State == admin.Waiting {
			return fmt.Sprint("it has not answered ", c)
		}
	}
	return ""
}
