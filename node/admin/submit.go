package admin

import (
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/outbox/target"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

type submitStream = grpc.ClientStreamingServer[adminv1.SubmitRequest, adminv1.SubmitResponse]

// Submit queues one file.
func (s *Service) Submit(stream submitStream) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	h := first.GetHeader()
	if h == nil {
		return invalid("the first message must be the header")
	}
	req := outbox.Request{Name: h.Name, Size: h.GetBytes(), Again: h.Again, Preview: h.Preview, Tags: h.Tags, Body: &upload{stream: stream, declared: h.Bytes}}
	to, err := s.recipients(h.To)
	if err != nil {
		return err
	}
	req.To, req.Via = to.To, to.Via
	if req.Quality, err = outbox.ParseQuality(h.Fidelity, h.MaxError); err != nil {
		return invalid("%v", err)
	}
	if req.Priority, err = outbox.ParsePriority(h.Priority); err != nil {
		return invalid("%v", err)
	}
	req.PreviewSize = int(h.PreviewSize)
	if req.SendChanged, err = outbox.ParseOriginals(h.Originals); err != nil {
		return invalid("%v", err)
	}
	if req.Batch, err = batchRole(h.Batch); err != nil {
		return err
	}
	if h.Modified != nil {
		req.ModTime = h.Modified.AsTime()
	}
	place := placeOf(stream.Context())
	req.After, req.Placed = place.after, place.placed
	jobs, err := s.Node.Outbox().Add(stream.Context(), req)
	if err != nil {
		return err
	}
	res := new(adminv1.SubmitResponse)
	for _, job := range jobs {
		res.Transfers = append(res.Transfers, Transfer(job.Status()))
	}
	return stream.SendAndClose(res)
}

// recipients returns the peers that names stand for, each once.
func (s *Service) recipients(names []string) (target.Set, error) {
	if len(names) == 0 {
		return target.Set{}, invalid("name at least one peer to send to")
	}
	return s.Node.Targets().ResolveAll(names)
}

func batchRole(name string) (inbox.BatchRole, error) {
	for role := range inbox.Manifest + 1 {
		if role.String() == name {
			return role, nil
		}
	}
	return 0, invalid(`a file's part in a batch is "member" or "manifest", not %q`, name)
}

// upload reads the chunks of a submitted file. It ends with io.EOF only if the file is whole.
type upload struct {
	stream   submitStream
	declared *int64
	received int64
	chunk    []byte
}

func (u *upload) Read(p []byte) (int, error) {
	for len(u.chunk) == 0 {
		req, err := u.stream.Recv()
		switch {
		case errors.Is(err, io.EOF) && u.declared != nil && u.received != *u.declared:
			return 0, invalid("the header gave %d bytes, but %d came", *u.declared, u.received)
		case err != nil:
			return 0, err
		case req.GetHeader() != nil:
			return 0, invalid("a second header came; open a stream for each file")
		}
		u.chunk = req.GetChunk()
		u.received += int64(len(u.chunk))
	}
	n := copy(p, u.chunk)
	u.chunk = u.chunk[n:]
	return n, nil
}
