// Package daemon wires the parts of a gateway together. A process can run hundreds
// of nodes, over any network that Options.Listener and Options.Dial stand for.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/node/internal/control/bill"
	"github.com/edged/edged/node/internal/control/fetch"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/notice"
	"github.com/edged/edged/node/internal/control/remote"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/hold"
	"github.com/edged/edged/node/internal/models"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/outbox/target"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/proxy"
	"github.com/edged/edged/node/internal/route/direct"
	"github.com/edged/edged/node/internal/sessions"
	"github.com/edged/edged/node/internal/warnings"
	"github.com/edged/edged/node/internal/watch"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
	"github.com/edged/edged/storage/spool"
)

// Options are what a Node is made from. Only Dir is needed.
type Options struct {
	Dir        string        // the data folder
	Config     config.Config // config.Default, if it is zero as a whole
	Passphrase []byte

	// Listener is where peers connect; without one the node only dials. The
	// node closes it, even if New fails.
	Listener net.Listener
	// Dial connects to a peer, the broker or Config.Proxy. The default is TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Wrap, if set, stands between the node and each of its links.
	Wrap func(delivery.Link) delivery.Link
	// FS makes all changes to the data folder. The default keeps Config.MinFree free.
	FS *durable.FS
	// RescanOnly watches folders without the system's events, for which simulated time cannot wait.
	RescanOnly bool
	// Now is the wall clock. It dates things for people. Only an allowance
	// heeds it, and only if it is Synchronized or a peer's clock agrees.
	Now func() time.Time
	// Synchronized reports whether a time server keeps Now right. The default is never.
	Synchronized func() bool
	Log          *slog.Logger
	// LogLevel, if Log heeds it, lets a fleet's owner set the level.
	LogLevel *slog.LevelVar
	// Board is the machine's serial number, if it has one. It shows that a card was copied.
	Board string
	// Execute makes the calls of a command from afar, and returns about room bytes at
	// most. Set it to admin.Execute. Without it the node takes no commands.
	Execute func(ctx context.Context, n *Node, from identity.ID, calls []byte, room int) []byte
}

// A Node is a running daemon, less its admin API.
type Node struct {
	opt Options
	own config.Config // without what a fleet's owner has set

	db        *db.DB
	health    *health.Tracker
	warnings  *warnings.Log
	allowance *allowance.Account
	peers     *peers.Store
	models    *models.Store
	inbox     *inbox.Inbox
	consumers *consumer.Store
	holds     hold.Set
	exchange  *delivery.Exchange
	links     *direct.Manager
	outbox    *outbox.Outbox
	contacts  *monitor.Contacts
	messages  *message.Service
	targets   *target.Resolver
	settings  *settings.Store
	monitor   *monitor.Monitor
	bill      *bill.Book
	remote    *remote.Service
	notices   *notice.Store
	fleet     *fleet.Fleet
	watcher   *watch.Watcher

	offers   *fetch.Fetcher
	flushes  *flushes
	peerNews wake.Broadcast

	// The parts stop in this order. A fleet's settings use the watches to their end, and the watches the queue.
	parts, sources, sending *stage
	close                   func() error
}

// New opens the data folder, making the node's identity if it is new, and
// starts to send and receive.
func New(opt Options) (*Node, error) {
	if reflect.ValueOf(opt.Config).IsZero() {
		opt.Config = config.Default()
	}
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	opt.LogLevel = cmp.Or(opt.LogLevel, new(slog.LevelVar))
	opt.FS = cmp.Or(opt.FS, &durable.FS{MinFree: opt.Config.MinFree})
	if opt.Now == nil {
		opt.Now = time.Now
	}
	if opt.Synchronized == nil {
		opt.Synchronized = func() bool { return false }
	}
	if opt.Dial == nil {
		opt.Dial = proxy.TCP
	}
	opt.Dial = proxy.Through(opt.Dial, opt.Config.Proxy, opt.Config.NoProxy)
	n, err := build(opt)
	if errors.Is(err, db.ErrDamaged) { // a part has met it, and now the database repairs itself
		n, err = build(opt)
	}
	if err != nil {
		if opt.Listener != nil {
			opt.Listener.Close()
		}
		return nil, err
	}
	n.start()
	return n, nil
}

