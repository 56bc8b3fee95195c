package direct

import (
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/sessions"
	"github.com/edged/edged/sim/wire"
)

// maxResumed is what a resumed connection may cost, both ways. A hybrid key share alone is nearly that.
const maxResumed = 2500

// wakeCost restarts the camera, and returns the bytes that it takes to connect.
func wakeCost(camera, hub *host) int64 {
	camera.Close()
	meter := camera.opt.Peers.Meter(hub.id())
	before := meter.In.Load() + meter.Out.Load()
	camera.start()
	start := time.Now()
	camera.conn()
	if waited := time.Since(start); waited > camera.opt.Config.RetryMin/2 {
		camera.t.Errorf("connecting took %v, as with a back-off", waited)
	}
	time.Sleep(time.Second)
	return meter.In.Load() + meter.Out.Load() - before
}

func TestConnectionResumesAcrossRestartsAndYears(t *testing.T) {
	simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		for range 3 {
			camera.Close()
			hub.Close()
			time.Sleep(10 * 365 * 24 * time.Hour)
			hub.start()
			cost := wakeCost(camera, hub)
			t.Logf("a resumed connection: %d bytes", cost)
			if cost > maxResumed {
				t.Errorf("want at most %d", maxResumed)
			}
		}
	})
}

func TestEvery64thHandshakeIsFull(t *testing.T) {
	simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		for i := 1; i <= 66; i++ {
			if cost := wakeCost(camera, hub); (cost > maxResumed) != (i == 64) {
				t.Errorf("connection %d cost %d bytes", i, cost)
			} else if i == 64 {
				t.Logf("a full handshake: %d bytes", cost)
			}
		}
	})
}

func TestTicketThatCannotBeUsedOnceGivesAFullHandshakeAtOnce(t *testing.T) {
	mishaps := map[string]func(camera, hub *host){
		"the hub lost it": func(camera, hub *host) { must(t, hub.opt.Sessions.Forget(camera.id())) },
		"it was used before": func(camera, hub *host) {
			used := camera.opt.Sessions.Get(hub.id(), sessions.ClientTicket)
			wakeCost(camera, hub)
			must(t, camera.opt.Sessions.Put(hub.id(), sessions.ClientTicket, used))
		},
		"the hub cannot overwrite it":    func(_, hub *host) { hub.readOnly.Store(true) },
		"the camera cannot overwrite it": func(camera, _ *host) { camera.readOnly.Store(true) },
	}
	for name, mishap := range mishaps {
		simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
			camera, hub := startPair(t, network)
			mishap(camera, hub)
			if cost := wakeCost(camera, hub); cost <= maxResumed {
				t.Errorf("%s, and it was resumed in %d bytes", name, cost)
			}
			camera.readOnly.Store(false)
			hub.readOnly.Store(false)
			for tries := 0; wakeCost(camera, hub) > maxResumed; tries++ {
				if tries > 16 {
					t.Fatalf("%s, and no connection was resumed again", name)
				}
			}
		})
	}
}

func TestEvictedPeerCannotResume(t *testing.T) {
	simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		camera.Close()
		time.Sleep(time.Second)
		last := hub.last
		ticket := hub.opt.Sessions.Get(camera.id(), sessions.ServerTicket)
		must(t, hub.opt.Peers.Evict(camera.id(), "a test"))
		if hub.opt.Sessions.Get(camera.id(), sessions.ServerTicket) != nil {
			t.Error("its ticket was kept")
		}
		must(t, hub.opt.Sessions.Put(camera.id(), sessions.ServerTicket, ticket)) // as if erasing it had failed
		camera.start()
		time.Sleep(time.Minute)
		if err := camera.State(hub.id()).Err; hub.last != last || err == nil || !strings.Contains(err.Error(), "refuses this node") {
			t.Errorf("it got in, or was not told why not: %v", err)
		}
	})
}
