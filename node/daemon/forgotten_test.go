package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/preview"
)

// In these tests one side forgets something, and the two must come to agree again.

func TestPreviewsGoAgainWhenThePeersCountHidesTheirLoss(t *testing.T) {
	t.Parallel()
	// Each mishap begins before the offer of "lost", and strikes after it. The peer's count of files does not fall.
	for name, mishap := range map[string]func(a, b *gateway, start func(*gateway)) (strike func()){
		"a repair loses the preview": func(_, b *gateway, start func(*gateway)) func() {
			return func() {
				must(b.w.t, b.Offers().Remove(b.offers()[1]))
				b.stop()
				must(b.w.t, os.Remove(filepath.Join(b.opt.Dir, "edged.db")))
				start(b)
			}
		},
		"the peer is put back to a copy with more files": func(a, b *gateway, start func(*gateway)) func() {
			b.stop()
			early := b.copyFolder()
			start(b)
			delivered(a.w.t, a.send(b, "1", []byte("1")))
			delivered(a.w.t, a.send(b, "2", []byte("2")))
			b.stop()
			late := b.copyFolder()
			early()
			start(b)
			return func() { late(); start(b) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
				a, b, start := w.connect(relayed)
				kept := a.sendPreview(b, "kept", snapshot(t, 1, 640, 480))
				eventually(t, "it is offered", func() bool { return kept.Status().State == outbox.Offered })
				paid := kept.Status().WireBytes
				strike := mishap(a, b, start)
				a.offer(b, "lost")
				strike()
				a.offer(b, "new") // over a relay, only a receipt can show it
				eventually(t, "each preview is there", func() bool { return len(b.offers()) == 3 && kept.Status().State == outbox.Offered })
				if more := kept.Status().WireBytes - paid; more > paid*3/4 { // a repair also costs a key exchange
					t.Errorf("the preview that the peer kept has cost %d bytes, and then %d", paid, more)
				}
				must(t, b.Offers().Request(b.offers()...))
				eventually(t, "the original has come", func() bool { return b.files()["a/lost"] != nil })
			})
		})
	}
}

func TestASenderThatWasPutBackLearnsWhichOffersWereFetched(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		a.offer(b, "fetched")
		a.offer(b, "kept")
		a.stop()
		putBack := a.copyFolder()
		start(a)
		must(t, b.Offers().Request(b.offers()[0]))
		eventually(t, "the original has come", func() bool { return len(b.files()) == 1 })
		time.Sleep(time.Minute)
		putBack()
		start(a)
		delivered(t, a.send(b, "new", nil))
		eventually(t, "one offer is left", func() bool {
			offered, _ := a.Outbox().Offered()
			return offered == 1 && len(a.Outbox().Totals()) == 0
		})
		b.holds(map[string][]byte{"a/fetched": []byte("fetched"), "a/new": nil})
	})
}

func TestASenderThatWasPutBackIsRefusedOnlyOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		wake := func(name string) (attempts int) {
			a.start()
			defer a.stop()
			return delivered(t, a.send(b, name, nil)).Attempts
		}
		a.stop()
		putBack := a.copyFolder()
		for _, name := range []string{"1", "2", "3"} {
			wake(name)
		}
		putBack()
		if first, second := wake("4"), wake("5"); first != 2 || second != 1 {
			t.Errorf("its first two wakes took %d and %d attempts", first, second)
		}
	})
}

func TestAPreviewsReceiptRepeatsAFetchThatTheSenderHasForgotten(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		a.offer(b, "f")
		must(t, b.Offers().SetState(preview.Requested, b.offers())) // as when its message was confirmed
		a.stop()
		must(t, os.Remove(filepath.Join(a.opt.Dir, "edged.db")))
		start(a)
		a.offer(b, "new") // over a relay, only a receipt starts the questions
		eventually(t, "the original has come", func() bool { return len(b.files()) == 1 })
	})
}

func TestAFreshReceiptOverARelayShowsALossWithoutAPlaceUsedTwice(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(true)
		b.stop()
		putBack := b.copyFolder()
		start(b)
		delivered(t, a.send(b, "forgotten", nil))
		a.stop()
		must(t, os.Remove(filepath.Join(a.opt.Dir, "edged.db")))
		start(a)
		delivered(t, a.send(b, "lost", nil))
		putBack()
		start(b)
		delivered(t, a.send(b, "new", nil))
		a.hasLost("lost")
	})
}

