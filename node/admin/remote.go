package admin

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/control/remote"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Answered is the state of a command from afar that is neither Waiting nor Failed.
const Answered = "answered"

// remoteService's methods are described in the API's .proto file.
type remoteService struct {
	adminv1.UnimplementedRemoteServiceServer

	node *daemon.Node
}

func (s remoteService) Ask(_ context.Context, req *adminv1.AskRequest) (*adminv1.AskResponse, error) {
	// The other node decides. Asking here too spares the operator a wait for its wake.
	members, _ := s.node.Fleet().Roster()
	if self := members.Member(s.node.ID()); self != nil && (self.Owner || self.Admin) {
		if err := checkMethods(req.Calls, self.Owner); err != nil {
			return nil, err
		}
	}
	calls, err := proto.Marshal(&adminv1.Calls{Calls: req.Calls})
	if err != nil {
		return nil, err
	}
	id, err := s.node.Remote().Ask(req.Target, req.Words, calls)
	return &adminv1.AskResponse{Id: id}, err
}

func (s remoteService) ListCommands(req *adminv1.ListCommandsRequest, stream grpc.ServerStreamingServer[adminv1.ListCommandsResponse]) error {
	members, _ := s.node.Fleet().Roster()
	var list []*adminv1.RemoteCommand
	for m := range members.Members() {
		if m.Removed() {
			continue
		}
		records, err := s.node.Remote().Records(m, req.Id)
		if err != nil {
			return err
		}
		for _, r := range records {
			c := RemoteCommand(r)
			c.Gateway = m.Name
			if req.Id == 0 {
				c.Replies = nil
			}
			list = append(list, c)
		}
	}
	slices.SortFunc(list, func(a, b *adminv1.RemoteCommand) int {
		return cmp.Or(cmp.Compare(a.Id, b.Id), strings.Compare(a.Gateway, b.Gateway))
	})
	for _, c := range list {
		if err := stream.Send(&adminv1.ListCommandsResponse{Command: c}); err != nil {
			return err
		}
	}
	return nil
}

// RemoteCommand puts a stored command in the API's terms, but for its gateway's name.
func RemoteCommand(r remote.Record) *adminv1.RemoteCommand {
	c := &adminv1.RemoteCommand{Id: r.ID, Words: r.Words, Asked: timestamppb.New(time.Unix(r.Time, 0)), State: Waiting}
	if r.Answer == nil {
		return c
	}
	calls, replies := new(adminv1.Calls), new(adminv1.Replies)
	plain, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(r.Answer.Replies)), maxPlain))
	err = cmp.Or(err, proto.Unmarshal(plain, replies), proto.Unmarshal(r.Command.Calls, calls))
	c.Error = cmp.Or(r.Answer.Refusal, replies.Error)
	if c.Error == "" && (err != nil || len(replies.Replies) != len(calls.Calls)) {
		c.Error = "its answer is malformed"
	}
	if c.Error != "" {
		c.State = Failed
		return c
	}
	c.State, c.Replies = Answered, replies.Replies
	for i, reply := range c.Replies {
		reply.Method = calls.Calls[i].Method
	}
	return c
}

// ListWarnings streams the latest warnings of the log.
func (s *Service) ListWarnings(_ *adminv1.ListWarningsRequest, stream grpc.ServerStreamingServer[adminv1.ListWarningsResponse]) error {
	run := s.Node.DB().Run()
	for _, w := range s.Node.Warnings() {
		if err := stream.Send(&adminv1.ListWarningsResponse{Time: ifKnown(w.Time), StartsAgo: run - min(run, w.Run), Count: w.Count, Text: w.Text}); err != nil {
			return err
		}
	}
	return nil
}
