package daemon_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
)

func (g *gateway) lacksMemory() bool {
	for _, p := range g.Health().List() {
		if p.Kind() == "memory" {
			return true
		}
	}
	return false
}

func TestAWantOfMemoryShowsInTheHistoryAndInHealthIfItLasts(t *testing.T) {
	for end, name := range []string{"sender", "receiver"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				short, other := []*gateway{a, b}[end], []*gateway{b, a}[end]
				restartWith := func(memory int64) {
					short.opt.Config.SendMemory, short.opt.Config.ReceiveMemory = memory, memory
					short.restart()
					time.Sleep(time.Second)
				}
				for n := range 3 {
					restartWith(100 << 10) // as a camera that wakes for each picture
					if short.lacksMemory() {
						t.Errorf("health complains after %d pictures", n)
					}
					s := delivered(t, a.send(b, fmt.Sprint(n, ".pgm"), shot(1, uint64(n), shotSide)))
					if s.Format != codec.RouteBytes || !strings.Contains(s.Reason, "memory") {
						t.Errorf("it went as %s, because %q", s.Format, s.Reason)
					}
				}
				if restartWith(100 << 10); !short.lacksMemory() || other.lacksMemory() {
					t.Errorf("health says %v, and at the other end %v", short.Health().List(), other.Health().List())
				}
				if restartWith(64 << 20); short.lacksMemory() {
					t.Error("health complains of a setting that has been raised")
				}
			})
		})
	}
}

// column is like shot, and so narrow that it outgrows a budget which holds its tiles.
func column(n uint64) []byte {
	const width, height = 100, 8100
	square := shot(1, n, 900)
	return append(fmt.Appendf(nil, "P5\n%d %d\n255\n", width, height), square[len(square)-width*height:]...)
}

func TestScenesBeyondTheBudgetAreEncryptedLastThroughRestartsAndDoNotPileUp(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.SendMemory, c.ReceiveMemory = 14<<20, 14<<20 }))
		a.opt.Config.SendMemory = 14 << 20
		var first int64
		for n := range uint64(4) {
			a.restart()
			b.restart()
			time.Sleep(time.Second)
			s := delivered(t, a.send(b, fmt.Sprint("cam/", n, ".pgm"), column(n)))
			if first = max(first, s.WireBytes); s.Attempts != 1 || s.Reason != "" || n > 0 && s.WireBytes > first/2 {
				t.Errorf("picture %d took %d bytes in %d attempts, and the first %d: %s", n, s.WireBytes, s.Attempts, first, s.Reason)
			}
		}
		for _, g := range []*gateway{a, b} {
			g.stop()
			scenes := 0
			for path, content := range g.referenceFiles() {
				if bytes.Count(content, []byte("\x28\xb5\x2f\xfd")) > 1 { // which starts each chunk that zstd writes
					t.Errorf("%s is in the clear", path)
				}
				scenes += strings.Count(path, ".scene.")
			}
			if scenes != 2 {
				t.Errorf("%s keeps %d scenes, want the current one and the one before", g.name, scenes)
			}
			g.start()
		}
		must(t, a.RemovePeer(b.id, false))
		if a.stop(); len(a.referenceFiles()) > 0 {
			t.Error("scenes outlast their peer")
		}
	})
}

func TestLossyPicturesUseReferencesAndPassTheAuditOverARelay(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
		pair(a, b)
		r.attach(a, b)
		r.attach(b, a)
		c := newFixedCamera(a, b)
		bounded := func(r *outbox.Request) { r.Quality = codec.Quality{Fidelity: codec.Bounded, MaxError: 2} }
		alone := delivered(t, c.shoot(1, bounded)) // whose answer says what the peer can take
		for n := range 5 {
			s := delivered(t, c.shoot(1, bounded))
			if s.Fidelity != codec.Bounded || s.Attempts != 1 || n > 1 && s.WireBytes > alone.WireBytes/2 {
				t.Errorf("picture %d went %v for %d bytes in %d attempts, and one alone for %d", n, s.Fidelity, s.WireBytes, s.Attempts, alone.WireBytes)
			}
		}
		a.trusts(b)
	})
}

func TestEachPictureSaysThatMemoryCannotUseItsReference(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		// With no disk for scenes, this holds a picture's tiles and not its scene.
		a.opt.Config.SendMemory, a.opt.Config.ReferenceLimit = 14<<20, 0
		a.restart()
		for n := range uint64(4) {
			s := delivered(t, a.send(b, fmt.Sprint("cam/", n, ".pgm"), column(n)))
			if s.Attempts != 1 || strings.Contains(s.Reason, "without its reference") != (n > 0) || n > 0 && !strings.Contains(s.Reason, "memory") {
				t.Errorf("picture %d took %d attempts, with the reason %q", n, s.Attempts, s.Reason)
			}
		}
		if !a.lacksMemory() {
			t.Errorf("health says %v", a.Health().List())
		}
	})
}
