package model

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/watch"
)

// A machine is a disk, a clock, and a node that is started again after each death.
type machine struct {
	*world
	name, home string
	id         identity.ID
	disk       *faults.Disk
	clock      atomic.Int64 // how far it is off
	node       *node.Node   // nil while it is halted

	dead       atomic.Bool
	reconnect  atomic.Pointer[func()] // ends the silence of a dead one
	powerOff   bool                   // the next death is a power cut, and not a kill
	lowSpace   bool                   // it starts with less than min_free
	full       bool
	cutShort   bool // a change may have failed since the last power cut
	beforeSync atomic.Pointer[func(folder string)]
	faulted    bool // its disk has refused a change since the node started, or may have

	folders []*folder
	saved
	copy *snapshot
}

// saved is what goes back with a machine's data folder.
type saved struct {
	backup  []byte
	key     uint64 // the lowest number that its sealing key may have
	damaged bool   // its database may have needed a repair
	promises
	doubted bool // it may have lost peers, or evicted them for safety
}

// A folder is where a camera writes.
type folder struct {
	watch.Folder
	to      []*machine
	watched bool // the node has said so, and must remember it
}

func newMachine(w *world, name string) *machine {
	m := &machine{world: w, name: name, home: filepath.Join(w.dir, name)}
	w.must(os.MkdirAll(m.path("spare"), 0o700))
	m.disk = faults.NewDisk(m.path("spare"), w.rng.Uint64())
	m.disk.Skip = func(site string) bool {
		w.done.add("sync at " + site)
		return site == *drop
	}
	return m
}

func (m *machine) path(names ...string) string {
	return filepath.Join(m.home, filepath.Join(names...))
}

func (m *machine) down() bool { return m.node == nil || m.dead.Load() }

// die is the moment of a power cut or a kill. Nobody hears from the node after it.
func (m *machine) die() {
	if !m.dead.Swap(true) {
		m.tell("%s dies", m.name)
		heal := m.net.Partition(m.name)
		m.reconnect.Store(&heal)
	}
}

// doom has the machine die at one of its next changes to the disk.
func (m *machine) doom(within int, powerOff bool) {
	m.powerOff = powerOff
	m.disk.DieAt(1+m.rng.IntN(within), m.die)
}

// halt stops the node, and leaves the disk as its death did, if it had one.
func (m *machine) halt() {
	if m.node != nil {
		m.net.Cut(m.name)
		_ = m.node.Close() // a failing disk fails this too
		m.node = nil
	}
	m.disk.Revive()
	if m.cutShort = m.cutShort || m.faulted || m.dead.Load(); !m.dead.Swap(false) {
		return
	}
	(*m.reconnect.Load())()
	if m.powerOff {
		m.tell("%s has lost power", m.name)
		m.done.add("power cuts")
		m.must(m.disk.PowerCut())
		m.cutShort = false
		m.checkReceipts()
	}
}

// cutPower halts the machine at once.
func (m *machine) cutPower() {
	m.powerOff = true
	m.disk.Die()
	m.die()
	m.halt()
}

// boot gets the node running, through further deaths on the way.
func (m *machine) boot() {
	for risk := 0.25; m.down(); risk = 0.4 {
		killed := m.dead.Load() && !m.powerOff
		m.halt()
		if m.chance(risk) {
			m.doom(pick(m.world, 8, 16, 40), m.chance(0.7))
		}
		// This run builds on what the killed one never synced.
		if m.tryStart(); killed && m.chance(0.5) {
			time.Sleep(pick(m.world, 0, time.Second, 6*time.Second))
			m.cutPower()
		}
	}
}

// tryStart starts the node, or does what its error asks of the operator.
func (m *machine) tryStart() {
	err := m.start()
	m.tell("%s starts: %v", m.name, err)
	switch {
	case err == nil:
		m.checkStart()
	case m.dead.Load():
	case m.full:
		m.makeRoom()
	case m.doubted:
		m.restore()
	default:
		m.Fatalf("%s does not start: %v", m.name, err)
	}
}

