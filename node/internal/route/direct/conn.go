package direct

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// The framing around a message.
const (
	grpcHeader, frameHeader, recordOverhead = 5, 9, 22
	maxPayload                              = 16 << 10 // of an HTTP/2 frame, and of a TLS record
)

// A Conn is one connection to a peer, whichever end dialled it.
type Conn struct {
	m       *Manager
	remote  *remote
	socket  *socket
	backlog *backlog
	flight  flight
	send    func(*peerv1.Message) error
	receive func() (*peerv1.Message, error)
	dialled bool // by this node

	// From the peer's hello.
	introduction *peerv1.Introduction
	instance     uint64

	turn         chan struct{} // held while sending
	sendingSince atomic.Int64  // the socket's age when the Send under way began, or 0
	listening    atomic.Bool   // Receive is waiting
	keepaliveDue wake.Signal
	answerWanted atomic.Bool // the next keepalive asks for an answer
	wasQuiet     atomic.Bool // when the work began, and nothing has been sent since
	probeWanted  atomic.Bool // the next keepalive carries a probe

	// Manager.mu guards these.
	cloneProbe uint64 // the echo that shows this instance of the peer to be running still
	echoDue    uint64 // the peer's probe that the next keepalive echoes

	mu       sync.Mutex
	holds    int
	since    time.Duration // when holds last became, or ceased to be, zero
	everHeld bool
}

func (m *Manager) newConn(t *tlsConn, send func(*peerv1.Message) error, receive func() (*peerv1.Message, error)) *Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.remoteLocked(t.socket.peer)
	return &Conn{
		m: m, remote: r, socket: t.socket, backlog: t.backlog, send: send, receive: receive,
		turn: make(chan struct{}, 1), keepaliveDue: wake.New(),
	}
}

// Peer returns the proved ID of the other end.
func (c *Conn) Peer() identity.ID { return c.socket.peer }

// Traits implements delivery.Link.
func (c *Conn) Traits() delivery.Traits {
	return delivery.Traits{AnswersAtOnce: true, KeepsOrder: true, Metered: true, Introduction: c.introduction, Stream: c}
}

// Close ends the connection.
func (c *Conn) Close() { c.socket.Close() }

// Send returns when the socket has taken nearly all of m, so that the caller
// chooses its next message as late as possible. It returns nil once m is
// accepted, even if the connection then breaks; see Unsent. It is safe for
// concurrent use.
func (c *Conn) Send(ctx context.Context, m *peerv1.Message) error {
	if c.wasQuiet.Swap(false) {
		// The question goes first, or it would wait behind m on a slow link. If it fails, so does m.
		c.socket.CheckPath(func() {
			c.answerWanted.Store(true)
			_ = c.write(context.WithoutCancel(ctx), &peerv1.Message{Body: &peerv1.Message_Keepalive{Keepalive: c.nextKeepalive()}})
		})
	}
	err := c.write(ctx, m)
	if err == nil {
		c.awaitWindow(ctx)
	}
	return err
}

// awaitWindow does not hold the turn, since probes and echoes must pass meanwhile.
func (c *Conn) awaitWindow(ctx context.Context) {
	for {
		echoed := c.flight.echoed.Next()
		probeDue, full := c.flight.state()
		if probeDue {
			c.probe()
		}
		if !full {
			return
		}
		select {
		case <-echoed:
		case <-time.After(unreadLimit * c.m.opt.Config.ProgressTimeout):
			c.socket.fail(errStalled)
		case <-ctx.Done():
			return
		case <-c.socket.ctx.Done():
			return
		}
	}
}

func (c *Conn) write(ctx context.Context, m *peerv1.Message) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.socket.ctx.Done():
		return context.Cause(c.socket.ctx)
	}
	c.sendingSince.Store(int64(c.socket.age()) + 1)
	defer func() {
		c.sendingSince.Store(0)
		<-c.turn
	}()
	if c.socket.closed() {
		return context.Cause(c.socket.ctx)
	}
	size := framedSize(m)
	c.backlog.add(size)
	if err := c.send(m); err != nil {
		c.backlog.add(-size)
		return c.broken(err)
	}
	if m.GetKeepalive() == nil {
		c.flight.add(size)
	}
	for c.backlog.full() {
		select {
		case <-c.backlog.drained:
		case <-ctx.Done():
			return nil
		case <-c.socket.ctx.Done():
			return nil
		}
	}
	return nil
}

