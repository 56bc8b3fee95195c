package direct

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/peers"
)

// maxUnsent bounds what waits in the kernel beyond TCP's own window. Left to
// itself, that would be minutes of a slow link.
const maxUnsent = 16 << 10

// A socket is the connection underneath TLS. It counts, and paces, every byte.
type socket struct {
	net.Conn
	tcp       syscall.RawConn         // nil for any other kind of connection
	limits    *atomic.Pointer[limits] // the Manager's
	allowance *allowance.Account
	peer      identity.ID // set once the handshake has proved it

	ctx    context.Context // ends with the socket, and holds the cause
	cancel context.CancelCauseFunc

	exchanging atomic.Bool // the peer dialled it and has begun an exchange
	ioFailed   atomic.Bool // a read or a write has failed
	meter      atomic.Pointer[peers.Meter]
	received   atomic.Int64

	counting sync.Mutex
	resent   resent // as far as the allowance has been told

	// Times are ages of the socket, which no change of the wall clock can move.
	opened              time.Time
	lastRead, lastWrite atomic.Int64
	firstRead           atomic.Int64  // about a round trip, if this node dialled
	quietAfter          time.Duration // see CheckPath
}

func (m *Manager) newSocket(c net.Conn) *socket {
	s := &socket{Conn: c, limits: &m.limits, allowance: m.opt.Allowance, opened: time.Now()}
	s.quietAfter = min(natMemory, m.opt.Config.IdleTimeout/20)
	if tcp, ok := c.(*net.TCPConn); ok {
		// The connection works without these options, so their errors are ignored.
		_ = tcp.SetKeepAlive(false) // our own keepalives cost a twentieth of the bytes
		if s.tcp, _ = tcp.SyscallConn(); s.tcp != nil {
			_ = s.tcp.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
		}
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.meter.Store(new(peers.Meter))
	stop := context.AfterFunc(s.allowance.Context(), func() { s.fail(allowance.ErrSpent) })
	context.AfterFunc(s.ctx, func() { stop() })
	return s
}

func (m *Manager) dialSocket(ctx context.Context, address string) (*socket, error) {
	if err := m.opt.Allowance.Dial(); err != nil {
		return nil, err
	}
	raw, err := m.opt.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return m.newSocket(raw), nil
}

// Dial connects to something other than a peer, under the same bandwidth cap and allowance.
func (m *Manager) Dial(ctx context.Context, address string, meter *peers.Meter) (net.Conn, error) {
	s, err := m.dialSocket(ctx, address)
	if err != nil {
		return nil, err
	}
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

func (s *socket) age() time.Duration { return time.Since(s.opened) }

// silence returns the time since the last byte came.
func (s *socket) silence() time.Duration { return s.age() - time.Duration(s.lastRead.Load()) }

func (s *socket) Read(p []byte) (int, error) {
	limits := s.limits.Load()
	if limits != nil {
		p = p[:min(len(p), limits.down.Burst())]
	}
	n, err := s.Conn.Read(p)
	if err != nil {
		s.ioFailed.Store(true)
	}
	if n == 0 {
		return 0, err
	}
	s.meter.Load().In.Add(int64(n))
	s.received.Add(int64(n))
	s.lastRead.Store(int64(s.age()))
	s.firstRead.CompareAndSwap(0, int64(s.age()))
	s.countResent()
	if err := s.allowance.Read(n); err != nil {
		s.fail(err)
		return n, err
	}
	if limits != nil && err == nil {
		err = limits.down.WaitN(s.ctx, n)
	}
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		piece := p[written:]
		if limits := s.limits.Load(); limits != nil {
			piece = piece[:min(len(piece), limits.up.Burst())]
			if err := limits.up.WaitN(s.ctx, len(piece)); err != nil {
				return written, err
			}
		}
		s.awaitWritable()
		if s.closed() {
			return written, net.ErrClosed
		}
		s.countResent()
		if err := s.allowance.Write(len(piece)); err != nil {
			s.fail(err)
			return written, err
		}
		var n int
		if n, err = s.Conn.Write(piece); err != nil {
			s.ioFailed.Store(true)
		}
		written += n
		s.meter.Load().Out.Add(int64(n))
		s.lastWrite.Store(int64(s.age()))
	}
	return written, err
}

// awaitWritable waits until the kernel is under maxUnsent. A plain write checks
// that only for each new buffer, and first fills the last one up to 64 KiB.
func (s *socket) awaitWritable() {
	if s.tcp == nil {
		return
	}
	_ = s.tcp.Write(func(fd uintptr) bool { // the write that follows meets the same error
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		return ready > 0 || err != nil
	})
}

func (s *socket) Close() error {
	if s.ioFailed.Load() { // gRPC closes a broken connection before it tells anyone
		s.fail(errDropped)
	} else {
		s.fail(errClosed)
	}
	return nil
}

// fail closes the socket. The first cause given is the one reported.
func (s *socket) fail(cause error) {
	first := !s.closed()
	if s.cancel(cause); first {
		s.countResent()
		s.countUnread()
	}
	s.Conn.Close()
}

// resent is what TCP has sent more than once.
type resent struct{ bytes, packets int64 }

// countResent has the allowance count that, as a carrier does.
func (s *socket) countResent() {
	if s.tcp == nil || !s.allowance.Limited() {
		return
	}
	s.counting.Lock()
	defer s.counting.Unlock()
	var now resent
	_ = s.tcp.Control(func(fd uintptr) { now = resentOn(int(fd)) }) // fails once it is closed
	if now.packets > s.resent.packets {
		s.allowance.Resent(max(0, now.bytes-s.resent.bytes), now.packets-s.resent.packets)
		s.resent = now
	}
}

// countUnread counts the bytes that have crossed the link, and that closing drops.
func (s *socket) countUnread() {
	if s.tcp == nil || !s.allowance.Limited() {
		return
	}
	var n int
	if _ = s.tcp.Control(func(fd uintptr) { n = unreadOn(int(fd)) }); n > 0 {
		_ = s.allowance.Read(n) // it is being closed already
	}
}

func (s *socket) closed() bool { return s.ctx.Err() != nil }

// limits pace bytes in pieces small enough that peers take turns.
type limits struct{ up, down *rate.Limiter }

// SetBandwidth caps the bytes a second each way, of all connections together. 0 is no cap.
func (m *Manager) SetBandwidth(bytesPerSecond int64) {
	if bytesPerSecond <= 0 {
		m.limits.Store(nil)
		return
	}
	limit, burst := rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, 1400), 1<<20))
	m.limits.Store(&limits{rate.NewLimiter(limit, burst), rate.NewLimiter(limit, burst)})
}