func (m *machine) start() error {
	cfg := config.Default()
	cfg.ProgressTimeout, cfg.RetryMax, cfg.WatchSettle, cfg.WatchRescan = 10*time.Second, 5*time.Second, time.Second, 2*time.Second
	listener, err := m.net.Listen(m.name)
	m.must(err)
	inner := m.disk.FS()
	disk := &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
		if before := m.beforeSync.Load(); before != nil && c.Op == durable.SyncDir {
			(*before)(c.Path)
		}
		return inner.Intercept(c, apply)
	}}
	if m.lowSpace {
		disk.MinFree = 1 << 60
	}
	m.faulted = m.full
	m.node, err = node.New(node.Options{
		Dir: m.path("data"), Config: cfg, FS: disk, Listener: listener, RescanOnly: true,
		Now: func() time.Time { return time.Now().Add(time.Duration(m.clock.Load())) },
		Log: slog.New(slog.NewTextHandler(&m.story, &slog.HandlerOptions{Level: slog.LevelDebug})).With("node", m.name),
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address)
			return m.net.Dial(ctx, m.name, host)
		},
	})
	return err
}

// checkStart requires that a node remembers what it has agreed to. Where the
// model lets it forget, the operator puts that right.
func (m *machine) checkStart() {
	n := m.node
	if m.id.IsZero() {
		m.id = n.ID()
	}
	if n.ID() != m.id {
		m.Fatalf("%s has a new ID", m.name)
	}
	if report := n.DB().Repaired(); report != "" && !m.damaged {
		m.Fatalf("%s has repaired a database that nobody damaged: %s", m.name, report)
	}
	if n.KeyCounter() < m.key {
		m.Fatalf("%s has gone back from sealing key %d to %d", m.name, m.key, n.KeyCounter())
	}
	if m.checkPromises(); m.backup == nil {
		return // it is not set up yet
	}
	var err error
	for _, other := range m.others(m) {
		if p, unknown := n.Peers().Get(other.id); !m.doubted {
			m.checkPeer(other)
		} else if unknown != nil {
			err = errors.Join(err, m.know(other))
		} else if p.Evicted {
			err = errors.Join(err, n.Peers().Reinstate(other.id))
		}
	}
	for _, f := range m.folders {
		listed := slices.ContainsFunc(n.Watcher().List(), func(s watch.Status) bool { return s.Path == f.Path })
		if !listed && f.watched {
			m.Fatalf("%s has forgotten its watch on %s", m.name, f.Path)
		} else if !listed {
			err = errors.Join(err, n.Watcher().Add(f.Folder))
		}
		f.watched = err == nil
	}
	if err == nil {
		m.doubted = false
	}
}

func (m *machine) checkPeer(other *machine) {
	if p, err := m.node.Peers().Get(other.id); err != nil || p.Evicted || p.Points > 0 {
		m.Fatalf("%s knows its honest peer %s as %+v", m.name, other.name, p)
	}
}

func (m *machine) know(other *machine) error {
	return m.node.Peers().Add(peers.Peer{Name: other.name, ID: other.id, Address: other.name + ":7447"})
}

// firstStart cuts the power while the node makes its data folder, and then wipes that.
func (m *machine) firstStart() {
	m.doom(12, true)
	m.tryStart()
	m.boot()
	m.halt()
	m.disk.SyncAll()
	m.must(os.RemoveAll(m.path("data")))
	m.id = identity.ID{}
}

// setUp pairs the machine with all others, and takes a first backup.
func (m *machine) setUp() {
	for m.disk.Revive(); m.down(); m.disk.Revive() {
		m.boot()
	}
	for _, other := range m.others(m) {
		m.must(m.know(other))
	}
	m.evictOrTrust()
	m.takeBackup()
}

// list returns the files under a folder of the machine.
func (m *machine) list(names ...string) (paths []string) {
	_ = filepath.WalkDir(m.path(names...), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil // the node may remove a folder meanwhile
	})
	return paths
}
