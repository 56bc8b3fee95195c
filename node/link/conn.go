package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var (
	errClosed  = errors.New("the connection was closed")
	errStalled = errors.New("the connection stopped making progress")
	errIdle    = errors.New("the connection was idle")
)

// A Conn is one connection to a peer, whichever end dialled it.
type Conn struct {
	socket    *socket
	cfg       config.Config
	send      func(*peerv1.Message) error
	receive   func() (*peerv1.Message, error)
	temporary bool // we dialled it, and close it when idle

	introduction *peerv1.Introduction // the peer's

	turn       chan struct{} // held while sending
	keepalives chan bool     // keepalives to send, and whether each wants an answer

	listening    atomic.Bool  // Receive is waiting
	sendingSince atomic.Int64 // the socket's age when the Send under way began, or 0

	mu       sync.Mutex
	holds    int
	since    time.Duration // when holds last became, or ceased to be, zero
	everHeld bool
}

func (m *Manager) newConn(s *socket, send func(*peerv1.Message) error, receive func() (*peerv1.Message, error)) *Conn {
	return &Conn{
		socket: s, cfg: m.opt.Config, send: send, receive: receive,
		turn: make(chan struct{}, 1), keepalives: make(chan bool, 1),
	}
}

// Peer returns the proved ID of the other end.
func (c *Conn) Peer() identity.ID { return c.socket.peer }

// Introduction returns what the peer said of itself in its hello. It is nil
// for edged 0.1.
func (c *Conn) Introduction() *peerv1.Introduction { return c.introduction }

// Cloned reports whether two running nodes may be using the peer's ID.
func (c *Conn) Cloned() bool { return false }

// Relayed reports false: the peer is there now.
func (c *Conn) Relayed() bool { return false }

// Close ends the connection.
func (c *Conn) Close() { c.socket.Close() }

// Send waits until the connection has room for m. It is safe for concurrent use.
func (c *Conn) Send(ctx context.Context, m *peerv1.Message) error {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.socket.ctx.Done():
		return context.Cause(c.socket.ctx)
	}
	c.sendingSince.Store(int64(c.socket.age()) + 1)
	err := c.send(m)
	c.sendingSince.Store(0)
	<-c.turn
	if err != nil {
		return c.broken(err)
	}
	return nil
}

// Receive returns the next message. It belongs to one goroutine.
func (c *Conn) Receive() (*peerv1.Message, error) {
	for {
		c.socket.lastRead.Store(int64(c.socket.age())) // our own slowness is not the link's
		c.listening.Store(true)
		m, err := c.receive()
		c.listening.Store(false)
		if err != nil {
			return nil, c.broken(err)
		}
		if m.GetKeepalive() == nil {
			return m, nil
		}
		if m.GetKeepalive().GetAnswer() {
			c.keepalive(false)
		}
	}
}

func (c *Conn) broken(err error) error {
	c.socket.fail(fmt.Errorf("the connection broke: %s", status.Convert(err).Message()))
	return context.Cause(c.socket.ctx)
}

// Cost returns the bytes that m takes on the socket, with the framing of gRPC,
// HTTP/2 and TLS and its share of flow control. Messages that leave together
// share a TLS record and cost up to 22 bytes less.
func (c *Conn) Cost(m *peerv1.Message) int {
	const (
		grpcHeader, frameHeader, recordOverhead = 5, 9, 22
		maxPayload                              = 16 << 10 // of an HTTP/2 frame, and of a TLS record
		windowUpdates                           = 2 * (13 + recordOverhead)
	)
	pieces := func(n int) int { return (n + maxPayload - 1) / maxPayload }
	n := grpcHeader + proto.Size(&peerv1.ExchangeRequest{Message: m})
	n += frameHeader * pieces(n)
	return n + recordOverhead*pieces(n) + windowUpdates*n/(window/4)
}

// Hold says that work depends on the connection, until release is called. A
// held connection is never idle, and must keep showing progress.
func (c *Conn) Hold() (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds++; c.holds == 1 {
		c.since, c.everHeld = c.socket.age(), true
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.holds--; c.holds == 0 {
			c.since = c.socket.age()
		}
	}
}

// watch closes the connection when it is dead or idle, and asks for signs of
// life often enough to tell.
func (c *Conn) watch() {
	stall := c.cfg.ProgressTimeout
	tick := time.NewTicker(min(stall, c.cfg.IdleTimeout, c.cfg.Keepalive) / 6)
	defer tick.Stop()
	s := c.socket
	var received int64
	for {
		select {
		case <-tick.C:
		case <-s.ctx.Done():
			return
		}
		now := s.age()
		c.mu.Lock()
		held, unchanged := c.holds > 0, now-c.since
		c.mu.Unlock()

		silent := now - time.Duration(s.lastRead.Load())
		askAfter, deadAfter := c.cfg.Keepalive, c.cfg.Keepalive+stall
		if held {
			silent = min(silent, unchanged)
			askAfter, deadAfter = stall/3, stall
		}
		before := received
		received = s.received.Load()
		sending := time.Duration(c.sendingSince.Load())

		switch {
		case silent > deadAfter && c.listening.Load(),
			sending > 0 && now-sending > 10*stall: // it answers keepalives, but does not read
			s.fail(errStalled)
		case c.temporary && !held && unchanged > c.cfg.IdleTimeout:
			s.fail(errIdle)
		case silent > askAfter:
			c.keepalive(true)
		case (received-before > 1024 || !c.listening.Load()) && now-time.Duration(s.lastWrite.Load()) > stall/3:
			// The peer's own question may be stuck behind the data that it is
			// sending us, so answer unasked.
			c.keepalive(false)
		}
	}
}

// keepalive never waits: the reader and the watcher must go on when sending is stuck.
func (c *Conn) keepalive(wantAnswer bool) {
	select {
	case c.keepalives <- wantAnswer:
	default:
	}
}

func (c *Conn) sendKeepalives() {
	for {
		select {
		case answer := <-c.keepalives:
			if c.Send(c.socket.ctx, &peerv1.Message{Body: &peerv1.Message_Keepalive{Keepalive: &peerv1.Keepalive{Answer: answer}}}) != nil {
				return
			}
		case <-c.socket.ctx.Done():
			return
		}
	}
}

// greet exchanges hellos, and returns whether the peer asks us to stay connected.
func (m *Manager) greet(c *Conn, first bool) (stay bool, err error) {
	timeout := time.AfterFunc(handshakeTimeout, func() { c.socket.fail(errStalled) })
	defer timeout.Stop()
	p, err := m.opt.Peers.Trusted(c.Peer())
	if err != nil {
		return false, err
	}
	hello := &peerv1.Message{Body: &peerv1.Message_Hello{Hello: &peerv1.Hello{
		StayConnected: p.Address == "" && p.Direction.Sends(),
		Introduction:  m.introduce(p.ID),
	}}}
	if first {
		if err := c.send(hello); err != nil {
			return false, err
		}
	}
	theirs, err := c.receive()
	if err != nil {
		return false, err
	}
	if theirs.GetHello() == nil {
		return false, errors.New("the peer did not begin with a hello")
	}
	c.introduction = theirs.GetHello().GetIntroduction()
	if !first {
		err = c.send(hello)
	}
	return theirs.GetHello().GetStayConnected() && p.Direction.Receives(), err
}
