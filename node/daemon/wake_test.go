package daemon_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/internal/outbox"
)

func TestReferencesOfAFlushOutlastThePowerAndTheHub(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		card, disk := faults.NewDisk(t.TempDir(), 1), faults.NewDisk(t.TempDir(), 2)
		gw := w.gateway("gw", camera, func(g *gateway) { g.opt.FS = card.FS() })
		hub := w.gateway("hub", func(g *gateway) {
			g.opt.FS = &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
				if c.Op == durable.Create && strings.Contains(c.Path, "staging") { // so that it is asked while it decodes
					time.Sleep(300 * time.Millisecond)
				}
				return disk.FS().Intercept(c, apply)
			}}
		})
		pair(hub, gw)
		c := newFixedCamera(gw, hub)
		for i := range 3 {
			job := c.shoot(1)
			gw.flush(time.Minute)
			if s := delivered(t, job); i > 0 && (s.WireBytes > shotReferenced || s.Attempts > 1) {
				t.Errorf("wake %d took %d bytes in %d attempts", i, s.WireBytes, s.Attempts)
			}
			synctest.Wait()
			card.Die()
			disk.Die()
			_, _ = gw.Close(), hub.Close() // which fail, with their disks gone
			card.Revive()
			disk.Revive()
			must(t, card.LoseAll())
			hub.start()
			gw.start()
		}
		c.check()
	})
}

func TestWakeTakesFourRoundTrips(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const roundTrip = 2 * time.Second
		w.setShape(path{bytesPerSecond: 10_000_000, delay: roundTrip / 2}.shape)
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		c := newFixedCamera(gw, hub)
		var trips time.Duration
		for range 3 { // the first ones exchange keys and a health report
			gw.restart()
			c.shoot(1)
			f, took := gw.flush(time.Minute)
			if trips = 1 + took/roundTrip; len(f.Waiting) > 0 { // This network has no handshake of TCP's.
				t.Fatalf("%+v", f)
			}
		}
		if c.check(); trips > 4 {
			t.Errorf("it took %d", trips)
		}
	})
}

func TestFirstFileIsCodedBeforeThereIsALink(t *testing.T) {
	for _, overtaking := range []int{0, 4} {
		inBubble(t, func(t *testing.T, w *world) {
			gw, hub := w.gateway("gw", camera), w.gateway("hub")
			pair(hub, gw)
			c := newFixedCamera(gw, hub)
			c.costs("at first", false, 1)
			hub.stop()
			gw.restart()
			before := len(gw.referenceFiles())
			job := c.shoot(1)
			if time.Sleep(time.Hour); len(gw.referenceFiles()) == before {
				t.Error("no reference has followed from it")
			}
			for range overtaking {
				c.shoot(1, func(r *outbox.Request) { r.Priority = outbox.Urgent })
			}
			hub.start()
			if s := delivered(t, job); s.WireBytes > shotReferenced || s.Attempts > 1 {
				t.Errorf("behind %d others, it took %d bytes in %d attempts", overtaking, s.WireBytes, s.Attempts)
			}
			c.check()
		})
	}
}
