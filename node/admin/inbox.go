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

	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// ListArrivals streams the inbox in order of arrival.
func (s *Service) ListArrivals(req *adminv1.ListArrivalsRequest, stream grpc.ServerStreamingServer[adminv1.ListArrivalsResponse]) error {
	in := s.Node.Inbox()
	send := func(a inbox.Arrival) error {
		return stream.Send(&adminv1.ListArrivalsResponse{Arrival: arrival(in, a)})
	}
	if req.MembersOf != 0 {
		return eachMember(in, req.MembersOf, send)
	}
	q, sorted, err := s.query(req.Filter, inbox.Arrived)
	arrivals, since := in.Arrivals(req.Since), in.Resume(req.Since)
	switch {
	case err != nil:
		return err
	case req.Follow && sorted:
		return invalid("arrivals are followed in the order in which they come")
	case req.Follow:
		arrivals = in.Follow(stream.Context(), req.Since)
	case sorted:
		arrivals = found(s, q, func(f daemon.Found) *inbox.Arrival { return f.Arrival })
	case !q.From.IsZero() || !q.Until.IsZero() || q.Folder != "" || q.MinChange > 0:
		arrivals = s.inOrderOfArrival(q)
	}
	for a, err := range arrivals {
		if err == nil && a.Seq > since && q.Matches(a.Card()) && (!req.Batches || a.Batch == inbox.Manifest) {
			err = send(a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eachMember(in *inbox.Inbox, seq uint64, send func(inbox.Arrival) error) error {
	m, err := in.Get(seq)
	if err != nil || m.Batch != inbox.Manifest {
		return status.Errorf(codes.NotFound, `the inbox has no batch number %d; "edgectl inbox --batches" lists them`, seq)
	}
	members, err := in.Members(m)
	for i := 0; i < len(members) && err == nil; i++ {
		err = send(members[i])
	}
	return err
}

func arrival(in *inbox.Inbox, a inbox.Arrival) *adminv1.Arrival {
	out := &adminv1.Arrival{
		Seq: a.Seq, Peer: text(a.PeerName), Name: text(a.Name), Path: text(filepath.Join(in.Dir(), a.Path)),
		Bytes: a.Size, Time: timestamppb.New(a.Time), Sha256: hex.EncodeToString(a.SHA256[:]),
		Route: a.Format, Fidelity: a.Fidelity, WireBytes: a.WireBytes, Tags: a.Tags, Batch: a.Batch.String(),
	}
	out.Taken, out.TakenSource = a.Taken.String(), a.Taken.Source
	out.Change, out.ChangeRegion = change(a.Change)
	if !a.ModTime.IsZero() {
		out.Modified = timestamppb.New(a.ModTime)
	}
	if a.Batch == inbox.Manifest {
		out.Folder = text(filepath.Join(in.Dir(), inbox.BatchFolder(a)))
	}
	return out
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
	var removed int
	holds, err := s.Node.Inbox().HoldsOn(path)
	if err == nil {
		removed, err = s.Node.Inbox().Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.NotFound, err.Error())
	}
	for _, c := range s.Node.Consumers().List() {
		_, _ = s.Node.Consumers().Skipped(c.Name) // this forgets those that have gone, and so ends their problem
	}
	return &adminv1.RemoveArrivalResponse{Files: int64(removed), Overridden: holds}, err
}
