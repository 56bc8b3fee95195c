package fleet_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/outbox"
)

// A nat passes nothing on for the connections that it has forgotten.
type nat struct {
	generation atomic.Int32
	lastUsed   atomic.Pointer[time.Time]
}

// forgetWhenIdle waits first, since a call that is under way would only end at its own timeout.
func (n *nat) forgetWhenIdle(idle time.Duration) {
	for left := idle; left > 0; left = idle - time.Since(*n.lastUsed.Load()) {
		time.Sleep(left)
	}
	n.generation.Add(1)
}

type natConn struct {
	net.Conn
	nat  *nat
	born int32
}

func (c natConn) passes() bool {
	c.nat.lastUsed.Store(new(time.Now()))
	return c.nat.generation.Load() == c.born
}

func (c natConn) Write(p []byte) (int, error) {
	if !c.passes() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c natConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.passes() {
			return n, err
		}
	}
}

func TestFileIsRelayedSoonThoughANATHasForgottenTheBroker(t *testing.T) {
	w := newWorld(t, 1)
	cam := w.member("cam")
	w.settle(cam)
	cam.stop()
	carrier := new(nat)
	cam.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return natConn{conn, carrier, carrier.generation.Load()}, err
	}
	// Nothing else would notice within the test, and 50 ms count as idle.
	cfg := &cam.opt.Config
	cfg.ProgressTimeout, cfg.Keepalive, cfg.Heartbeat, cfg.IdleTimeout = time.Hour, time.Hour, time.Hour, time.Second
	cam.start()
	reaches(t, cam.send(w.owner, "first", []byte("1")), outbox.Delivered)
	w.emptied(cam)
	carrier.forgetWhenIdle(2 * time.Second)
	reaches(t, cam.send(w.owner, "second", []byte("2")), outbox.Delivered)
}
