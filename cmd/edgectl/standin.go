package main

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// A command for another node runs twice here. First a recorder stands in for the daemon, and notes
// its calls. Then a player gives it the other node's replies, which it prints as it would this node's.
// So such a command must make all its calls whatever the earlier ones return.

// errRecorded is what each call to a recorder returns.
var errRecorded = errors.New("the call is recorded")

// failed reports whether a command must stop before its next call.
func failed(err error) bool { return err != nil && !errors.Is(err, errRecorded) }

type recorder struct{ calls []*adminv1.Call }

func (r *recorder) Invoke(_ context.Context, method string, req, _ any, _ ...grpc.CallOption) error {
	data, err := proto.Marshal(req.(proto.Message))
	if err != nil {
		return err
	}
	r.calls = append(r.calls, &adminv1.Call{Method: method, Request: data})
	return errRecorded
}

func (r *recorder) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return &storedStream{send: func(req any) error { return r.Invoke(ctx, method, req, nil) }}, nil
}

type player []*adminv1.Reply

var errNoReply = errors.New("the answer lacks a part; run the command again")

func (p player) Invoke(ctx context.Context, method string, _, res any, _ ...grpc.CallOption) error {
	stream, err := p.NewStream(ctx, nil, method)
	if err != nil || stream.RecvMsg(res) != nil {
		return errNoReply
	}
	return nil
}

func (p player) NewStream(_ context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	i := slices.IndexFunc(p, func(r *adminv1.Reply) bool { return r.Method == method })
	if i < 0 {
		return nil, errNoReply
	}
	return &storedStream{send: func(any) error { return nil }, responses: p[i].Responses}, nil
}

// A storedStream is a stream of responses that have come already.
type storedStream struct {
	grpc.ClientStream // nil: generated clients use no more than is below

	send      func(req any) error
	responses [][]byte
}

func (s *storedStream) SendMsg(req any) error { return s.send(req) }

func (s *storedStream) CloseSend() error { return nil }

func (s *storedStream) RecvMsg(res any) error {
	if len(s.responses) == 0 {
		return io.EOF
	}
	next := s.responses[0]
	s.responses = s.responses[1:]
	return proto.Unmarshal(next, res.(proto.Message))
}