// Receive returns the next message. It belongs to one goroutine.
func (c *Conn) Receive() (*peerv1.Message, error) {
	for {
		c.socket.lastRead.Store(int64(c.socket.age())) // time spent not reading is not the peer's silence
		c.listening.Store(true)
		m, err := c.receive()
		c.listening.Store(false)
		if err != nil {
			return nil, c.broken(err)
		}
		if m.GetKeepalive() == nil {
			return m, nil
		}
		c.takeKeepalive(m.GetKeepalive())
	}
}

func (c *Conn) broken(err error) error {
	c.socket.fail(streamError(err))
	return context.Cause(c.socket.ctx)
}

// MessageSize returns how many bytes a message should hold now: what the link carries
// in about half a second, from 4 KiB to 160 KiB, and less after a connection that
// was soon cut. A larger message delays the next one, and a cut loses it whole.
func (c *Conn) MessageSize() int { return min(c.backlog.messageSize(), c.flight.messageSize()) }

// Unsent returns the part of the Cost of all accepted messages that the socket
// has not taken. Once the connection has ended, it never will.
func (c *Conn) Unsent() int64 {
	pending := c.backlog.unwritten()
	return pending + recordOverhead*int64(pieces(int(pending)))
}

// Cost returns the bytes that m takes on the socket, with the framing of gRPC,
// HTTP/2 and TLS and its share of flow control. Messages that leave together
// share a TLS record and cost up to 22 bytes less.
func (c *Conn) Cost(m *peerv1.Message) int {
	const windowUpdates = 2 * (13 + recordOverhead)
	n := framedSize(m)
	return n + recordOverhead*pieces(n) + windowUpdates*n/(window/4)
}

// framedSize returns the fewest bytes that gRPC hands to TLS for m.
func framedSize(m *peerv1.Message) int {
	n := grpcHeader + proto.Size(&peerv1.ExchangeRequest{Message: m})
	return n + frameHeader*pieces(n)
}

func pieces(n int) int { return (n + maxPayload - 1) / maxPayload }

// cutShort reports whether the link has failed under a connection that was still young.
func (c *Conn) cutShort() bool {
	cause := context.Cause(c.socket.ctx)
	failed := errors.Is(cause, errDropped) || errors.Is(cause, errStalled) || errors.Is(cause, errReplaced)
	return failed && c.socket.age()-c.socket.silence() < shortLived
}

// Hold says that work depends on the connection, until release is called. A
// held connection is never idle, and must keep showing progress.
func (c *Conn) Hold() (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds++; c.holds == 1 {
		c.since, c.everHeld = c.socket.age(), true
		c.wasQuiet.Store(c.socket.quiet())
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.holds--; c.holds == 0 {
			c.since = c.socket.age()
		}
	}
}

// greet exchanges hellos. The end that was dialled speaks first.
func (m *Manager) greet(c *Conn) error {
	timeout := time.AfterFunc(handshakeTimeout, func() { c.socket.fail(errStalled) })
	defer timeout.Stop()
	p, err := m.opt.Peers.Trusted(c.Peer())
	if err != nil {
		return err
	}
	ours := &peerv1.Hello{
		StayConnected: p.Address == "" && p.Direction.Sends(),
		Introduction:  m.opt.Introduce(p.ID),
		Instance:      m.instance,
		Cloned:        m.State(p.ID).Cloned,
	}
	hello := &peerv1.Message{Body: &peerv1.Message_Hello{Hello: ours}}
	if !c.dialled {
		if err := c.send(hello); err != nil {
			return err
		}
	}
	first, err := c.receive()
	if err != nil {
		return err
	}
	theirs := first.GetHello()
	if theirs == nil {
		return errors.New("the peer did not begin with a hello")
	}
	if c.dialled {
		if err := c.send(hello); err != nil {
			return err
		}
	}
	c.introduction, c.instance = theirs.GetIntroduction(), theirs.GetInstance()

	m.mu.Lock()
	defer m.mu.Unlock()
	if c.socket.closed() {
		return context.Cause(c.socket.ctx)
	}
	if c.dialled {
		c.remote.stay = theirs.GetStayConnected() && p.Direction.Receives()
	}
	m.setReportedLocked(p.ID, c.remote, theirs.GetCloned())
	if ours.Cloned || c.remote.clones.found {
		c.keepaliveDue.Raise() // the hello may be out of date
	}
	return nil
}
