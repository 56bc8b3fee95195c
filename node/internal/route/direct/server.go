package direct

import (
	"crypto/tls"
	"errors"
	"math"
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/route/direct/resume"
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
	cfg.NextProtos = []string{alpn}
	resume.Serve(cfg, m.opt.Sessions, func() (ids []identity.ID) {
		for _, p := range m.opt.Peers.List() {
			ids = append(ids, p.ID)
		}
		return ids
	})
	server := grpc.NewServer(
		grpc.Creds(&serverCredentials{credentials.NewTLS(cfg), m, cfg, &rate.Sometimes{First: 5, Interval: time.Minute}}),
		// With gRPC's keepalive on, the kernel would end a connection whose data
		// is unacknowledged for 20 s (TCP_USER_TIMEOUT), whatever progress_timeout says.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: math.MaxInt64}),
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

// serverCredentials make the server's TLS handshake, with limits on strangers.
type serverCredentials struct {
	credentials.TransportCredentials // for the methods other than the handshake
	m                                *Manager
	tls                              *tls.Config
	refusals                         *rate.Sometimes // strangers must not fill the log
}

// admitted is the result of a handshake, as a handler finds it in its context.
type admitted struct {
	credentials.TLSInfo
	conn *tlsConn
}

func (sc *serverCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	sc.m.opt.Allowance.Accepted()
	s := sc.m.newSocket(raw)
	t, err := sc.handshake(s)
	if err != nil {
		s.Close()
		if !errors.Is(err, resume.ErrUnknownTicket) {
			sc.refusals.Do(func() { sc.m.opt.Log.Warn("refused a connection", "from", raw.RemoteAddr(), "err", err) })
		}
		return nil, nil, err
	}
	return &patientConn{Conn: t}, admitted{conn: t}, nil
}

func (sc *serverCredentials) handshake(s *socket) (*tlsConn, error) {
	defer sc.m.beginHandshake(s)()
	secured := tls.Server(s, sc.tls)
	if err := secured.Handshake(); err != nil {
		return nil, err
	}
	key, err := identity.PeerKey(secured.ConnectionState())
	if err != nil {
		return nil, err
	}
	return newTLSConn(secured, s), sc.m.track(s, key.ID())
}

// beginHandshake counts s among the handshakes under way, until done is called.
func (m *Manager) beginHandshake(s *socket) (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		s.Close()
	}
	if len(m.handshaking) == MaxHandshakes {
		m.handshaking[0].fail(errors.New("too many handshakes at once"))
		m.handshaking = slices.Delete(m.handshaking, 0, 1)
	}
	m.handshaking = append(m.handshaking, s)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.handshaking = slices.DeleteFunc(m.handshaking, func(other *socket) bool { return other == s })
	}
}

type service struct {
	peerv1.UnimplementedPeerServiceServer
	m *Manager
}

func (sv service) Exchange(stream peerv1.PeerService_ExchangeServer) error {
	from, _ := peer.FromContext(stream.Context())
	t := from.AuthInfo.(admitted).conn
	if t.socket.exchanging.Swap(true) {
		return status.Error(codes.ResourceExhausted, "a connection carries one exchange")
	}
	defer t.socket.Close()
	c := sv.m.newConn(t,
		func(m *peerv1.Message) error { return stream.Send(&peerv1.ExchangeResponse{Message: m}) },
		func() (*peerv1.Message, error) {
			request, err := stream.Recv()
			return request.GetMessage(), err
		})
	if err := sv.m.greet(c); err != nil {
		return err
	}
	sv.m.serve(c)
	return nil
}
