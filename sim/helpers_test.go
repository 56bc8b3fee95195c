package sim_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/cheat"
	"github.com/edged/edged/sim/pages"
	"github.com/edged/edged/sim/wire"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A world is a network in simulated time, whose errors end the test.
type world struct {
	*sim.Network
	t    *testing.T
	ctx  context.Context
	sent uint64
}

func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network, err := sim.NewNetwork(wire.Options{})
		must(t, err)
		defer func() { must(t, network.Close()) }()
		network.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		test(t, &world{Network: network, t: t, ctx: ctx})
	})
}

func (w *world) node(name string, wrappers ...cheat.Wrapper) *sim.Node {
	w.t.Helper()
	n, err := w.Add(name, wrappers...)
	must(w.t, err)
	return n
}

func (w *world) pair(a *sim.Node, others ...*sim.Node) {
	w.t.Helper()
	defer w.Pause()()
	for _, b := range others {
		must(w.t, sim.Pair(a, b))
	}
}

// page returns a file that has not been sent before.
func (w *world) page(fidelity codec.Fidelity) sim.Parcel {
	w.sent++
	file := pages.File{Name: fmt.Sprintf("page%d.pgm", w.sent), Data: pages.Draw(w.sent, 64, 48, false).PNM()}
	return sim.Parcel{File: file, Quality: codec.Quality{Fidelity: fidelity, MaxError: codec.DefaultMaxError}}
}

// catch sends files until the cheater is evicted.
func (w *world) catch(sender, cheater *sim.Node, fidelity codec.Fidelity) {
	w.t.Helper()
	for range 100 {
		err := sender.Deliver(w.ctx, cheater, w.page(fidelity))
		if errors.Is(err, daemon.ErrEvicted) {
			return
		}
		must(w.t, err)
	}
	w.t.Fatalf("%s has not evicted %s", sender.Name, cheater.Name)
}

// settle lets all that can happen, happen.
func settle() { time.Sleep(30 * time.Second) }

func (w *world) wantEvicted(judge, peer *sim.Node, want bool) {
	w.t.Helper()
	if p := judge.Peer(peer); p.Evicted != want {
		w.t.Fatalf("%s has evicted %s: %v (%q), want %v", judge.Name, peer.Name, p.Evicted, p.Reason, want)
	}
}
