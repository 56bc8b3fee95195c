package fleet_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// A countedConn adds up the bytes that pass either way.
type countedConn struct {
	net.Conn
	total *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.total.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.total.Add(int64(n))
	return n, err
}

// wakingCamera returns a function that restarts a camera, has it deliver one
// file, and returns all its bytes, to the hub and to the broker.
func wakingCamera(t *testing.T, route string) (wake func(name string, file []byte) int64) {
	w := newWorld(t, 1)
	hub, camera := w.gateway("hub"), w.gateway("camera")
	var settings fleet.Settings
	if route != "relayed" {
		settings.Address = new(hub.listen())
	}
	inFleet := route != "no fleet"
	if inFleet {
		must(t, hub.join(w.invite("hub", settings)))
		must(t, camera.join(w.invite("camera", fleet.Settings{})))
		w.envelopes(hub) // which waits for its mailbox
		w.envelopes(camera)
		w.settle(hub, camera)
	} else {
		must(t, hub.Peers().Add(peers.Peer{Name: "camera", ID: camera.id}))
		must(t, camera.Peers().Add(peers.Peer{Name: "hub", ID: hub.id, Address: *settings.Address}))
	}
	var total atomic.Int64
	camera.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return countedConn{conn, &total}, err
	}
	camera.stop()
	return func(name string, file []byte) int64 {
		camera.start()
		eventually(t, "the camera has read its mailbox", camera.Fleet().Collected)
		reaches(t, camera.send(hub, name, file), outbox.Delivered)
		if inFleet {
			w.emptied(camera)
		}
		camera.stop()
		return total.Swap(0)
	}
}

func TestWakeCostsLittleBeyondItsFile(t *testing.T) {
	t.Parallel()
	for route, limit := range map[string]int64{"direct": 5400, "relayed": 6200} {
		t.Run(route, func(t *testing.T) {
			const size = 9000
			wake := wakingCamera(t, route)
			var costs []int64
			for i := range 5 { // the first two exchange keys and abilities, and any may carry a health report
				costs = append(costs, wake(fmt.Sprint(i), noise(byte(i), size))-size)
			}
			t.Logf("bytes beyond the file: %v", costs)
			if slices.Min(costs) > limit {
				t.Errorf("want at most %d", limit)
			}
		})
	}
}

func TestWakingMeterCameraOfTheCorpus(t *testing.T) {
	if os.Getenv("EDGED_CORPUS") == "" {
		t.Skip("set EDGED_CORPUS")
	}
	for route, limit := range map[string]float64{"no fleet": 0.42, "direct": 0.57, "relayed": 0.62} {
		t.Run(route, func(t *testing.T) {
			wake := wakingCamera(t, route)
			var size, cost int64
			for i := range 24 {
				name := fmt.Sprintf("%04d.jpg", i+1)
				file, err := os.ReadFile(filepath.Join(os.Getenv("EDGED_CORPUS"), "sequences/bench/meter-water-lit", name))
				must(t, err)
				size, cost = size+int64(len(file)), cost+wake(name, file)
			}
			t.Logf("%d bytes for %d: %.3f", cost, size, float64(cost)/float64(size))
			if float64(cost) > limit*float64(size) {
				t.Errorf("want at most %.2f", limit)
			}
		})
	}
}

func TestBrokerThatCannotResumeGetsAFullHandshakeAtOnce(t *testing.T) {
	w := newWorld(t, 1)
	camera := w.member("camera")
	files, err := w.owner.Fleet().ServerFiles()
	must(t, err)
	for _, curves := range []string{`"X25519MLKEM768", "X25519"`, `"X25519MLKEM768"`} { // the second as edged 0.1 wrote it
		camera.stop()
		w.servers[0].Kill() // and with it the key to its tickets
		eventually(t, "the owner has noticed", func() bool { return !w.owner.status().Connected })
		eventually(t, "it would rotate no key, with its mailbox out of reach", func() bool { return !w.owner.Fleet().Collected() })
		for name, text := range files {
			w.servers[0].Write(map[string]string{name: strings.Replace(text, `"X25519MLKEM768", "X25519"`, curves, 1)})
		}
		w.servers[0].Start()
		eventually(t, "the server is back", func() bool { return w.owner.status().Connected })
		camera.opt.Config.RetryMin, camera.opt.Config.RetryMax = time.Hour, time.Hour
		camera.start()
		eventually(t, "the camera's first try succeeds", func() bool { return camera.status().Connected })
	}
}
