package admin

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/outbox"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// The statuses of a transfer that clients act on.
const (
	Queued    = "queued"
	Sending   = "sending"
	Waiting   = "waiting"
	Relayed   = "relayed"
	Offered   = "offered"
	Discarded = "discarded"
	Delivered = "delivered"
	Failed    = "failed"
)

// batch keeps a message of transfers with the longest names under gRPC's limit.
const batch = 128

// Transfer puts a job's status in the API's terms.
func Transfer(s outbox.Status) *adminv1.Transfer {
	return &adminv1.Transfer{
		Id: s.ID, Name: text(s.Name), Peer: s.PeerName, Status: s.State.String(), Error: text(s.Err),
		Skipped: s.Skipped, Progress: s.Progress, Attempts: int64(s.Attempts), Priority: s.Priority.String(),
		Bytes: s.Size, Sha256: hex.EncodeToString(s.SHA256[:]), Time: timestamppb.New(s.Time),
		Route: s.Format, Reason: text(s.Reason), Fidelity: s.Fidelity.String(), WireBytes: s.WireBytes,
		ReconstructionError: s.ReconstructionError, Threshold: s.Threshold, StoredAs: text(s.StoredAs), EarlierId: s.Earlier,
		Tags: s.Tags, Batch: s.Batch.String(), Warning: s.Warning,
	}
}

// FollowTransfers streams changes to outgoing transfers.
func (s *Service) FollowTransfers(_ *adminv1.FollowTransfersRequest, stream grpc.ServerStreamingServer[adminv1.FollowTransfersResponse]) error {
	sub := s.Node.Outbox().Subscribe()
	defer sub.Close()
	if err := stream.Send(new(adminv1.FollowTransfersResponse)); err != nil {
		return err
	}
	for {
		changed, err := sub.Next(stream.Context())
		if err != nil {
			return err
		}
		for some := range slices.Chunk(changed, batch) {
			res := new(adminv1.FollowTransfersResponse)
			for _, status := range some {
				res.Transfers = append(res.Transfers, Transfer(status))
			}
			if err := stream.Send(res); err != nil {
				return err
			}
		}
	}
}

// ListTransfers returns the queue, or else the latest deliveries.
func (s *Service) ListTransfers(req *adminv1.ListTransfersRequest, stream grpc.ServerStreamingServer[adminv1.ListTransfersResponse]) error {
	send := func(s outbox.Status) error { return stream.Send(&adminv1.ListTransfersResponse{Transfer: Transfer(s)}) }
	if req.History == 0 {
		for status, err := range s.Node.Outbox().All() {
			if err == nil {
				err = send(status)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	list, err := s.Node.Outbox().History(int(min(req.History, 1<<30)))
	for i := 0; i < len(list) && err == nil; i++ {
		err = send(list[i])
	}
	return err
}

// RetryTransfer tries a transfer again now.
func (s *Service) RetryTransfer(_ context.Context, req *adminv1.RetryTransferRequest) (*adminv1.RetryTransferResponse, error) {
	return new(adminv1.RetryTransferResponse), s.Node.Retry(req.Id)
}

// SetTransferPriority changes the priority of a queued transfer.
func (s *Service) SetTransferPriority(_ context.Context, req *adminv1.SetTransferPriorityRequest) (*adminv1.SetTransferPriorityResponse, error) {
	p, err := outbox.ParsePriority(req.Priority)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return new(adminv1.SetTransferPriorityResponse), s.Node.Outbox().SetPriority(req.Id, p)
}

// CancelTransfer takes a transfer out of the queue.
func (s *Service) CancelTransfer(ctx context.Context, req *adminv1.CancelTransferRequest) (*adminv1.CancelTransferResponse, error) {
	return new(adminv1.CancelTransferResponse), s.Node.Watcher().Cancel(ctx, req.Id)
}

// ChangeTransfers retries, cancels or reorders many transfers.
func (s *Service) ChangeTransfers(ctx context.Context, req *adminv1.ChangeTransfersRequest) (*adminv1.ChangeTransfersResponse, error) {
	var change func(id string) error
	switch {
	case req.GetRetry():
		change = s.Node.Retry
	case req.GetCancel():
		change = func(id string) error { return s.Node.Watcher().Cancel(ctx, id) }
	case req.GetPriority() != "":
		p, err := outbox.ParsePriority(req.GetPriority())
		if err != nil {
			return nil, invalid("%v", err)
		}
		change = func(id string) error { return s.Node.Outbox().SetPriority(id, p) }
	default:
		return nil, invalid("the request names no change")
	}
	ids, err := s.pickTransfers(req)
	if err != nil {
		return nil, err
	}
	var changed []string
	for _, id := range ids {
		if err := change(id); err == nil {
			changed = append(changed, id)
		} else if len(req.Ids) > 0 || !errors.Is(err, outbox.ErrNotFound) { // else delivered meanwhile
			return nil, err
		}
	}
	return &adminv1.ChangeTransfersResponse{Ids: changed, Count: int64(len(changed))}, nil
}

func (s *Service) pickTransfers(req *adminv1.ChangeTransfersRequest) (ids []string, err error) {
	if len(req.Ids) > 0 == (req.All || req.Peer != "" || req.Lost) {
		return nil, invalid("give either IDs, or which of the queue to change")
	}
	if len(req.Ids) > 0 {
		return req.Ids, nil
	}
	var peer daemon.Peer
	if req.Peer != "" {
		// Files may wait for a node that is no longer a peer.
		queued := s.Node.Outbox().Peers()
		former := slices.IndexFunc(queued, func(id identity.ID) bool {
			return req.Peer == id.String() || req.Peer == s.Node.Targets().Describe(id.String())
		})
		if peer, err = s.Node.Peers().Find(req.Peer); err != nil && former < 0 {
			return nil, err
		} else if err != nil {
			peer.ID = queued[former]
		}
	}
	for t, err := range s.Node.Outbox().All() {
		if err != nil {
			return nil, err
		}
		if (req.Peer == "" || t.Peer == peer.ID) && (t.Lost || !req.Lost) {
			ids = append(ids, t.ID)
		}
	}
	return ids, nil
}

// GetReceipt exports the receipt for a delivered file.
func (s *Service) GetReceipt(_ context.Context, req *adminv1.GetReceiptRequest) (*adminv1.GetReceiptResponse, error) {
	receipt, err := s.Node.Outbox().Receipt(req.Id)
	return &adminv1.GetReceiptResponse{Receipt: receipt}, err
}
