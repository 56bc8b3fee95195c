package direct

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/route/direct/resume"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Want asks for a connection to a peer, and returns at once. The peer is
// dialled, with back-off, until there is one.
func (m *Manager) Want(id identity.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.remoteLocked(id)
	r.wanted = true
	m.startDialingLocked(id, r)
}

func (m *Manager) startDialingLocked(id identity.ID, r *remote) {
	switch {
	case m.ctx == nil || m.ctx.Err() != nil:
	case r.dialing:
		r.wakeDialer.Raise()
	default:
		r.dialing = true
		m.spawn(func() { m.dialLoop(id, r) })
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
		if r.hurried.Swap(false) {
			failures, refusals = 0, 0
		}
		began := time.Now()
		useful, err := m.call(p)
		if useful {
			// Dial again at once, but never twice within the first back-off.
			failures, refusals = 0, 0
			m.pause(p, r, cfg.RetryMin-time.Since(began))
			continue
		}
		failures++
		if err != nil && m.ctx.Err() == nil {
			m.unreachable(id, r, err)
		}
		if _, unanswered := errors.AsType[*dialError](err); unanswered {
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
	needed := m.ctx.Err() == nil && len(r.conns) == 0 && (r.wanted || r.staysLocked())
	r.dialing = needed && err == nil
	select {
	case <-r.wakeDialer:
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
	m.opt.Unreachable(id, err)
}

// pause waits between dials. New work shortens the wait to a 32nd and not to
// nothing, or every new picture would cost a refused handshake.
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
		case <-r.wakeDialer:
			if p, _ := m.opt.Peers.Trusted(dialled.ID); p.Address != dialled.Address || r.hurried.Load() {
				return
			}
			timer.Reset(delay/32 - time.Since(start))
		}
	}
}

// call dials a peer and serves the connection until it ends. It reports whether
// the connection did work or lasted, and an error if there was none.
func (m *Manager) call(p peers.Peer) (useful bool, err error) {
	c, client, err := m.connect(p)
	if err != nil {
		return false, err
	}
	defer client.Close()
	m.serve(c)

	c.mu.Lock()
	defer c.mu.Unlock()
	return c.everHeld || c.socket.age() > handshakeTimeout, nil
}

// connect returns a connection whose ends have greeted each other, and its gRPC client.
func (m *Manager) connect(p peers.Peer) (*Conn, *grpc.ClientConn, error) {
	cfg, err := m.opt.Key.ClientTLS(p.ID)
	if err != nil {
		return nil, nil, err
	}
	cfg.NextProtos = []string{alpn}
	session := resume.NewClient(m.opt.Sessions, p.ID, cfg)
	c, client, err := m.dial(p, session)
	if _, unanswered := errors.AsType[*dialError](err); err != nil && !unanswered && session.Resuming() {
		return m.dial(p, session.Full(cfg))
	}
	return c, client, err
}

func (m *Manager) dial(p peers.Peer, session *resume.Client) (*Conn, *grpc.ClientConn, error) {
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	s, err := m.dialSocket(ctx, p.Address)
	if err != nil {
		return nil, nil, &dialError{p.Address, err}
	}
	if err := m.track(s, p.ID); err != nil {
		s.Close()
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { s.fail(errStalled) })()
	c, client, err := m.open(s, session)
	if err != nil {
		err = m.handshakeError(p.Address, s, err)
		s.Close()
	}
	return c, client, err
}

// open makes the TLS handshake and begins the exchange. Under TLS 1.3 only the
// peer's hello tells a client that it was accepted.
func (m *Manager) open(s *socket, session *resume.Client) (_ *Conn, _ *grpc.ClientConn, err error) {
	secured := tls.Client(s, session.Config)
	if err := secured.Handshake(); err != nil {
		return nil, nil, err
	}
	t := newTLSConn(secured, s)
	client, err := newClient(t)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			err = t.cause(err)
			client.Close()
		}
	}()
	stream, err := peerv1.NewPeerServiceClient(client).Exchange(context.Background())
	if err != nil {
		return nil, nil, err
	}
	c := m.newConn(t,
		func(m *peerv1.Message) error { return stream.Send(&peerv1.ExchangeRequest{Message: m}) },
		func() (*peerv1.Message, error) {
			response, err := stream.Recv()
			return response.GetMessage(), err
		})
	c.dialled = true
	return c, client, cmp.Or(m.greet(c), session.Check())
}

// newClient returns a gRPC client that uses t and no other connection.
func newClient(t *tlsConn) (*grpc.ClientConn, error) {
	var used atomic.Bool
	return grpc.NewClient("passthrough:///edged",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errClosed
			}
			return newEagerConn(t), nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // t is TLS already
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithMaxHeaderListSize(maxHeaderBytes),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(readBuffer),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
}
