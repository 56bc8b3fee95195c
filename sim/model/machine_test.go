package model

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
)

var powerCuts = newEffect("power cuts")

// A machine is a disk, a clock, and a node that is started again after each death.
type machine struct {
	*world
	name, home string
	id         string
	tokenFile  string
	disk       *faults.Disk
	clock      atomic.Int64 // how far it is off
	node       *daemon.Node // nil while it is halted
	api        *api
	ready      bool // it has been set up
	off        bool // it stays halted for some operations

	reachable    bool // it has an address
	firewalled   atomic.Bool
	proxyStopped atomic.Bool

	dead       atomic.Bool
	reconnect  atomic.Pointer[func()] // ends the silence of a dead one
	powerOff   bool                   // the next death is a power cut, and not a kill
	lowSpace   bool                   // it starts with less than min_free
	full       bool
	capacity   atomic.Int64 // of its card, or 0 for no limit
	cutShort   bool         // a change may have failed since the last power cut
	beforeSync atomic.Pointer[func(folder string)]
	faulted    bool // its disk has refused a change since the node started, or may have

	membership
	bill      bill
	commands  commands
	folders   []*folder
	lasting   []*transfer // of its watches, which were cancelled
	batches   []*batch
	consumers []*consumer
	reader    reader
	deletions deletions
	saved
	copy *snapshot
}

