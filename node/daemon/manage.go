package daemon

import (
	"context"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/control/bill"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/remote"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/outbox/target"
	"github.com/edged/edged/node/internal/warnings"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// openManagement builds the parts through which a node is run from afar.
func (n *Node) openManagement() (err error) {
	if err := n.openRemote(); err != nil {
		return err
	}
	n.monitor, err = monitor.Open(monitor.Options{
		DB: n.db, Health: n.health, Peers: n.peers, Contacts: n.contacts, Inbox: n.inbox, Messages: n.messages, Fleet: n.fleet,
		Config: n.opt.Config, Log: n.opt.Log, Connected: n.connected, Work: n.work, Incarnation: n.remote.Incarnation,
		Usage: n.usage, Taken: func(from identity.ID, at time.Time) { n.bill.Take(from, at) },
	})
	if err != nil {
		return err
	}
	n.bill = bill.Open(bill.Options{DB: n.db, Fleet: n.fleet, Report: n.monitor.Report, Now: n.opt.Now, Log: n.opt.Log})
	n.settings, err = settings.Open(settings.Options{
		DB: n.db, Health: n.health, Links: n.links, Messages: n.messages, Fleet: n.fleet, Outbox: n.outbox, Watcher: n.watcher, Monitor: n.monitor,
		Allowance: n.allowance, Config: n.own, LogLevel: n.opt.LogLevel, Log: n.opt.Log,
	})
	return err
}

func (n *Node) openRemote() (err error) {
	opt := remote.Options{
		DB: n.db, Messages: n.messages, Fleet: n.fleet, Config: n.opt.Config, Now: n.opt.Now, Log: n.opt.Log,
		Report: func(id identity.ID) *peerv1.Health { return n.monitor.Report(id) },
	}
	if execute := n.opt.Execute; execute != nil {
		opt.Execute = func(ctx context.Context, from identity.ID, calls []byte, room int) []byte {
			return execute(ctx, n, from, calls, room)
		}
	}
	n.remote, err = remote.Open(opt)
	return err
}

func (n *Node) connected(id identity.ID) bool { return n.links.State(id).Connected }

func (n *Node) work() (w monitor.Work) {
	for _, t := range n.outbox.Totals() {
		w.Files, w.Bytes = w.Files+t.Files, w.Bytes+t.Bytes
	}
	w.OfferedFiles, w.OfferedBytes = n.outbox.Offered()
	a := n.allowance.Status()
	w.Allowance, w.Spent = a.Limit, a.Used
	w.Picture = n.outbox.LastAdded()
	return w
}

// Monitor returns what is known of the health of other nodes.
func (n *Node) Monitor() *monitor.Monitor { return n.monitor }

// Settings returns what a fleet's owner sets on its members.
func (n *Node) Settings() *settings.Store { return n.settings }

// Config returns the settings that the node was started with, its owner's among them.
func (n *Node) Config() config.Config { return n.opt.Config }

// Remote returns the commands that this node runs on others.
func (n *Node) Remote() *remote.Service { return n.remote }

// Warnings returns the latest warnings of the node's log, newest first.
func (n *Node) Warnings() []warnings.Warning { return n.warnings.List() }

// Targets returns what turns names and groups into peers.
func (n *Node) Targets() *target.Resolver { return n.targets }
