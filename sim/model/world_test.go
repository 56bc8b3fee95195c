package model

import (
	"context"
	"math/rand/v2"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/sim/wire"
)

// A world is the machines of one episode, and the model of their files.
type world struct {
	*testing.T
	*story
	ctx      context.Context
	seed     uint64
	rng      *rand.Rand
	done     *tally
	webcams  []*webcam
	has      map[string]bool // the episode's traits and operations
	urn      []operation
	fetching bool // the episode is ending, and each original is to be asked for

	dir       string
	net       *wire.Network
	bandwidth int64
	heals     []func() // of partitions

	// The first machine is the camera, and the others are hubs. Yet each sends and receives.
	machines []*machine
	owner    *machine // nil without a fleet, as is the broker
	broker   *broker
	images   int // counts the cameras that have joined by themselves

	files     []*file // by number
	contents  map[string]*file
	transfers []*transfer
	drives    []*drive

	largePictures int // how often some were to be sent
}

func newWorld(t *testing.T, seed uint64, done *tally, story *story, webcams []*webcam) *world {
	w := &world{T: t, story: story, seed: seed, done: done, webcams: webcams, contents: map[string]*file{}}
	ctx, cancel := context.WithTimeout(t.Context(), 12*time.Hour) // for a call that is never answered
	t.Cleanup(cancel)
	w.ctx = ctx
	w.reseed(0)
	w.urn = w.chooseMix()
	var err error
	// bbolt's own syncs cost nothing in memory.
	if w.dir, err = os.MkdirTemp("/dev/shm", "edged-model"); err != nil { //nolint:usetesting // t.TempDir takes no folder.
		w.dir = t.TempDir()
	}
	w.reseed(1)
	if w.bandwidth = pick[int64](w, 100e3, 2e6); w.has[sleeper] {
		w.bandwidth = 50e3
	}
	w.net = wire.New(wire.Options{Delay: time.Duration(pick(w, 1, 10, 80)) * time.Millisecond, Bandwidth: w.bandwidth})
	return w
}

// reseed gives each step its own random numbers. A replay then has the same
// operations, even if the nodes' timing makes one of them draw more.
func (w *world) reseed(step int) { w.rng = rand.New(rand.NewPCG(w.seed, uint64(step))) }

func (w *world) close() {
	for _, m := range w.machines {
		m.stopNode()
	}
	if w.owner != nil {
		w.owner.stopNode()
	}
	if w.broker != nil {
		w.broker.stop()
	}
	synctest.Wait() // for the proxies to stop dialling
	w.net.Close()
	os.RemoveAll(w.dir)
	time.Sleep(time.Minute) // for the last timers of the broker and its clients
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

func pick[T any](w *world, among ...T) T { return among[w.rng.IntN(len(among))] }

func (w *world) camera() *machine { return w.machines[0] }

func (w *world) hubs() []*machine { return w.machines[1:] }

// others returns the machines but m, in a random order.
func (w *world) others(m *machine) (others []*machine) {
	for _, i := range w.rng.Perm(len(w.machines)) {
		if w.machines[i] != m {
			others = append(others, w.machines[i])
		}
	}
	return others
}

// within waits until done reports true, and reports whether it did so in time.
func within(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

// setUp makes the machines, and introduces them to each other.
func (w *world) setUp() {
	size := pick(w, 2, 2, 3)
	if w.has[groups] || w.has[forwarding] {
		size = 3
	}
	for _, name := range []string{"a", "b", "c"}[:size] {
		m := newMachine(w, name)
		w.machines = append(w.machines, m)
		if m.reachable = m != w.camera(); w.has[fleet] || !m.reachable {
			m.reachable = w.chance(0.4)
		}
		w.tell("%s can be dialled: %t", name, m.reachable)
	}
	for _, m := range w.machines {
		for w.chance(0.4) {
			m.firstStart()
		}
		m.boot()
		m.bootSafely()
	}
	if w.has[fleet] {
		w.foundFleet()
	}
	for _, m := range w.machines {
		m.setUp()
	}
}

// play runs the operations.
func (w *world) play() {
	for step := range episodeLength {
		w.reseed(2 + step)
		op, m := pick(w, w.urn...), pick(w, w.machines...)
		pause := time.Duration(w.rng.Int64N(pick[int64](w, 1, 20, 20, 200, 200, 2000, 2000, 10_000) * 1e6))
		if stays := w.chance(0.85); stays && (m.off || m.removed) {
			m = w.camera()
		}
		if m.removed {
			m.replace()
		}
		m.off = false
		m.boot()
		w.tell("step %d, %s: %s", step, m.name, op.name)
		op.do(m)
		w.done.add("operations")
		w.done.add("operations: " + op.name)
		time.Sleep(pause)
		w.checkStep()
		for _, m := range w.machines {
			if step%10 == 9 { // before a mishap lets a cancel lapse
				m.checkCancels()
			}
			switch {
			case m.sleeps() && !m.down() && w.chance(0.4):
				m.switchOff()
			case m.down() && !m.off && !m.removed && w.chance(0.5):
				m.boot()
			}
		}
	}
}

// checkStep checks what must hold at every moment.
func (w *world) checkStep() {
	synctest.Wait()
	for _, m := range w.machines {
		m.noteDeletions()
		m.checkSources()
		m.noteOffers()
	}
	w.camera().checkBill()
}

// calm ends the troubles of the network, the disks and the broker. It leaves the roster as it is.
func (w *world) calm() {
	for _, heal := range w.heals {
		heal()
	}
	w.heals = nil
	for _, m := range w.machines {
		m.firewalled.Store(false)
		m.proxyStopped.Store(false)
		if m.makeRoom(); !m.removed {
			m.bootSafely()
		}
	}
	w.camera().renewAllowance()
	if w.has[fleet] {
		w.broker.start()
		w.owner.bootSafely()
	}
}