// NewOnHost is New with this machine's own Listener, Synchronized and Board. It listens on Config.Listen, if that is set.
func NewOnHost(opt Options) (_ *Node, err error) {
	serial, _ := os.ReadFile("/sys/firmware/devicetree/base/serial-number") // many ARM boards have one
	opt.Board, opt.Synchronized = string(serial), allowance.SystemSynchronized
	if opt.Config.Listen != "" {
		if opt.Listener, err = net.Listen("tcp", opt.Config.Listen); err != nil {
			return nil, err
		}
	}
	return New(opt)
}

func build(opt Options) (*Node, error) {
	if opt.Dir == "" {
		return nil, errors.New("no data folder is named")
	}
	recent := warnings.New(opt.Now)
	opt.Log = slog.New(slog.NewMultiHandler(opt.Log.Handler(), recent.Handler()))
	n := &Node{opt: opt, warnings: recent, flushes: newFlushes(), parts: newStage(), sources: newStage(), sending: newStage()}
	n.close = sync.OnceValue(n.shutDown)
	err := n.open()
	if err != nil {
		_ = n.stopStages() // nothing has run
		if n.db != nil {
			n.db.Close()
		}
	}
	return n, err
}

// start tells the parts of those that were built after them, and sets them going.
func (n *Node) start() {
	open := n.allowance.Context()
	n.consumers.Start(n.inbox)
	released := n.startHolds()
	n.peers.OnChange(n.peerChanged)
	n.reportRepair()
	for _, p := range n.peers.List() {
		n.health.Resume(health.NoRoom, p.ID.Short())
	}
	n.sending.run(n.outbox.Run)
	n.sources.run(n.watcher.Run, func(ctx context.Context) error { return n.targets.Run(ctx, n.outbox) })
	n.parts.run(n.exchange.Run, n.links.Run, n.allowance.Run, n.messages.Run, n.notices.Run, n.fleet.Run, n.settings.Run, n.monitor.Run, n.saveStats, n.rotateByUse, n.db.Check)
	n.parts.run(n.remote.Run)
	n.parts.spawn(func() { _ = n.fillCatalog() }) // after an error, Find tries again
	n.parts.spawn(n.offers.Resume, func() { n.deleteReleased(released) }, func() { n.followAllowance(open) })
}

func (n *Node) linked(s *delivery.Session) {
	n.outbox.Linked(s)
	n.messages.Linked(s.Peer())
}

