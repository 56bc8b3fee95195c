// Package admin serves the API with which edgectl and other local programs control a node.
// It only translates: the rules live in the node's own packages.
package admin

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/version"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/node/internal/control/fetch"
	"github.com/edged/edged/node/internal/control/remote"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/node/internal/watch"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Service is the admin API of one node. Its methods are described in the API's .proto file.
type Service struct {
	adminv1.UnimplementedAdminServiceServer

	Node *daemon.Node
	Page string // the status page's link, if there is one
}

// NewServer returns a server for s. Its Stop returns only when no call uses the node any more.
func NewServer(s *Service) *grpc.Server {
	server := grpc.NewServer(
		grpc.WaitForHandlers(true),
		grpc.InTapHandle((&series{last: map[string]*place{}}).join),
		// A fixed window bounds the memory that each file being submitted takes.
		grpc.InitialWindowSize(512<<10),
		grpc.InitialConnWindowSize(2<<20),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			res, err := handle(ctx, req)
			return res, withCode(err)
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return withCode(handle(srv, stream))
		}),
	)
	adminv1.RegisterAdminServiceServer(server, s)
	adminv1.RegisterFleetServiceServer(server, fleetService{node: s.Node})
	adminv1.RegisterConsumerServiceServer(server, consumerService{node: s.Node})
	adminv1.RegisterDriveServiceServer(server, driveService{node: s.Node})
	adminv1.RegisterRemoteServiceServer(server, remoteService{node: s.Node})
	checks := health.NewServer()
	checks.SetServingStatus(adminv1.AdminService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)
	return server
}

var errorCodes = []struct {
	err  error
	code codes.Code
}{
	{peers.ErrUnknown, codes.NotFound},
	{peers.ErrExists, codes.AlreadyExists},
	{peers.ErrInvalid, codes.InvalidArgument},
	{peers.ErrEvicted, codes.FailedPrecondition},
	{daemon.ErrQueued, codes.FailedPrecondition},
	{outbox.ErrNotFound, codes.NotFound},
	{outbox.ErrInvalid, codes.InvalidArgument},
	{outbox.ErrLost, codes.FailedPrecondition},
	{outbox.ErrTooLarge, codes.InvalidArgument},
	{outbox.ErrClosed, codes.Unavailable},
	{outbox.ErrBehind, codes.OutOfRange},
	{watch.ErrInvalid, codes.InvalidArgument},
	{watch.ErrNotFound, codes.NotFound},
	{fleet.ErrNoFleet, codes.FailedPrecondition},
	{fleet.ErrInFleet, codes.FailedPrecondition},
	{fleet.ErrNotOwner, codes.PermissionDenied},
	{fleet.ErrRefused, codes.PermissionDenied},
	{fleet.ErrUnknown, codes.NotFound},
	{fleet.ErrInvalid, codes.InvalidArgument},
	{remote.ErrNotAllowed, codes.PermissionDenied},
	{settings.ErrInvalid, codes.InvalidArgument},
	{allowance.ErrNone, codes.FailedPrecondition},
	{consumer.ErrInvalid, codes.InvalidArgument},
	{consumer.ErrNotFound, codes.NotFound},
	{consumer.ErrIdle, codes.FailedPrecondition},
	{consumer.ErrRunning, codes.FailedPrecondition},
	{fetch.ErrTooMany, codes.ResourceExhausted},
	{durable.ErrFull, codes.ResourceExhausted},
}

// withCode gives the node's errors the codes that programs can act on.
func withCode(err error) error {
	for _, known := range errorCodes {
		if errors.Is(err, known.err) {
			return status.Error(known.code, err.Error())
		}
	}
	return err
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// text mends a string that may hold a file name, since protobuf refuses what is not UTF-8.
func text(s string) string {
	return strings.ToValidUTF8(s, "\ufffd")
}

// GetStatus describes the daemon and sums up its work.
func (s *Service) GetStatus(context.Context, *adminv1.GetStatusRequest) (res *adminv1.GetStatusResponse, err error) {
	n := s.Node
	res = &adminv1.GetStatusResponse{
		Id: n.ID().String(), Version: version.String(), Dir: text(n.DB().Dir()),
		KeyCounter: n.KeyCounter(), Page: s.Page, LastArrival: n.Inbox().Last(),
		Problems: problems(n.Health().List()), Allowance: s.Allowance(),
	}
	if addr := n.Addr(); addr != nil {
		res.Listen = addr.String()
	}
	for _, p := range s.Peers() {
		res.Peers++
		switch p.State {
		case Connected:
			res.PeersConnected++
		case Evicted:
			res.PeersEvicted++
		}
		res.DeliveredFiles += p.DeliveredFiles
		res.DeliveredBytes += p.DeliveredBytes
		res.DeliveredWireBytes += p.DeliveredWireBytes
		res.ReceivedFiles += p.ReceivedFiles
		res.ReceivedBytes += p.ReceivedBytes
		res.ReceivedWireBytes += p.ReceivedWireBytes
	}
	for _, t := range n.Outbox().Totals() {
		res.QueuedFiles += t.Files
		res.QueuedBytes += t.Bytes
	}
	res.OfferedFiles, res.OfferedBytes = n.Outbox().Offered()
	res.InboxFiles, res.InboxBytes, err = n.Inbox().Totals()
	return res, err
}

// RotateKey replaces the key that peers seal files to.
func (s *Service) RotateKey(context.Context, *adminv1.RotateKeyRequest) (*adminv1.RotateKeyResponse, error) {
	counter, err := s.Node.RotateKey()
	return &adminv1.RotateKeyResponse{KeyCounter: counter}, err
}
