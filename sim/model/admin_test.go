package model

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// An api is a client of a node's admin API, which is served in memory.
type api struct {
	adminv1.AdminServiceClient
	adminv1.FleetServiceClient
	adminv1.ConsumerServiceClient
	adminv1.DriveServiceClient
	adminv1.RemoteServiceClient
	close func()
}

func (m *machine) serveAPI() *api {
	listener, server := bufconn.Listen(16<<10), admin.NewServer(&admin.Service{Node: m.node})
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	conn, err := grpc.NewClient("passthrough:admin", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	m.must(err)
	return &api{
		adminv1.NewAdminServiceClient(conn), adminv1.NewFleetServiceClient(conn),
		adminv1.NewConsumerServiceClient(conn), adminv1.NewDriveServiceClient(conn), adminv1.NewRemoteServiceClient(conn),
		func() { conn.Close(); server.Stop() },
	}
}

// collect reads a stream to its end, and returns one field of each message.
func collect[Message, Field any](stream grpc.ServerStreamingClient[Message], err error, field func(*Message) Field) (fields []Field, _ error) {
	for err == nil {
		var message *Message
		if message, err = stream.Recv(); err == nil {
			fields = append(fields, field(message))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return fields, err
}

// mustRead is must for a question, which a node on a failing disk need not answer.
func (m *machine) mustRead(err error) {
	if m.Helper(); !m.troubled() {
		m.must(err)
	}
}

func (m *machine) status() *adminv1.GetStatusResponse {
	res, err := m.api.GetStatus(m.ctx, &adminv1.GetStatusRequest{})
	m.mustRead(err)
	return res
}

func (m *machine) listTransfers(req *adminv1.ListTransfersRequest) []*adminv1.Transfer {
	stream, err := m.api.ListTransfers(m.ctx, req)
	list, err := collect(stream, err, (*adminv1.ListTransfersResponse).GetTransfer)
	m.mustRead(err)
	return list
}

func (m *machine) queue() []*adminv1.Transfer {
	return m.listTransfers(&adminv1.ListTransfersRequest{})
}

func (m *machine) history() []*adminv1.Transfer {
	return m.listTransfers(&adminv1.ListTransfersRequest{History: 10_000})
}

func (m *machine) arrivals(req *adminv1.ListArrivalsRequest) ([]*adminv1.Arrival, error) {
	stream, err := m.api.ListArrivals(m.ctx, req)
	return collect(stream, err, (*adminv1.ListArrivalsResponse).GetArrival)
}

func (m *machine) previews() []*adminv1.Preview {
	stream, err := m.api.ListPreviews(m.ctx, &adminv1.ListPreviewsRequest{})
	list, err := collect(stream, err, (*adminv1.ListPreviewsResponse).GetPreview)
	m.mustRead(err)
	return list
}

func (m *machine) watches() []*adminv1.Watch {
	res, err := m.api.ListWatches(m.ctx, &adminv1.ListWatchesRequest{})
	m.mustRead(err)
	return res.GetWatches()
}

// peer returns nil if the node has no such peer.
func (m *machine) peer(id string) *adminv1.Peer {
	res, _ := m.api.GetPeer(m.ctx, &adminv1.GetPeerRequest{Peer: id})
	return res.GetPeer()
}

// errorOf drops the answer to a call.
func errorOf[T any](_ T, err error) error { return err }
