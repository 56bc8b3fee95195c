package sim_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/cheat"
)

func TestAWrongImageEvictsForGood(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		liar := cheat.NewLiar(cheat.Noise(24), 1)
		a, b := w.node("a"), w.node("b", liar)
		w.pair(a, b)
		w.catch(a, b, codec.Exact)
		if n := liar.FalseReceipts(a.ID); n != 2 {
			t.Errorf("it took %d gross receipts, want 2", n)
		}

		must(t, errors.Join(a.Restart(), b.Restart()))
		must(t, b.Send(w.ctx, a, w.page(codec.Exact)))
		settle()
		w.wantEvicted(a, b, true)
		if err := a.Send(w.ctx, b, w.page(codec.Exact)); !errors.Is(err, daemon.ErrEvicted) {
			t.Errorf("sending to the evicted peer: %v", err)
		}
		if files, _ := fs.Glob(a.Inbox(), "*/*"); len(files) > 0 {
			t.Errorf("the evicted peer delivered %v", files)
		}
		if queued := a.Daemon().Outbox().List(); len(queued) != 1 || liar.FalseReceipts(a.ID) != 2 {
			t.Errorf("the queue is %v, want the one file kept and not sent again", queued)
		}
	})
}

func TestOneChangedPixelEvictsAtEveryFidelity(t *testing.T) {
	for fidelity := range codec.Latent + 1 {
		t.Run(fidelity.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				liar := cheat.NewLiar(cheat.Edit(1), 1)
				a, b := w.node("a"), w.node("b", liar)
				w.pair(a, b)
				must(t, a.Send(w.ctx, b, w.page(fidelity)))
				must(t, sim.Await(w.ctx, func() bool { return a.Peer(b).Points > 0 }))
				must(t, a.Restart()) // which must not wipe the slate
				settle()
				must(t, a.Restart())
				w.wantEvicted(a, b, true)
				if n, delivered := liar.FalseReceipts(a.ID), a.Stats(b).Files; n != 6 || delivered != 0 {
					t.Errorf("%d false receipts and %d files delivered, want 6 and 0", n, delivered)
				}
			})
		})
	}
}

func TestEveryLieEvictsBySixFalseReceipts(t *testing.T) {
	gross := map[string]bool{"discard": true, "preview": true, "noise": true, "drag": true, "replay": true}
	for name, lie := range cheat.Lies {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				liar := cheat.NewLiar(lie, 1)
				a, b := w.node("a"), w.node("b", liar)
				w.pair(a, b)
				w.catch(a, b, codec.Exact)
				want := 6
				if gross[name] {
					want = 2
				}
				if n := liar.FalseReceipts(a.ID); n != want {
					t.Errorf("it took %d false receipts, want %d", n, want)
				}
				var highest float64
				for _, audit := range a.Stats(b).Audits {
					highest = max(highest, audit.Threshold)
				}
				if highest > 1 || name == "drag" && highest == 0 {
					t.Errorf("the threshold for exact files rose to %v; dragging should raise it, but not past 1", highest)
				}
			})
		})
	}
}