// open builds each part from parts that exist.
func (n *Node) open() (err error) {
	opt, cfg := n.opt, n.opt.Config
	if n.db, err = db.Open(opt.Dir, db.Options{FS: opt.FS, Passphrase: opt.Passphrase, Log: opt.Log}); err != nil {
		return err
	}
	n.own, cfg = cfg, settings.AtStart(n.db, cfg)
	n.opt.Config = cfg
	opt.LogLevel.Set(cfg.LogLevel)
	if err := n.warnings.Keep(n.db); err != nil {
		return err
	}
	if n.health, err = health.Open(n.db, cfg); err != nil {
		return err
	}
	n.allowance, err = allowance.Open(allowance.Options{DB: n.db, Health: n.health, Now: opt.Now, Synchronized: opt.Synchronized})
	if err != nil {
		return err
	}
	if n.peers, err = peers.Open(n.db, opt.Now); err != nil {
		return err
	}
	if n.contacts, err = monitor.OpenContacts(n.db, opt.Now, cfg); err != nil {
		return err
	}
	if n.consumers, err = consumer.Open(n.db, n.health, &n.holds, cfg); err != nil {
		return err
	}
	n.inbox, err = inbox.Open(n.db, inbox.Options{
		Quota: cfg.InboxQuota, PartialQuota: cfg.PartialQuota, MaxBytes: cfg.InboxRetention,
		GroupAccess: cfg.GroupAccess, Proofs: cfg.HistoryLimit, Shared: func() bool { return n.peers.Len() > 1 },
		Holds: n.holds.OnArrival, Spared: n.consumers.NoteSpared, WholeBatches: n.consumers.WantBatches,
		Arrived: n.contacts.SawFile, Now: opt.Now, Log: opt.Log,
	})
	if err != nil {
		return err
	}
	outgoing, err := spool.Open(n.db, opt.Log)
	if err != nil {
		return err
	}
	n.models = models.New(n.db)
	previews, err := preview.Open(n.db, cfg.InboxQuota, cfg.GroupAccess)
	if err != nil {
		return err
	}
	if n.inbox.Rebuilt() {
		if err := previews.ForgetArrived(n.inbox); err != nil {
			return err
		}
	}
	n.exchange = delivery.New(delivery.Options{
		DB: n.db, Peers: n.peers, Inbox: n.inbox, Spool: outgoing, Models: n.models, Previews: previews, Allowance: n.allowance,
		Health: n.health, Config: cfg, Log: opt.Log,
		On: delivery.Handlers{
			Linked: n.linked, Reply: func(r *delivery.Reply) { n.outbox.TakeReply(r) }, Bulletin: n.takeBulletin,
			Room: n.reportRoom, Outdated: n.reportOutdated, KeyForgotten: n.newKeyRecovery(),
		},
	})
	n.links, err = direct.New(direct.Options{
		Key: n.db.Identity(), Peers: n.peers, Sessions: sessions.New(n.db), Config: cfg,
		Listener: opt.Listener, Dial: opt.Dial, Health: n.health, Allowance: n.allowance, Log: opt.Log,
		Serve: n.serveConn, Introduce: n.introduce, Unreachable: func(peer identity.ID, err error) { n.outbox.Unreachable(peer, err) },
	})
	if err != nil {
		return err
	}
	n.messages = message.New(message.Options{
		DB: n.db, Peers: n.peers, Exchange: n.exchange, Want: n.links.Want, Retry: cfg.ProgressTimeout, Log: opt.Log,
	})
	n.notices, err = notice.Open(notice.Options{
		DB: n.db, Peers: n.peers, Messages: n.messages, Config: cfg, Log: opt.Log,
		Announce: func() { n.fleet.Announce() }, Witness: func() bool { return n.fleet.Witness() },
	})
	if err != nil {
		return err
	}
	n.fleet, err = fleet.Open(fleet.Options{
		DB: n.db, Health: n.health, Peers: n.peers, Messages: n.messages, Notices: n.notices, Config: cfg, Log: opt.Log, Now: opt.Now,
		Dial: n.links.Dial, Date: n.hearBroker, WantsDate: n.wantsBrokersDate, Serve: n.Serve, Direct: n.connected, Room: n.allowance.OrdinaryRoom,
		Auditing: func(peer identity.ID) bool { return n.outbox.Auditing(peer) },
		Reported: func(id identity.ID) bool { return n.monitor.Report(id) != nil }, Board: opt.Board,
		Renamed: func(tx *db.Tx, fleet identity.ID, from, to string) error {
			return n.settings.Rename(tx, fleet, from, to)
		},
	})
	if err != nil {
		return err
	}
	n.targets, err = target.Open(target.Options{DB: n.db, Health: n.health, Peers: n.peers, Links: n.links, Fleet: n.fleet, Config: cfg, Log: opt.Log})
	if err != nil {
		return err
	}
	n.outbox, err = outbox.Open(n.sending.ctx, outbox.Options{
		DB: n.db, Peers: n.peers, Spool: outgoing, Exchange: n.exchange, Health: n.health, Config: cfg, Now: opt.Now, Log: opt.Log,
		Allowance: n.allowance, Want: n.links.Want, Relay: n.targets, Explain: n.targets.Explain,
		Withdrew:  func(peer identity.ID) { n.offers.TellGone(peer) },
		Retention: func(folder string) int64 { return n.watcher.Retention(folder) },
	})
	if err != nil {
		return err
	}
	n.offers, err = fetch.Open(fetch.Options{DB: n.db, Store: previews, Peers: n.peers, Messages: n.messages, Log: opt.Log, Outbox: n.outbox})
	if err != nil {
		return err
	}
	n.watcher, err = watch.Open(n.sources.ctx, watch.Options{
		DB: n.db, Peers: n.peers, Outbox: n.outbox, Targets: n.targets, Managed: cfg.Managed, Inbox: n.inbox, Health: n.health, Holds: &n.holds,
		Settle: cfg.WatchSettle, Rescan: cfg.WatchRescan, RescanOnly: opt.RescanOnly, Log: opt.Log,
		Deleting: func() { n.db.KeepHeadroom(); outgoing.KeepReserve() },
	})
	if err != nil {
		return err
	}
	return n.openManagement()
}

// Close stops the node. Unfinished transfers go on at its next start.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	err := n.stopStages()
	n.exchange.SaveReferences()
	n.peers.SaveStatsLater(0)
	return errors.Join(err, n.allowance.Settle(), n.db.Sync(), n.db.Close())
}

func (n *Node) stopStages() error {
	return errors.Join(n.parts.stop(), n.sources.stop(), n.sending.stop())
}

