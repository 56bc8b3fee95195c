package model

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/edged/edged/sim/wire"
)

// A world is the machines of one episode, and the model of their files.
type world struct {
	*testing.T
	rng      *rand.Rand
	done     *tally
	dir      string
	net      *wire.Network
	machines []*machine

	files     map[string]*file // by content
	transfers []*transfer
	story     story
}

// A story is the operations and the nodes' logs, to be shown after a failure.
type story struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *story) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text.Len() > 20<<20 {
		panic("a node repeats without a pause: " + string(p))
	}
	return s.text.Write(p)
}

func newWorld(t *testing.T, seed uint64, done *tally) *world {
	w := &world{T: t, rng: rand.New(rand.NewPCG(seed, 0)), done: done, files: map[string]*file{}}
	var err error
	// bbolt's own syncs cost nothing in memory.
	if w.dir, err = os.MkdirTemp("/dev/shm", "edged-model"); err != nil { //nolint:usetesting // t.TempDir takes no folder.
		w.dir = t.TempDir()
	}
	w.net = wire.New(wire.Options{Delay: time.Duration(pick(w, 1, 10, 80)) * time.Millisecond, Bandwidth: pick[int64](w, 100e3, 2e6)})
	return w
}

func (w *world) close() {
	for _, m := range w.machines {
		m.halt()
	}
	w.net.Close()
	os.RemoveAll(w.dir)
	if w.Failed() {
		w.Log("\n" + w.story.text.String())
	}
}

func (w *world) tell(format string, args ...any) {
	fmt.Fprintf(&w.story, "%s == %s\n", time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

func pick[T any](w *world, among ...T) T { return among[w.rng.IntN(len(among))] }

// others returns the machines but m, in a random order.
func (w *world) others(m *machine) (others []*machine) {
	for _, i := range w.rng.Perm(len(w.machines)) {
		if w.machines[i] != m {
			others = append(others, w.machines[i])
		}
	}
	return others
}

// play sets up the machines and runs the operations. Each episode leaves out
// about half of the mishaps, so that one kind does not hide another.
func (w *world) play() {
	for _, name := range []string{"a", "b", "c"}[:pick(w, 2, 2, 3)] {
		w.machines = append(w.machines, newMachine(w, name))
	}
	for _, m := range w.machines {
		for w.chance(0.5) {
			m.firstStart()
		}
		m.boot()
	}
	for _, m := range w.machines {
		m.setUp()
	}
	var urn []operation
	for _, op := range operations {
		if w.chance(op.episodes) {
			for range op.weight {
				urn = append(urn, op)
			}
		}
	}
	for range episodeLength {
		op, m := pick(w, urn...), pick(w, w.machines...)
		m.boot()
		w.tell("%s: %s", m.name, op.name)
		op.do(m)
		w.done.add("operations")
		w.done.add("operations: " + op.name)
		time.Sleep(time.Duration(w.rng.Int64N(pick[int64](w, 1, 20, 20, 200, 200, 2000, 2000, 10_000) * 1e6)))
		for _, m := range w.machines {
			if m.down() && w.chance(0.5) {
				m.boot()
			}
		}
	}
}
