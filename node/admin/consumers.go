package admin

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/consumer"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

type consumerService struct {
	adminv1.UnimplementedConsumerServiceServer

	node *daemon.Node
}

func (s consumerService) Consume(stream grpc.BidiStreamingServer[adminv1.ConsumeRequest, adminv1.ConsumeResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	start := first.GetStart()
	want := consumer.Consumer{Name: start.GetName(), Batches: start.GetBatches(), Delete: start.GetDelete()}
	err = s.node.Consumers().Consume(stream.Context(), want, func(a inbox.Arrival) (string, error) {
		if err := stream.Send(&adminv1.ConsumeResponse{Arrival: arrival(s.node.Inbox(), a)}); err != nil {
			return "", err
		}
		result, err := stream.Recv()
		return result.GetFailure(), err
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s consumerService) ListConsumers(context.Context, *adminv1.ListConsumersRequest) (*adminv1.ListConsumersResponse, error) {
	res, in := new(adminv1.ListConsumersResponse), s.node.Inbox()
	for _, c := range s.node.Consumers().List() {
		out := &adminv1.Consumer{Name: c.Name, Batches: c.Batches, Delete: c.Delete, Running: c.Running, After: c.After, Error: c.Failure}
		for a, err := range in.Arrivals(c.After) {
			if err != nil {
				return nil, err
			}
			if !c.Handles(a) || a.Seq == c.Ahead {
				continue
			}
			if out.Waiting++; out.Next == nil {
				out.Next = arrival(in, a)
			}
		}
		skipped, err := s.node.Consumers().Skipped(c.Name)
		if err != nil {
			return nil, err
		}
		out.Skipped = int64(len(skipped))
		for _, a := range skipped[:min(len(skipped), 1000)] {
			out.SkippedFiles = append(out.SkippedFiles, arrival(in, a))
		}
		res.Consumers = append(res.Consumers, out)
	}
	return res, nil
}

func (s consumerService) RemoveConsumer(_ context.Context, req *adminv1.RemoveConsumerRequest) (*adminv1.RemoveConsumerResponse, error) {
	return new(adminv1.RemoveConsumerResponse), s.node.Consumers().Remove(req.Name)
}

func (s consumerService) SkipConsumer(_ context.Context, req *adminv1.SkipConsumerRequest) (*adminv1.SkipConsumerResponse, error) {
	a, err := s.node.Consumers().Skip(req.Name)
	return &adminv1.SkipConsumerResponse{Arrival: arrival(s.node.Inbox(), a)}, err
}

func (s consumerService) RetryConsumer(_ context.Context, req *adminv1.RetryConsumerRequest) (*adminv1.RetryConsumerResponse, error) {
	return new(adminv1.RetryConsumerResponse), s.node.Consumers().Retry(req.Name)
}
