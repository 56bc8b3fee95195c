package fleet_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/outbox"
)

// A natConn passes nothing on once its NAT has moved on to another generation of connections.
type natConn struct {
	net.Conn
	born int32
	now  *atomic.Int32
}

func (c natConn) Write(p []byte) (int, error) {
	if c.now.Load() != c.born {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c natConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.now.Load() == c.born {
			return n, err
		}
	}
}

func TestFileIsRelayedSoonThoughANATHasForgottenTheBroker(t *testing.T) {
	w := newWorld(t, 1)
	cam := w.member("cam")
	w.settle(cam)
	cam.stop()
	var generation atomic.Int32
	cam.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return natConn{conn, generation.Load(), &generation}, err
	}
	// Nothing else would notice within the test, and 50 ms count as idle.
	cfg := &cam.opt.Config
	cfg.ProgressTimeout, cfg.Keepalive, cfg.Heartbeat, cfg.IdleTimeout = time.Hour, time.Hour, time.Hour, time.Second
	cam.start()
	reaches(t, cam.send(w.owner, "first", []byte("1")), outbox.Delivered)
	w.emptied(cam)
	generation.Add(1)
	time.Sleep(time.Second)
	reaches(t, cam.send(w.owner, "second", []byte("2")), outbox.Delivered)
}
