package daemon_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/route/direct"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

func waitsFor(t *testing.T, j *outbox.Job, cause string) {
	t.Helper()
	time.Sleep(time.Minute)
	eventually(t, "the job rests", func() bool { return j.Status().State != outbox.Sending })
	if s := j.Status(); s.State != outbox.Waiting || !strings.Contains(s.Err, cause) {
		t.Errorf("%s is %v (%s), want it waiting for %q", s.Name, s.State, s.Err, cause)
	}
}

// A client speaks gRPC to a gateway, as a program in another language would.
type client struct {
	w   *world
	to  *gateway
	id  identity.ID
	tls *tls.Config
}

func (w *world) client(to *gateway, paired bool) *client {
	key := identity.Generate()
	cfg, err := key.ClientTLS(to.id)
	must(w.t, err)
	cfg.SessionTicketsDisabled, cfg.ClientSessionCache = false, tls.NewLRUClientSessionCache(4)
	if paired {
		must(w.t, to.Peers().Add(peers.Peer{Name: "client", ID: key.ID()}))
	}
	return &client{w, to, key.ID(), cfg}
}

func (c *client) connect() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+c.to.address, grpc.WithContextDialer(c.w.dial), grpc.WithTransportCredentials(credentials.NewTLS(c.tls)))
	must(c.w.t, err)
	c.w.t.Cleanup(func() { conn.Close() })
	return conn
}

func checkHealth(ctx context.Context, conn *grpc.ClientConn) error {
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}

// exchange returns a stream on which hellos have been exchanged.
func (c *client) exchange() peerv1.PeerService_ExchangeClient {
	t := c.w.t
	stream, err := peerv1.NewPeerServiceClient(c.connect()).Exchange(t.Context())
	must(t, err)
	hello, err := stream.Recv()
	must(t, err)
	must(t, stream.Send(&peerv1.ExchangeRequest{Message: hello.GetMessage()}))
	return stream
}

func TestStrangerGetsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.gateway("a"), w.gateway("b")
		a.know(b)
		job := a.send(b, "f", []byte("x"))
		waitsFor(t, job, "edgectl peer list")
		b.holds(nil)
		if checkHealth(t.Context(), w.client(b, false).connect()) == nil {
			t.Error("a stranger may check the node's health")
		}
		b.know(a)
		delivered(t, job)
	})
}

func TestWrongPinGetsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, impostor := w.gateway("a", behindNAT), w.gateway("b"), w.gateway("impostor")
		b.know(a)
		impostor.know(a)
		must(t, a.Peers().Add(peers.Peer{Name: "b", ID: b.id, Address: impostor.address}))
		job := a.send(b, "f", []byte("x"))
		waitsFor(t, job, "is "+impostor.id.String())
		impostor.holds(nil)
		if n := impostor.Peers().Stats(a.id).BytesIn; n != 0 {
			t.Errorf("the handshake completed, and the impostor read %d bytes", n)
		}
		must(t, a.Peers().Update(b.id, func(p *peers.Peer) { p.Address = b.address }))
		delivered(t, job)
	})
}

func TestEvictionCutsAnOpenConnectionBothWays(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 100_000})
		up, down := noise(1, 500_000), noise(2, 500_000)
		from, to := a.send(b, "up", up), b.send(a, "down", down)
		time.Sleep(2 * time.Second)
		must(t, b.Peers().Evict(a.id, "a test"))
		waitsFor(t, to, "evicted")
		waitsFor(t, from, "not evicted")
		if _, err := b.Outbox().Add(t.Context(), request(a, "more", nil)); !errors.Is(err, peers.ErrEvicted) {
			t.Errorf("sending to an evicted peer: %v", err)
		}
		b.restart()
		time.Sleep(time.Hour)
		a.holds(nil)
		b.holds(map[string][]byte{"a/first": {}})

		must(t, b.Peers().Reinstate(a.id))
		a.drain()
		b.drain()
		a.holds(map[string][]byte{"b/down": down})
		b.holds(map[string][]byte{"a/first": {}, "a/up": up})
	})
}

func TestEvictedClientCannotStayOrResume(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		b := w.gateway("b")
		c := w.client(b, true)
		open := c.connect()
		must(t, checkHealth(t.Context(), open))
		must(t, b.Peers().Evict(c.id, "a test"))
		if checkHealth(t.Context(), open) == nil {
			t.Error("the open connection still works")
		}
		if checkHealth(t.Context(), c.connect()) == nil { // offers any session that it was given
			t.Error("a new handshake works")
		}
	})
}

