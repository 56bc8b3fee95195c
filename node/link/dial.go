package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// ErrNoAddress says that a peer can be reached only when it connects to us.
var ErrNoAddress = errors.New("the peer has no address here, so it must connect to this node")

// A dialError says that nothing answered at a peer's address.
type dialError struct {
	address string
	err     error
}

func (e *dialError) Error() string { return fmt.Sprintf("cannot connect to %s: %v", e.address, e.err) }
func (e *dialError) Unwrap() error { return e.err }

// Want asks for a connection to a peer, and returns at once. The peer is
// dialled, with back-off, until there is one.
func (m *Manager) Want(id identity.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.remote(id)
	r.wanted = true
	m.startDialing(id, r)
}

// startDialing needs m.mu.
func (m *Manager) startDialing(id identity.ID, r *remote) {
	switch {
	case !m.started || m.ctx.Err() != nil:
	case r.dialing:
		r.nudge.Raise()
	default:
		r.dialing = true
		m.wg.Go(func() { m.dialLoop(id, r) })
	}
}

// dialLoop is the only dialler of a peer. It runs while a connection is needed.
func (m *Manager) dialLoop(id identity.ID, r *remote) {
	cfg := m.opt.Config
	failures, refusals := 0, 0
	for {
		p, ok := m.nextDial(id, r)
		if !ok {
			return
		}
		useful, err := m.call(p, r)
		if failures++; useful {
			failures = 0
		}
		if err != nil && m.ctx.Err() == nil {
			m.unreachable(id, r, err)
		}
		if _, unanswered := errors.AsType[*dialError](err); useful || unanswered {
			refusals = 0
		} else {
			refusals++
		}
		// A refused handshake costs kilobytes, an unanswered call next to nothing.
		m.pause(p, r, max(backoff.Delay(failures, cfg.RetryMin, cfg.RetryMax), backoff.Delay(refusals, cfg.RetryMin, 8*cfg.RetryMax)))
	}
}

// nextDial returns the peer to dial, or ends the dial loop.
func (m *Manager) nextDial(id identity.ID, r *remote) (peers.Peer, bool) {
	m.mu.Lock()
	p, err := m.opt.Peers.Trusted(id)
	if err == nil && p.Address == "" {
		err = ErrNoAddress
	}
	needed := m.ctx.Err() == nil && r.conns == 0 && (r.wanted || r.stay)
	r.dialing = needed && err == nil
	select {
	case <-r.nudge:
	default:
	}
	m.mu.Unlock()
	if needed && err != nil {
		m.unreachable(id, r, err)
	}
	return p, needed && err == nil
}

func (m *Manager) unreachable(id identity.ID, r *remote, err error) {
	m.mu.Lock()
	first := r.err == nil
	r.err = err
	m.mu.Unlock()
	if first && !errors.Is(err, ErrNoAddress) {
		m.opt.Log.Info("cannot reach a peer", "peer", id.Short(), "err", err)
	}
	m.onUnreachable(id, err)
}

// pause waits between dials. New work shortens the wait, but not to nothing: a
// camera must not make us pay for a refused handshake with every picture.
func (m *Manager) pause(dialled peers.Peer, r *remote, delay time.Duration) {
	start := time.Now()
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return
		case <-m.ctx.Done():
			return
		case <-r.nudge:
			if p, _ := m.opt.Peers.Trusted(dialled.ID); p.Address != dialled.Address {
				return
			}
			timer.Reset(delay/32 - time.Since(start))
		}
	}
}

// call dials a peer and serves the connection until it ends. It reports whether
// the connection did work or lasted, and an error if there was none.
func (m *Manager) call(p peers.Peer, r *remote) (useful bool, err error) {
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	raw, err := m.opt.Dial(ctx, p.Address)
	if err != nil {
		return false, &dialError{p.Address, err}
	}
	s := m.newSocket(raw)
	defer s.Close()
	if err := m.track(s, p.ID); err != nil {
		return false, err
	}
	client, pin, err := m.newClient(s)
	if err != nil {
		return false, err
	}
	defer client.Close()

	disarm := context.AfterFunc(ctx, func() { s.fail(errStalled) })
	c, stay, err := m.open(client, s)
	disarm()
	if wrong := pin.Load(); wrong != nil {
		return false, fmt.Errorf("%s: %w", p.Address, wrong)
	}
	if err != nil {
		return false, fmt.Errorf("the handshake with %s failed; unless the link is bad, see that its `edgectl peer list` has %s, not evicted (%s)",
			p.Address, m.opt.Key.ID(), status.Convert(err).Message())
	}
	c.temporary = !stay
	m.mu.Lock()
	r.stay = stay
	m.mu.Unlock()
	m.serve(c)

	c.mu.Lock()
	defer c.mu.Unlock()
	return c.everHeld || s.age() > handshakeTimeout, nil
}

// newClient returns a gRPC client that lives and dies with s, and a place where
// a wrong pin will show, since gRPC turns errors into text.
func (m *Manager) newClient(s *socket) (*grpc.ClientConn, *atomic.Pointer[identity.PinError], error) {
	cfg, err := m.opt.Key.ClientTLS(s.peer)
	if err != nil {
		return nil, nil, err
	}
	pin := new(atomic.Pointer[identity.PinError])
	verify := cfg.VerifyConnection
	cfg.VerifyConnection = func(state tls.ConnectionState) error {
		err := verify(state)
		if wrong, ok := errors.AsType[*identity.PinError](err); ok {
			pin.Store(wrong)
		}
		return err
	}
	var used atomic.Bool
	client, err := grpc.NewClient("passthrough:///edged",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errClosed
			}
			return s, nil
		}),
		grpc.WithTransportCredentials(credentials.NewTLS(cfg)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithMaxHeaderListSize(maxHeaderBytes),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(readBuffer),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
	return client, pin, err
}

// open begins the exchange. Under TLS 1.3 only the peer's hello tells a client
// that it was accepted.
func (m *Manager) open(client *grpc.ClientConn, s *socket) (c *Conn, stay bool, err error) {
	stream, err := peerv1.NewPeerServiceClient(client).Exchange(context.Background())
	if err != nil {
		return nil, false, err
	}
	c = m.newConn(s,
		func(m *peerv1.Message) error { return stream.Send(&peerv1.ExchangeRequest{Message: m}) },
		func() (*peerv1.Message, error) {
			response, err := stream.Recv()
			return response.GetMessage(), err
		})
	stay, err = m.greet(c, false)
	return c, stay, err
}
