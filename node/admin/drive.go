package admin

import (
	"context"

	"google.golang.org/grpc"

	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

type driveService struct {
	adminv1.UnimplementedDriveServiceServer

	node *daemon.Node
}

func (s driveService) GetKeyMessage(_ context.Context, req *adminv1.GetKeyMessageRequest) (*adminv1.GetKeyMessageResponse, error) {
	p, err := s.node.Peers().Find(req.Peer)
	if err != nil {
		return nil, err
	}
	message, err := s.node.Drive().KeyMessage()
	return &adminv1.GetKeyMessageResponse{Message: message, HasPeerKey: s.node.Peers().Key(p.ID) != nil}, err
}

func (s driveService) Export(req *adminv1.ExportRequest, stream grpc.ServerStreamingServer[adminv1.ExportResponse]) error {
	return s.node.Drive().Export(stream.Context(), req.Id, func(message []byte) error {
		return stream.Send(&adminv1.ExportResponse{Message: message})
	})
}

func (s driveService) Import(stream grpc.ClientStreamingServer[adminv1.ImportRequest, adminv1.ImportResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	p, err := s.node.Peers().Find(first.Peer)
	if err != nil {
		return err
	}
	in, err := s.node.Drive().Import(stream.Context(), p.ID, func() (_ []byte, err error) {
		req := first
		if first = nil; req.GetMessage() == nil {
			req, err = stream.Recv()
		}
		return req.GetMessage(), err
	})
	if err != nil {
		return err
	}
	res := &adminv1.ImportResponse{Answers: in.Answers, Name: text(in.Name), Repeated: in.Repeated}
	if in.Err != nil {
		res.Error = text(in.Err.Error())
	}
	if in.Job != nil {
		res.Transfer = Transfer(in.Job.Status())
	}
	return stream.SendAndClose(res)
}
