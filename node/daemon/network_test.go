package daemon_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/peers"
)

func TestGatewayBehindNATStaysReachableCheaply(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", behindNAT), w.gateway("hub")
		pair(hub, gw)
		time.Sleep(24 * time.Hour)
		// The tap sees a TLS record once, so each stands for a segment and its
		// acknowledgement, with IPv6 and TCP timestamps.
		cost := w.bytes.Load() + w.writes.Load()*2*72
		t.Logf("an idle day: %d bytes of payload, %d with headers, %d connections", w.bytes.Load(), cost, w.dials.Load())
		if cost > 1_000_000 || w.dials.Load() != 1 {
			t.Error("want one connection and under 1 MB")
		}
		start := time.Now()
		delivered(t, hub.send(gw, "f", []byte{1}))
		if time.Since(start) > time.Second {
			t.Errorf("the gateway was reached only after %v", time.Since(start))
		}
		hub.stop()
		time.Sleep(time.Hour)
		hub.start()
		delivered(t, hub.send(gw, "g", []byte{2}))
	})
}

func TestRefusedGatewayRetriesCheaply(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", behindNAT), w.gateway("hub")
		gw.know(hub)
		time.Sleep(24 * time.Hour)
		t.Logf("a day of refusals: %d bytes", w.bytes.Load())
		if w.bytes.Load() > 1_000_000 {
			t.Error("want under 1 MB")
		}
	})
}

func TestOneCutHandshakeDoesNotProlongAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", behindNAT), w.gateway("hub")
		pair(hub, gw)
		delivered(t, gw.send(hub, "f", nil))
		hub.stop()
		time.Sleep(time.Hour)
		w.setShape(path{fate: func(int) error { w.setShape(nil); return errCut }}.shape)
		hub.start()
		time.Sleep(2*gw.opt.Config.RetryMax + time.Second)
		if !gw.Link(hub.id).Connected || w.dials.Load() != 3 {
			t.Errorf("after %d connections: %+v", w.dials.Load(), gw.Link(hub.id))
		}
	})
}

func TestIdleConnectionClosesAndOpensOnDemand(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		time.Sleep(2 * a.opt.Config.IdleTimeout)
		before := w.bytes.Load()
		time.Sleep(time.Hour)
		if a.Link(b.id).Connected || b.Link(a.id).Connected || w.bytes.Load() != before {
			t.Error("idle peers that can dial each other keep talking")
		}
		delivered(t, a.send(b, "f", nil))
	})
}

func TestSilentlyDeadLinkIsNoticed(t *testing.T) {
	for _, busy := range []bool{true, false} {
		inBubble(t, func(t *testing.T, w *world) {
			var dead atomic.Bool
			a, b := w.over(path{bytesPerSecond: 100_000, fate: func(int) error {
				if dead.Load() {
					return errSilent
				}
				return nil
			}})
			w.setShape(nil)
			if busy {
				a.send(b, "f", noise(1, 2_000_000))
				time.Sleep(2 * time.Second)
			}
			dead.Store(true)
			start := time.Now()
			eventually(t, "the gateway dials again", func() bool { return w.dials.Load() == 2 })
			limit := a.opt.Config.ProgressTimeout * 3 / 2
			if !busy {
				limit += a.opt.Config.Keepalive
			}
			if time.Since(start) > limit {
				t.Errorf("busy %v: noticed after %v, want %v", busy, time.Since(start), limit)
			}
			a.drain()
			delivered(t, b.send(a, "back", nil))
		})
	}
}

func TestFileWaitsOnlySecondsOnAConnectionThatANATHasForgotten(t *testing.T) {
	// At 135 s a keepalive has just been lost.
	for _, idle := range []time.Duration{20 * time.Second, 100 * time.Second, 135 * time.Second} {
		for _, forgets := range []bool{true, false} {
			inBubble(t, func(t *testing.T, w *world) {
				var dead atomic.Bool
				a, b := w.over(path{bytesPerSecond: 2000, delay: time.Second, fate: func(int) error {
					if dead.Load() {
						return errSilent
					}
					return nil
				}}, setting(func(c *config.Config) { c.Keepalive = time.Hour })) // the hub's own would not pass either
				w.setShape(nil)
				time.Sleep(4 * time.Second)
				dead.Store(forgets)
				time.Sleep(idle - 4*time.Second)
				start := time.Now()
				delivered(t, a.send(b, "f", noise(1, 40_000)))
				if waited := time.Since(start); forgets && waited > 25*time.Second || !forgets && w.dials.Load() != 1 {
					t.Errorf("idle for %v, forgotten %v: it took %v and %d dials", idle, forgets, waited, w.dials.Load())
				}
			})
		}
	}
}

func TestVerySlowLinkIsNotTakenForDead(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 1200, delay: time.Second})
		const size = 1_500_000
		delivered(t, a.send(b, "f", noise(1, size)))
		if w.dials.Load() != 1 || w.bytes.Load() > size*102/100 {
			t.Errorf("it took %d connections and %d bytes", w.dials.Load(), w.bytes.Load())
		}
	})
}

func TestSmallFilesFillALongLink(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const files, size, rate = 200, 25_000, 2_000_000 / 8
		a, b := w.over(path{bytesPerSecond: rate, delay: 300 * time.Millisecond})
		must(t, a.Peers().Update(b.id, func(p *peers.Peer) { p.Raw = true }))
		start, before := time.Now(), w.bytes.Load()
		for i := range files {
			a.send(b, fmt.Sprint(i), noise(byte(i), size))
		}
		eventually(t, "the last receipt", func() bool { return len(a.Outbox().List()) == 0 })
		history, err := a.Outbox().History(1)
		must(t, err)
		capacity := history[0].Time.Sub(start).Seconds() * rate
		t.Logf("the files alone took %.1f%% of the link; all bytes, both ways, were %.1f%% of it",
			100*files*size/capacity, 100*float64(w.bytes.Load()-before)/capacity)
		if files*size/capacity < 0.9 {
			t.Error("want 90%")
		}
	})
}

func TestSmallFileOvertakesLargeOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 100_000})
		for i := range 3 {
			a.send(b, fmt.Sprint(i), noise(byte(i), 1_000_000))
		}
		time.Sleep(time.Second)
		delivered(t, a.send(b, "small", []byte{1}))
		b.holds(map[string][]byte{"a/first": {}, "a/small": {1}})
	})
}

func TestBandwidthCap(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.BandwidthLimit = 50_000 }))
		for _, way := range [][2]*gateway{{a, b}, {b, a}} {
			start := time.Now()
			delivered(t, way[0].send(way[1], "f", noise(1, 500_000)))
			if d := time.Since(start); d < 9*time.Second || d > 11*time.Second {
				t.Errorf("ten seconds' worth from %s took %v", way[0].name, d)
			}
		}
	})
}

func TestSendingAgainShortensTheBackOff(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		slow := setting(func(c *config.Config) { c.RetryMin, c.RetryMax = time.Hour, time.Hour })
		a, b := w.gateway("a", behindNAT, slow), w.gateway("b")
		a.know(b)
		a.send(b, "f", []byte("x"))
		time.Sleep(10 * time.Minute)
		b.know(a)
		start := time.Now()
		delivered(t, a.send(b, "f", []byte("x")))
		if waited := time.Since(start); waited > 5*time.Minute {
			t.Errorf("it took %v", waited)
		}
		b.holds(map[string][]byte{"a/f": []byte("x")})
	})
}
