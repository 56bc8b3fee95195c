package fleet_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/fleet"
	"github.com/edged/edged/node/queue"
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

// A camera starts, sends one picture and stops. All its bytes count, to the hub and to the broker.
func TestWakeCostsLittleBeyondItsFile(t *testing.T) {
	for route, limit := range map[string]int64{"direct": 8200, "relayed": 9000} {
		t.Run(route, func(t *testing.T) {
			const wakes, size = 4, 9000
			w := newWorld(t, 1)
			var settings fleet.Settings
			hub := w.gateway("hub")
			if route == "direct" {
				settings.Address = new(hub.listen())
			}
			must(t, hub.join(w.invite("hub", settings)))
			camera := w.member("camera")
			w.envelopes(hub)
			w.settle(hub)

			var total atomic.Int64
			camera.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
				return countedConn{conn, &total}, err
			}
			least := int64(1 << 62)
			for i := range 2 + wakes { // the first two exchange keys and abilities
				camera.stop()
				before := total.Load()
				camera.start()
				eventually(t, "the camera has read its mailbox", camera.Fleet().Collected)
				reaches(t, camera.send(hub, fmt.Sprint(i), noise(byte(i), size)), queue.Delivered)
				w.emptied(camera)
				cost := total.Load() - before - size
				t.Logf("wake %d: %d bytes", i, cost)
				least = min(least, cost)
			}
			if least > limit {
				t.Errorf("a wake cost %d bytes beyond its file, want at most %d", least, limit)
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
