package link

import (
	"errors"
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

func (m *Manager) newServer() (*grpc.Server, error) {
	cfg, err := m.opt.Key.ServerTLS(func(id identity.ID) error {
		_, err := m.opt.Peers.Trusted(id)
		return err
	})
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(
		grpc.Creds(&gate{credentials.NewTLS(cfg), m, &rate.Sometimes{First: 5, Interval: time.Minute}}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(readBuffer),
		grpc.WriteBufferSize(writeBuffer),
		grpc.WaitForHandlers(true),
	)
	peerv1.RegisterPeerServiceServer(server, service{m: m})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	return server, nil
}

// A gate puts limits and bookkeeping around the server's TLS handshake.
type gate struct {
	credentials.TransportCredentials
	m        *Manager
	refusals *rate.Sometimes // strangers must not fill the log
}

// admitted is the result of a handshake, as a handler finds it in its context.
type admitted struct {
	credentials.TLSInfo
	socket *socket
}

func (g *gate) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s := g.m.newSocket(raw)
	conn, info, err := g.handshake(s)
	if err != nil {
		s.Close()
		g.refusals.Do(func() { g.m.opt.Log.Warn("refused a connection", "from", raw.RemoteAddr(), "err", err) })
		return nil, nil, err
	}
	return conn, admitted{info, s}, nil
}

func (g *gate) handshake(s *socket) (net.Conn, credentials.TLSInfo, error) {
	defer g.m.admitStranger(s)()
	conn, auth, err := g.TransportCredentials.ServerHandshake(s)
	if err != nil {
		return nil, credentials.TLSInfo{}, err
	}
	info := auth.(credentials.TLSInfo)
	key, err := identity.PeerKey(info.State)
	if err != nil {
		return nil, info, err
	}
	return conn, info, g.m.track(s, key.ID())
}

// admitStranger counts s among the handshakes under way, until done is called.
func (m *Manager) admitStranger(s *socket) (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		s.Close()
	}
	if len(m.strangers) == MaxHandshakes {
		m.strangers[0].fail(errors.New("too many handshakes at once"))
		m.strangers = slices.Delete(m.strangers, 0, 1)
	}
	m.strangers = append(m.strangers, s)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.strangers = slices.DeleteFunc(m.strangers, func(other *socket) bool { return other == s })
	}
}

type service struct {
	peerv1.UnimplementedPeerServiceServer
	m *Manager
}

func (sv service) Exchange(stream peerv1.PeerService_ExchangeServer) error {
	from, _ := peer.FromContext(stream.Context())
	s := from.AuthInfo.(admitted).socket
	if s.exchanging.Swap(true) {
		return status.Error(codes.ResourceExhausted, "a connection carries one exchange")
	}
	defer s.Close()
	c := sv.m.newConn(s,
		func(m *peerv1.Message) error { return stream.Send(&peerv1.ExchangeResponse{Message: m}) },
		func() (*peerv1.Message, error) {
			request, err := stream.Recv()
			return request.GetMessage(), err
		})
	if _, err := sv.m.greet(c, true); err != nil {
		return err
	}
	sv.m.supersede(s)
	sv.m.serve(c)
	return nil
}

// supersede closes the exchanges that s's peer opened before. It would not
// have dialled again if they worked, as after a reboot or a new NAT address.
func (m *Manager) supersede(s *socket) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, old := range m.remote(s.peer).sockets {
		if old == s {
			return
		}
		if old.exchanging.Load() {
			old.fail(errors.New("the peer connected again"))
		}
	}
}
