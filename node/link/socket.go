package link

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/peers"
)

// A socket is the connection underneath TLS. It counts, and paces, every byte.
type socket struct {
	net.Conn
	up, down *rate.Limiter
	peer     identity.ID // set once the handshake has proved it

	ctx    context.Context // ends with the socket, and holds the cause
	cancel context.CancelCauseFunc

	exchanging atomic.Bool // the peer dialled it and has begun an exchange
	meter      atomic.Pointer[peers.Meter]
	received   atomic.Int64

	// Times are ages of the socket, which no change of the wall clock can move.
	born                time.Time
	lastRead, lastWrite atomic.Int64
}

func (m *Manager) newSocket(c net.Conn) *socket {
	if tcp, ok := c.(*net.TCPConn); ok {
		// Our own keepalives do this job for a twentieth of the bytes. Failing
		// to turn it off costs only those.
		_ = tcp.SetKeepAlive(false)
	}
	s := &socket{Conn: c, up: m.up, down: m.down, born: time.Now()}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.meter.Store(new(peers.Meter))
	return s
}

// Dial connects to something other than a peer, under the same bandwidth cap.
func (m *Manager) Dial(ctx context.Context, address string, meter *peers.Meter) (net.Conn, error) {
	raw, err := m.opt.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	s := m.newSocket(raw)
	s.meter.Store(meter)
	return s, nil
}

// identify charges the bytes so far, and all to come, to a peer.
func (s *socket) identify(id identity.ID, meter *peers.Meter) {
	s.peer = id
	handshake := s.meter.Swap(meter)
	meter.In.Add(handshake.In.Load())
	meter.Out.Add(handshake.Out.Load())
}

func (s *socket) age() time.Duration { return time.Since(s.born) }

func (s *socket) Read(p []byte) (int, error) {
	if s.down != nil {
		p = p[:min(len(p), s.down.Burst())]
	}
	n, err := s.Conn.Read(p)
	if n == 0 {
		return 0, err
	}
	s.meter.Load().In.Add(int64(n))
	s.received.Add(int64(n))
	s.lastRead.Store(int64(s.age()))
	if s.down != nil && err == nil {
		err = s.down.WaitN(s.ctx, n)
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		piece := p[written:]
		if s.up != nil {
			piece = piece[:min(len(piece), s.up.Burst())]
			if err := s.up.WaitN(s.ctx, len(piece)); err != nil {
				return written, err
			}
		}
		var n int
		n, err = s.Conn.Write(piece)
		written += n
		s.meter.Load().Out.Add(int64(n))
		s.lastWrite.Store(int64(s.age()))
	}
	return written, err
}

func (s *socket) Close() error {
	s.fail(errClosed)
	return nil
}

// fail closes the socket. The first cause given is the one reported.
func (s *socket) fail(cause error) {
	s.cancel(cause)
	s.Conn.Close()
}

func (s *socket) closed() bool { return s.ctx.Err() != nil }

// newLimiter paces bytes in pieces small enough that peers take turns.
func newLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, 1400), 1<<20)))
}