// Serve sends and receives over a link until it ends. The node's own
// connections come here, and so may a relay.
func (n *Node) Serve(l delivery.Link) {
	if l.Traits().AnswersAtOnce {
		n.contacts.Saw(l.Peer())
		l = n.fleet.Guard(l)
	}
	if n.opt.Wrap != nil {
		l = n.opt.Wrap(l)
	}
	n.exchange.Serve(n.parts.ctx, l)
}

func (n *Node) peerChanged(before, after peers.Peer) {
	id := cmp.Or(after.ID, before.ID)
	if after.Evicted && !before.Evicted {
		n.opt.Log.Warn("evicted a peer", "peer", after.Name, "reason", after.Reason)
	}
	if before.ID != after.ID || before.Evicted != after.Evicted || before.Address != after.Address || before.Direction != after.Direction {
		n.links.Reset(id)
	}
	if after.ID.IsZero() {
		n.inbox.DropPartials(id)
		n.exchange.Forget(id)
		n.reportRoom(id, true)
		n.reportOutdated(id, false)
	}
	if after.ID.IsZero() || after.NoReferences {
		n.exchange.DropReferences(id)
	}
	n.outbox.PeerChanged(id)
	n.notices.PeerChanged()
	n.targets.PeerChanged()
	n.fleet.PeerChanged(before, after)
	n.peerNews.Raise()
}

// PeersChanged returns a channel that is closed at the next change to a peer.
func (n *Node) PeersChanged() <-chan struct{} { return n.peerNews.Next() }

func (n *Node) saveStats(ctx context.Context) error {
	tick := time.NewTicker(time.Minute)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if err := n.peers.SaveStats(16 << 10); err != nil {
				n.opt.Log.Warn("cannot save the peers' counters", "err", err)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// ID returns the node's ID.
func (n *Node) ID() identity.ID { return n.db.Identity().ID() }

// Addr returns where the node listens, or nil.
func (n *Node) Addr() net.Addr {
	if n.opt.Listener == nil {
		return nil
	}
	return n.opt.Listener.Addr()
}

// DB returns the database, which holds the keys. If it reports damage, close
// the node: the next New repairs it.
func (n *Node) DB() *db.DB { return n.db }

// Health returns what is wrong with the node.
func (n *Node) Health() *health.Tracker { return n.health }

// Peers returns the peer store. Its changes take effect at once.
func (n *Node) Peers() *peers.Store { return n.peers }

// Outbox returns the outgoing files.
func (n *Node) Outbox() *outbox.Outbox { return n.outbox }

// Notices returns what the peers say of each other.
func (n *Node) Notices() *notice.Store { return n.notices }

// Watcher returns the watched folders.
func (n *Node) Watcher() *watch.Watcher { return n.watcher }

// Fleet returns the node's part in a fleet, which may be none.
func (n *Node) Fleet() *fleet.Fleet { return n.fleet }

// Inbox returns the files that have arrived.
func (n *Node) Inbox() *inbox.Inbox { return n.inbox }

// Consumers returns the places of the programs that handle arrivals.
func (n *Node) Consumers() *consumer.Store { return n.consumers }

// Offers returns the previews that peers have sent in place of files.
func (n *Node) Offers() *fetch.Fetcher { return n.offers }

// Models returns the site models.
func (n *Node) Models() *models.Store { return n.models }

// Arriving lists the files that are still arriving.
func (n *Node) Arriving() []delivery.Arriving { return n.exchange.Arriving() }

// ReceiveBudget returns the memory for working on received images.
func (n *Node) ReceiveBudget() *codec.Budget { return n.exchange.ReceiveBudget() }

// Link says whether a peer is connected, or why not.
func (n *Node) Link(id identity.ID) direct.State { return n.links.State(id) }

// ErrQueued says that a peer was not removed because files wait for it.
var ErrQueued = errors.New("files are still queued for the peer")

// RemovePeer unpairs from a peer. With force, it cancels the files queued for it.
func (n *Node) RemovePeer(id identity.ID, force bool) error {
	if p, _ := n.peers.Get(id); p.Listing.Paired {
		return fmt.Errorf("%w: %s comes from the fleet's roster; evict it here, or have the owner change the roster", peers.ErrInvalid, p.Name)
	}
	for s, err := range n.outbox.All() {
		if err != nil {
			return err
		}
		if s.Peer != id {
			continue
		}
		if !force {
			return fmt.Errorf("%w: wait for them, or drop them with --force", ErrQueued)
		}
		if err := n.outbox.Dequeue(s.ID); err != nil && !errors.Is(err, outbox.ErrNotFound) {
			return err
		}
	}
	return n.peers.Remove(id)
}
