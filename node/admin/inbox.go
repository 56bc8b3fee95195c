package admin

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// ListArrivals streams the inbox in order of arrival.
func (s *Service) ListArrivals(req *adminv1.ListArrivalsRequest, stream grpc.ServerStreamingServer[adminv1.ListArrivalsResponse]) error {
	inbox := s.Node.Inbox()
	arrivals := inbox.Arrivals(req.Since)
	if req.Follow {
		arrivals = inbox.Follow(stream.Context(), req.Since)
	}
	for a, err := range arrivals {
		if err != nil {
			return err
		}
		if err := stream.Send(&adminv1.ListArrivalsResponse{Arrival: &adminv1.Arrival{
			Seq: a.Seq, Peer: text(a.PeerName), Name: text(a.Name), Path: text(filepath.Join(inbox.Dir(), a.Path)),
			Bytes: a.Size, Time: timestamppb.New(a.Time), Sha256: hex.EncodeToString(a.SHA256[:]),
			Route: a.Route, Fidelity: a.Fidelity, WireBytes: a.WireBytes,
		}}); err != nil {
			return err
		}
	}
	return nil
}

// RemoveArrival deletes a file, or a folder's files, from the inbox.
func (s *Service) RemoveArrival(_ context.Context, req *adminv1.RemoveArrivalRequest) (*adminv1.RemoveArrivalResponse, error) {
	path := req.GetPath()
	if target, ok := req.Target.(*adminv1.RemoveArrivalRequest_Seq); ok {
		a, err := s.Node.Inbox().Get(target.Seq)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, status.Errorf(codes.NotFound, `the inbox has no file number %d; "edgectl inbox" lists what is there`, target.Seq)
		} else if err != nil {
			return nil, err
		}
		path = a.Path
	}
	removed, err := s.Node.Inbox().Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.NotFound, err.Error())
	}
	return &adminv1.RemoveArrivalResponse{Files: int64(removed)}, err
}
