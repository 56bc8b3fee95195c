package admin

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// These tests cover what other clients than edgectl may do. edgectl's own tests cover the rest.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts a node with one peer, "away", which never connects.
func serve(t *testing.T) (*daemon.Node, *grpc.Server, *grpc.ClientConn) {
	dir := t.TempDir()
	n, err := daemon.New(daemon.Options{Dir: dir, Config: config.Default()})
	must(t, err)
	t.Cleanup(func() { n.Close() })
	must(t, n.Peers().Add(peers.Peer{Name: "away", ID: identity.Generate().ID()}))

	socket, err := Listen(dir, false)
	must(t, err)
	server := NewServer(&Service{Node: n})
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("passthrough:///edged", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return Dial(ctx, dir) }))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return n, server, conn
}

func header(h *adminv1.SubmitHeader) *adminv1.SubmitRequest {
	return &adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: h}}
}

func chunk(size int) *adminv1.SubmitRequest {
	return &adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Chunk{Chunk: make([]byte, size)}}
}

func TestASeriesIsQueuedInTheOrderOfItsStreams(t *testing.T) {
	n, _, conn := serve(t)
	ctx := metadata.AppendToOutgoingContext(t.Context(), SeriesKey, "s")
	var streams []grpc.ClientStreamingClient[adminv1.SubmitRequest, adminv1.SubmitResponse]
	var cancels []context.CancelFunc
	for _, name := range []string{"1", "abandoned", "2", "3"} {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := adminv1.NewAdminServiceClient(conn).Submit(ctx)
		must(t, err)
		must(t, stream.Send(header(&adminv1.SubmitHeader{Name: name, To: []string{"away"}})))
		streams, cancels = append(streams, stream), append(cancels, cancel)
	}
	must(t, errors.Join(streams[3].CloseSend(), streams[2].CloseSend()))
	_, err := streams[0].CloseAndRecv()
	must(t, err)
	cancels[1]()
	for _, stream := range streams[2:] {
		_, err := stream.CloseAndRecv()
		must(t, err)
	}
	front, err := n.Outbox().Front(n.Peers().List()[0].ID, 9)
	must(t, err)
	if len(front) != 3 || front[0].Name+front[1].Name+front[2].Name != "123" {
		t.Errorf("the queue is %+v", front)
	}
}

func TestHealth(t *testing.T) {
	_, _, conn := serve(t)
	for _, service := range []string{"", "edged.admin.v1.AdminService"} {
		res, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		if res.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("%q: got %v, %v", service, res, err)
		}
	}
}

func TestBadSubmissionQueuesNothing(t *testing.T) {
	n, _, conn := serve(t)
	to := []string{"away"}
	tenBytes := header(&adminv1.SubmitHeader{Name: "x", To: to, Bytes: new(int64(10))})
	for name, messages := range map[string][]*adminv1.SubmitRequest{
		"nothing":     {},
		"no header":   {chunk(10)},
		"two headers": {tenBytes, chunk(10), tenBytes},
		"too short":   {tenBytes, chunk(9)},
		"too long":    {tenBytes, chunk(10), chunk(1)},
		"no name":     {header(&adminv1.SubmitHeader{To: to})},
		"no peer":     {header(&adminv1.SubmitHeader{Name: "x"})},
		"no fidelity": {header(&adminv1.SubmitHeader{Name: "x", To: to, Fidelity: "best"})},
		"too large":   {header(&adminv1.SubmitHeader{Name: "x", To: to, Bytes: new(int64(1 << 50))})},
	} {
		stream, err := adminv1.NewAdminServiceClient(conn).Submit(t.Context())
		must(t, err)
		for _, message := range messages {
			if err := stream.Send(message); !errors.Is(err, io.EOF) {
				must(t, err)
			}
		}
		if _, err := stream.CloseAndRecv(); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if queued := n.Outbox().List(); len(queued) > 0 {
		t.Errorf("queued %v", queued)
	}
}

func TestClientThatDiesQueuesNothing(t *testing.T) {
	n, server, conn := serve(t)
	stream, err := adminv1.NewAdminServiceClient(conn).Submit(t.Context())
	must(t, err)
	must(t, stream.Send(header(&adminv1.SubmitHeader{Name: "x", To: []string{"away"}})))
	for range 4 { // past the flow-control window, so the node has begun to spool
		must(t, stream.Send(chunk(1<<20)))
	}
	conn.Close()
	server.GracefulStop()
	if queued := n.Outbox().List(); len(queued) > 0 {
		t.Errorf("queued %v", queued)
	}
}

// A client that is waiting for the daemon would be told that it has no right to it.
func TestSocketNeverShowsWithOtherPermissions(t *testing.T) {
	for group, want := range map[bool]fs.FileMode{false: 0o600, true: 0o660} {
		dir := t.TempDir()
		ctx, stop := context.WithCancel(t.Context())
		var looking sync.WaitGroup
		looking.Go(func() {
			for ctx.Err() == nil {
				if info, err := os.Lstat(filepath.Join(dir, socketName)); err == nil && info.Mode().Perm() != want {
					t.Errorf("the socket showed as %v, want %v", info.Mode().Perm(), want)
					return
				}
			}
		})
		for range 500 {
			socket, err := Listen(dir, group)
			must(t, err)
			must(t, socket.Close())
		}
		stop()
		looking.Wait()
	}
}
