package direct

import (
	"math"
	"testing"
	"time"

	"github.com/edged/edged/sim/wire"
)

func TestMessageBehindBulkLeavesWithinASecond(t *testing.T) {
	for _, rate := range []int64{10_000, 50_000, 1_000_000} {
		simulate(t, wire.Options{Bandwidth: rate}, func(t *testing.T, network *wire.Network) {
			camera, hub := startPair(t, network)
			c := camera.conn()
			go flood(c, math.MaxInt)
			time.Sleep(4 * time.Second)
			var worst time.Duration
			for range 5 {
				time.Sleep(730 * time.Millisecond)
				start := time.Now()
				must(t, c.Send(t.Context(), marker()))
				<-hub.arrived
				worst = max(worst, time.Since(start))
			}
			want := min(int(rate/2), largestMessage)
			t.Logf("%d bytes a second: waited %v at worst, with messages of %d bytes", rate, worst, c.MessageSize())
			if worst > time.Second || c.MessageSize() < want*2/3 || c.MessageSize() > want*3/2 {
				t.Errorf("want a second at most, and about %d bytes", want)
			}
		})
	}
}

func TestBulkFillsALongFatLink(t *testing.T) {
	const rate, size = 1_250_000, 20_000_000
	simulate(t, wire.Options{Bandwidth: rate, Delay: 300 * time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, _ := startPair(t, network)
		start := time.Now()
		sent := flood(camera.conn(), size)
		if used := float64(sent) / rate / time.Since(start).Seconds(); used < 0.95 {
			t.Errorf("%.0f%% of the link was used", 100*used)
		}
	})
}

func TestUnsentIsWhatTheSocketNeverTook(t *testing.T) {
	simulate(t, wire.Options{Bandwidth: 20_000}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		c, meter := camera.conn(), camera.opt.Peers.Meter(hub.id())
		before := meter.Out.Load()
		time.AfterFunc(2*time.Second, func() {
			network.Partition("camera")
			network.Cut("camera")
		})
		m := bulk(160 << 10)
		must(t, c.Send(t.Context(), m))
		counted, taken := int64(c.Cost(m))-c.Unsent(), meter.Out.Load()-before
		if counted > taken+100 || counted < taken-maxPayload {
			t.Errorf("%d bytes were counted, and the socket took %d: want them within one record", counted, taken)
		}
	})
}

func TestLinkThatIsCutEveryFourSecondsIsWellUsed(t *testing.T) {
	const rate, cuts = 20_000, 15
	simulate(t, wire.Options{Bandwidth: rate, Delay: 25 * time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		for range cuts {
			time.AfterFunc(4*time.Second, func() { network.Cut("camera") })
			flood(camera.conn(), math.MaxInt)
		}
		used := float64(hub.bulkBytes.Load()) / (rate * 4 * cuts)
		t.Logf("whole messages took %.0f%% of the link", 100*used)
		if used < 0.75 {
			t.Error("want 75%")
		}
	})
}
