package admin

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

const (
	// maxPlain bounds the replies to a command before they are compressed.
	maxPlain = 1 << 20
	// maxError keeps an error within the least room of a command.
	maxError = 400
)

// Execute makes the calls of a command that another member has sent, if that may
// make them, and returns the replies in about room bytes. It is for daemon.Options.
func Execute(ctx context.Context, n *daemon.Node, from identity.ID, packed []byte, room int) []byte {
	members, _ := n.Fleet().Roster()
	e := executor{service: &Service{Node: n}, from: from, byOwner: from == members.Owner()} // without the page's link, which is a key
	calls, out := new(adminv1.Calls), new(adminv1.Replies)
	err := proto.Unmarshal(packed, calls)
	if err == nil {
		err = checkMethods(calls.Calls, e.byOwner)
	}
	var results []*result
	for i := 0; i < len(calls.Calls) && err == nil; i++ {
		r := &result{ctx: ctx, left: min(16*room, maxPlain/2)}
		err = e.call(calls.Calls[i], r)
		results = append(results, r)
	}
	if err != nil {
		message := status.Convert(err).Message()
		out.Error, results = strings.ToValidUTF8(message[:min(len(message), maxError)], "?"), nil
	}
	return pack(out, results, room)
}

// An executor makes one member's calls, through the handlers that serve the socket.
type executor struct {
	service *Service
	from    identity.ID
	byOwner bool
}

func (e executor) call(c *adminv1.Call, r *result) error {
	var server any = e.service
	desc := &adminv1.AdminService_ServiceDesc
	if !e.byOwner {
		server, desc = fleetService{node: e.service.Node}, &adminv1.FleetService_ServiceDesc
	}
	r.decode = func(req any) error {
		if err := proto.Unmarshal(c.Request, req.(proto.Message)); err != nil {
			return err
		}
		return e.checkRequest(req.(proto.Message))
	}
	name := strings.TrimPrefix(c.Method, "/"+desc.ServiceName+"/")
	for _, method := range desc.Methods {
		if method.MethodName == name {
			res, err := method.Handler(server, r.ctx, r.decode, nil)
			if err == nil {
				r.responses = append(r.responses, res.(proto.Message))
			}
			return err
		}
	}
	for _, method := range desc.Streams {
		if method.StreamName == name {
			if err := method.Handler(server, r); !errors.Is(err, errEnough) {
				return err
			}
			return nil
		}
	}
	return fmt.Errorf("there is no method %q", c.Method)
}

var errEnough = errors.New("the answer is full")

// A result collects the responses to one call. It is the stream of a method that has one.
type result struct {
	grpc.ServerStream // nil: no such method uses more than is below

	ctx    context.Context
	decode func(any) error
	left   int // bytes that are worth collecting

	responses []proto.Message
	truncated bool
}

func (r *result) Context() context.Context { return r.ctx }

func (r *result) RecvMsg(req any) error { return r.decode(req) }

func (r *result) SendMsg(res any) error {
	if r.left <= 0 {
		r.truncated = true
		return errEnough
	}
	r.responses = append(r.responses, res.(proto.Message))
	r.left -= proto.Size(res.(proto.Message))
	return nil
}

// shorten drops the last quarter of a result's responses, or of the longest list in its only one.
func (r *result) shorten() (done bool) {
	if len(r.responses) > 1 {
		r.responses = r.responses[:len(r.responses)*3/4]
		done = true
	} else if len(r.responses) == 1 {
		var longest protoreflect.List
		for field, value := range r.responses[0].ProtoReflect().Range {
			if field.IsList() && (longest == nil || value.List().Len() > longest.Len()) {
				longest = value.List()
			}
		}
		if done = longest != nil; done {
			longest.Truncate(longest.Len() * 3 / 4)
		}
	}
	r.truncated = r.truncated || done
	return done
}

// pack returns out with the results, of which it shortens the largest until all fit.
func pack(out *adminv1.Replies, results []*result, room int) []byte {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression) // the level is valid
	for {
		var largest *result
		var errs []error
		most := 0
		out.Replies = nil
		for _, r := range results {
			reply := &adminv1.Reply{Truncated: r.truncated}
			for _, res := range r.responses {
				data, err := proto.Marshal(res)
				reply.Responses, errs = append(reply.Responses, data), append(errs, err)
			}
			if size := proto.Size(reply); size >= most {
				largest, most = r, size
			}
			out.Replies = append(out.Replies, reply)
		}
		plain, err := proto.Marshal(out)
		packed.Reset()
		w.Reset(&packed)
		_, _ = w.Write(plain) // to memory
		_ = w.Close()
		switch err = errors.Join(append(errs, err)...); {
		case largest == nil || err == nil && packed.Len() <= room && len(plain) <= maxPlain:
			return packed.Bytes()
		case err != nil:
			out.Error, results = "the command has run, but its answer cannot be encoded", nil
		case !largest.shorten():
			out.Error, results = "the command has run, but its answer is too large to go with those before it", nil
		}
	}
}