func TestLimitsOnAPeer(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		b := w.gateway("b")
		c := w.client(b, true)

		stream := c.exchange()
		_ = stream.Send(&peerv1.ExchangeRequest{Message: &peerv1.Message{Body: &peerv1.Message_Key{Key: make([]byte, direct.MaxMessage)}}})
		if _, err := stream.Recv(); err == nil {
			t.Error("an oversized message was taken")
		}

		conn := c.connect()
		first, err := peerv1.NewPeerServiceClient(conn).Exchange(t.Context())
		must(t, err)
		_, err = first.Recv()
		must(t, err)
		second, err := peerv1.NewPeerServiceClient(conn).Exchange(t.Context())
		must(t, err)
		if _, err := second.Recv(); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("a second exchange on one connection: %v", err)
		}

		start := time.Now()
		for range direct.MaxSockets {
			must(t, checkHealth(t.Context(), c.connect()))
		}
		if _, err := first.Recv(); err == nil || time.Since(start) > time.Second {
			t.Error("the oldest connection outlived the limit")
		}
	})
}

func TestMalformedMessagesHarmNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		b := w.gateway("b")
		stream := w.client(b, true).exchange()
		opening := &peerv1.Opening{KeyCounter: b.KeyCounter(), Encapsulation: noise(1, 1120)}
		for _, m := range []*peerv1.Message{
			nil, {},
			{Body: &peerv1.Message_Parcel{}},
			{Body: &peerv1.Message_Parcel{Parcel: &peerv1.Parcel{Attempt: 1, Opening: &peerv1.Opening{}}}},
			{Body: &peerv1.Message_Parcel{Parcel: &peerv1.Parcel{Attempt: 2, Opening: opening, Parts: [][]byte{nil}}}},
			{Body: &peerv1.Message_Parcel{Parcel: &peerv1.Parcel{Attempt: 3, Opening: opening}}},
			{Body: &peerv1.Message_Abort{Abort: &peerv1.Abort{Attempt: 3}}},
			{Body: &peerv1.Message_Abort{Abort: &peerv1.Abort{Attempt: 3}}},
			{Body: &peerv1.Message_Abort{Abort: &peerv1.Abort{Transfer: &peerv1.TransferID{}, Key: []byte{1}}}},
			{Body: &peerv1.Message_Reply{}},
			{Body: &peerv1.Message_Key{Key: noise(1, 1400)}},
			{Body: &peerv1.Message_Bulletin{}},
			{Body: &peerv1.Message_KeyRequest{}},
		} {
			must(t, stream.Send(&peerv1.ExchangeRequest{Message: m}))
		}
		for {
			response, err := stream.Recv()
			must(t, err)
			if response.GetMessage().GetKey() != nil {
				break
			}
		}
		b.holds(nil)
	})
}

func TestSilentStrangersCannotLockPeersOut(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.gateway("a", behindNAT), w.gateway("b")
		var silent []net.Conn
		for range direct.MaxHandshakes + 1 {
			c, err := w.dial(t.Context(), b.address)
			must(t, err)
			silent = append(silent, c)
			synctest.Wait()
		}
		start := time.Now()
		closedAfter := func(c net.Conn) time.Duration {
			_, _ = io.Copy(io.Discard, c)
			return time.Since(start)
		}
		pair(b, a)
		delivered(t, a.send(b, "f", nil))
		if d := closedAfter(silent[0]); d > time.Second {
			t.Errorf("the peer and the oldest stranger were dealt with only after %v", d)
		}
		if d := closedAfter(silent[direct.MaxHandshakes]); d > time.Minute {
			t.Errorf("a silent stranger stayed for %v", d)
		}
	})
}

func TestAFileWaitsWhileOnlyItsReceiversRosterForbidsIt(t *testing.T) {
	for _, forbidding := range []peers.Direction{peers.SendOnly, peers.Neither} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			list := func(d peers.Direction) {
				must(t, b.Peers().Update(a.id, func(p *peers.Peer) { p.Direction, p.Listing = d, peers.Listing{Paired: true, Direction: d} }))
			}
			list(forbidding)
			job := a.send(b, "f", []byte{1})
			waitsFor(t, job, "rule")
			b.holds(nil)
			list(peers.Both)
			delivered(t, job)
		})
	}
}

func TestDirections(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		direct := func(d peers.Direction) { must(t, b.Peers().Update(a.id, func(p *peers.Peer) { p.Direction = d })) }
		direct(peers.SendOnly)
		delivered(t, b.send(a, "down", []byte{1}))
		job := a.send(b, "up", []byte{2})
		ends(t, job, outbox.Failed)
		b.holds(nil)

		direct(peers.ReceiveOnly)
		if _, err := b.Outbox().Add(t.Context(), request(a, "more", nil)); !errors.Is(err, outbox.ErrInvalid) {
			t.Errorf("sending to a peer that we only receive from: %v", err)
		}
		must(t, a.Outbox().Retry(job.Status().ID))
		delivered(t, job)
		b.holds(map[string][]byte{"a/up": {2}})
	})
}