func TestAPeerHearsThatAnOriginalIsGoneWhateverComesBetween(t *testing.T) {
	var commitsLeft atomic.Int32
	failingDisk := faults.New(func(op durable.Op, path string) error {
		if op == durable.Write && filepath.Base(path) == "edged.db" && commitsLeft.Add(-1) == 0 {
			return syscall.EIO
		}
		return nil
	})
	mishaps := map[string]func(t *testing.T, a, b *gateway, cancel func()){
		"it is no peer for a while": func(t *testing.T, a, b *gateway, cancel func()) {
			b.stop()
			cancel()
			must(t, a.Peers().Remove(b.id))
			a.restart()
			a.know(b)
			b.start()
		},
		"both forget their messages, so that a serial comes again": func(t *testing.T, a, b *gateway, cancel func()) {
			must(t, a.Outbox().Cancel(a.offer(b, "earlier").Status().ID))
			time.Sleep(time.Minute)
			must(t, b.Offers().Remove(slices.DeleteFunc(b.offers(), func(o preview.Offer) bool { return o.Name == "f" })...))
			must(t, a.Peers().Remove(b.id))
			must(t, b.Peers().Remove(a.id))
			a.restart()
			b.restart()
			pair(a, b)
			cancel()
		},
		"the sender is put back, and says the same again": func(t *testing.T, a, b *gateway, cancel func()) {
			a.stop()
			putBack := a.copyFolder()
			a.start()
			cancel()
			eventually(t, "it is gone", func() bool { return len(b.offersIn(preview.Gone)) == 1 })
			must(t, b.Offers().SetState(preview.Offered, b.offers())) // as when it is offered again
			putBack()
			a.start()
			cancel()
		},
	}
	for n := range int32(3) {
		mishaps[fmt.Sprint("its commit ", n+1, " fails")] = func(_ *testing.T, _, b *gateway, cancel func()) {
			b.opt.FS = failingDisk
			b.restart()
			time.Sleep(time.Minute)
			commitsLeft.Store(n + 1)
			cancel()
			time.Sleep(time.Minute)
			commitsLeft.Store(0)
			b.restart()
		}
	}
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				id := a.offer(b, "f").Status().ID
				mishap(t, a, b, func() { must(t, a.Outbox().Cancel(id)) })
				eventually(t, "it is gone", func() bool { return slices.Equal(b.offersIn(preview.Gone), []string{"f"}) })
			})
		})
	}
}

func TestFetchesAndWithdrawalsOutlastAFailedWriteWithoutARestart(t *testing.T) {
	failing := func(p *faults.Plan, g *gateway, during func()) {
		g.opt.FS = p.FS
		g.restart()
		time.Sleep(time.Minute)
		p.Arm()
		during()
		time.Sleep(time.Minute)
		p.Disarm()
	}
	t.Run("a withdrawal, and then another", func(t *testing.T) {
		faults.Each(t, func(t *testing.T, p *faults.Plan) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				first, second := a.offer(b, "f").Status().ID, a.offer(b, "g").Status().ID
				failing(p, b, func() { must(t, a.Outbox().Cancel(first)) })
				must(t, a.Outbox().Cancel(second))
				eventually(t, "both are gone", func() bool { return len(b.offersIn(preview.Gone)) == 2 })
			})
		})
	})
	t.Run("a fetch", func(t *testing.T) {
		faults.Each(t, func(t *testing.T, p *faults.Plan) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				a.offer(b, "f")
				failing(p, a, func() { must(t, b.Offers().Request(b.offers()...)) })
				eventually(t, "the original has come", func() bool { return slices.Equal(b.arrivals(), []string{"f"}) })
			})
		})
	})
}

func TestAnExportNamesADamagedOriginalAsLost(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		job := a.offer(b, "f")
		must(t, os.Truncate(a.spooled()[0], 10))
		if err := a.Drive().Export(t.Context(), job.Status().ID, func([]byte) error { return nil }); err == nil {
			t.Error("it was exported")
		}
		a.hasLost("f")
	})
}

// A silentLink says that it answers at once, so a sender prefers it to an older link.
type silentLink struct{ *relayLink }

func (silentLink) Traits() delivery.Traits { return delivery.Traits{AnswersAtOnce: true} }

func TestAnOlderLinksHelloCastsNoDoubtOnLaterOffers(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		job := a.offer(b, "f")
		closed := make(chan struct{})
		newer := silentLink{&relayLink{b.id, nil, make(chan *peerv1.Message, 100), closed, sync.OnceFunc(func() { close(closed) })}}
		go a.Serve(newer)
		synctest.Wait()
		newer.Close()
		time.Sleep(time.Minute)
		if s := job.Status(); s.State != outbox.Offered || s.Attempts != 1 {
			t.Errorf("it is %v after %d attempts", s.State, s.Attempts)
		}
	})
}