func newMachine(w *world, name string) *machine {
	m := &machine{world: w, name: name, home: filepath.Join(w.dir, name)}
	w.must(os.MkdirAll(m.path("spare"), 0o700))
	w.must(os.MkdirAll(m.path("cards"), 0o700))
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

func (m *machine) down() bool { return m.node == nil || m.dead.Load() || m.metDamage() }

// metDamage reports whether the daemon would exit, for its service to start it again.
// A start checks only a slice of a large database, so damage may show later.
func (m *machine) metDamage() bool {
	if m.node == nil || !m.damaged {
		return false
	}
	select {
	case <-m.node.DB().Failed():
		return true
	default:
		return false
	}
}

// troubled reports whether the node has a reason to fail at what it is asked.
func (m *machine) troubled() bool { return m.down() || m.faulted || m.lowSpace }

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

func (m *machine) stopNode() {
	if m.node != nil {
		m.net.Cut(m.name)
		m.api.close()
		_ = m.node.Close() // a failing disk fails this too
		m.node = nil
	}
}

// halt stops the node, and leaves the disk as its death did, if it had one.
func (m *machine) halt() {
	repairs := m.metDamage()
	if m.stopNode(); repairs {
		m.forgetHistory()
	}
	m.disk.Revive()
	m.noteDeletions()
	if m.cutShort = m.cutShort || m.faulted || m.dead.Load(); !m.dead.Swap(false) {
		return
	}
	(*m.reconnect.Load())()
	if m.powerOff {
		m.tell("%s has lost power", m.name)
		m.done.saw(powerCuts)
		m.must(m.disk.PowerCut())
		m.cutShort = false
		m.noteUndoneDeletions()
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

// stop halts the machine, by a power cut or in good order.
func (m *machine) stop() {
	if m.chance(0.6) {
		m.cutPower()
	} else {
		m.halt()
	}
}

// boot gets the node running, through further deaths on the way.
func (m *machine) boot() {
	for risk := 0.2; m.down(); risk = 0.4 {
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

// bootSafely gets the node running with no death or failed write ahead of it.
func (m *machine) bootSafely() {
	if synctest.Wait(); !m.down() {
		m.disk.Revive()
	}
	for m.down() {
		m.halt()
		m.tryStart()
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

func (m *machine) start() (err error) {
	options := daemon.Options{
		Dir: m.path("data"), Config: m.config(), FS: m.fileSystem(), Dial: m.dial, RescanOnly: true, Log: m.logger(m.name), Execute: m.execute,
		Now: func() time.Time { return time.Now().Add(time.Duration(m.clock.Load())) },
	}
	if m.reachable {
		options.Listener, err = m.net.Listen(m.name)
		m.must(err)
	}
	m.faulted = m.full
	if m.node, err = daemon.New(options); err == nil {
		m.api = m.serveAPI()
	}
	return err
}

func (m *machine) config() config.Config {
	cfg := config.Default()
	cfg.ProgressTimeout, cfg.RetryMax, cfg.WatchSettle, cfg.WatchRescan = 10*time.Second, 5*time.Second, time.Second, 2*time.Second
	cfg.Keepalive, cfg.Heartbeat, cfg.QuietAfter = 20*time.Second, 150*time.Second, 25*time.Second
	cfg.FailoverAfter, cfg.StuckAfter = 25*time.Second, 15*time.Minute
	cfg.Managed, cfg.RemoteAdmin = []string{m.path("cards")}, true
	cfg.JoinTokenFile = m.tokenFile
	if m.has[littleMemory] {
		cfg.SendMemory, cfg.ReceiveMemory = m.memory(), m.memory()
	}
	if m.has[retention] {
		cfg.InboxRetention = 30_000
	}
	if m.has[offerRetention] {
		cfg.OfferRetention = 10_000
	}
	if m.hasProxy() {
		cfg.Proxy, cfg.NoProxy = "http://"+proxyLogin+"@"+proxyHost+":3128", []string{unproxied}
	}
	if m.isMetered() {
		cfg.Allowance = allowance
	}
	return cfg
}

// fileSystem lets the model see each change on its way to the disk.
func (m *machine) fileSystem() *durable.FS {
	disk := m.disk.FS()
	// A small card has a small reserve, which is quick to make and to copy.
	files := &durable.FS{Size: 6 << 20, Free: m.free, Intercept: func(c *durable.Change, apply func() error) error {
		if before := m.beforeSync.Load(); before != nil && c.Op == durable.SyncDir {
			(*before)(c.Path)
		}
		m.noteScene(c)
		if err := m.checkRoom(c); err != nil {
			return err
		}
		return disk.Intercept(c, m.recordingDeletion(c, apply))
	}}
	if files.MinFree = config.Default().MinFree; m.lowSpace {
		files.MinFree = 1 << 60
	}
	return files
}

// firstStart cuts the power while the node makes its data folder, and then wipes that.
func (m *machine) firstStart() {
	m.doom(12, true)
	m.tryStart()
	m.boot()
	m.wipe()
}

func (m *machine) wipe() {
	m.halt()
	m.disk.SyncAll()
	m.must(os.RemoveAll(m.path("data")))
	m.id, m.ready, m.saved, m.copy = "", false, saved{}, nil
}

// setUp follows the enrolment, or pairs the machine with all others. It then takes a first backup.
func (m *machine) setUp() {
	m.bootSafely()
	for _, other := range m.others(m) {
		if !m.has[fleet] {
			m.must(m.pairWith(other))
		}
	}
	if m.has[forwarding] && m == m.hubs()[0] {
		m.folders = append(m.folders, m.forwardingWatch())
	}
	m.addWatches()
	m.evictOrTrust()
	m.takeBackup()
	m.ready = true
}

func (m *machine) setClock() {
	m.clock.Store(int64(time.Duration(m.rng.IntN(80)-35) * 365 * 24 * time.Hour))
	m.camera().bill.waived = true // two wrong clocks may agree on a new month
}

// killAtSync passes a file to or from the machine, which dies with a rename made and not synced.
func (m *machine) killAtSync() {
	other := m.others(m)[0]
	if other.removed {
		return
	}
	other.boot()
	var left atomic.Int32
	left.Store(1 + m.rng.Int32N(3))
	kill := func(string) {
		if left.Add(-1) == 0 {
			m.disk.Die()
			m.die()
		}
	}
	m.powerOff = false
	m.beforeSync.Store(&kill)
	if m.chance(0.5) {
		m.submit(m.newFile(byName(other)))
	} else {
		other.submit(other.newFile(byName(m)))
	}
	time.Sleep(time.Second)
	synctest.Wait()
	m.beforeSync.Store(nil)
	m.boot()
}
