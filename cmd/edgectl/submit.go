package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

const (
	// submitters is how many files are handed over at once, so that the daemon can group its syncs.
	submitters = 32
	chunkSize  = 256 << 10
)

// A submission is what became of handing one source to the daemon.
type submission struct {
	source
	transfers []*adminv1.Transfer
}

// submitAll goes on after a file that fails, but stops at a fault that every file would meet.
func (s *sender) submitAll(ctx context.Context, c client, sources []source, results chan<- submission) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(submitters)
	// The daemon queues a series in the order of its streams, and a camera's
	// pictures are coded best one after another.
	ctx = metadata.AppendToOutgoingContext(ctx, admin.SeriesKey, rand.Text())
	var earlier sync.WaitGroup
	for _, src := range sources {
		if src.role == inbox.Manifest {
			earlier.Wait()
		}
		earlier.Add(1)
		turn := make(chan struct{})
		opened := sync.OnceFunc(func() { close(turn) })
		group.Go(func() error {
			defer earlier.Done()
			result := submission{source: src}
			if src.role == inbox.Manifest {
				result.transfers, result.err = s.submitManifest(ctx, c, src)
			} else if src.err == nil {
				result.transfers, result.err = s.submit(ctx, c, src, opened)
			}
			opened()
			if src.role == inbox.Member {
				src.batch.add(result)
			}
			switch status.Code(result.err) {
			case codes.NotFound, codes.Unavailable, codes.Canceled:
				return result.err
			}
			return put(ctx, results, result)
		})
		<-turn
	}
	return group.Wait()
}

// submit streams the contents, so the daemon's user needs no right to read the file.
func (s *sender) submit(ctx context.Context, c client, src source, opened func()) ([]*adminv1.Transfer, error) {
	file, err := os.Open(src.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // an unfinished stream queues nothing
	stream, err := c.Submit(ctx)
	if err != nil {
		return nil, err
	}
	opened()

	// When Send fails, CloseAndRecv tells why.
	sendErr := stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: s.header(src, before.Size(), durable.ModTime(src.path, before))}})
	for left := before.Size(); left > 0 && sendErr == nil; left -= chunkSize {
		chunk := make([]byte, min(left, chunkSize))
		if _, err := io.ReadFull(file, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errChanged
		} else if err != nil {
			return nil, err
		}
		sendErr = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Chunk{Chunk: chunk}})
	}
	if sendErr == nil && !unchanged(file, before) {
		return nil, errChanged
	}
	res, err := stream.CloseAndRecv()
	return res.GetTransfers(), err
}

func (s *sender) header(src source, size int64, modified time.Time) *adminv1.SubmitHeader {
	return &adminv1.SubmitHeader{
		Name: inbox.ValidName(src.name), Bytes: &size, Modified: timestamppb.New(modified), Tags: s.tags, Batch: src.role.String(),
		To: s.to, Fidelity: s.fidelity, MaxError: s.maxError, Again: s.again, Priority: s.priority, Preview: s.preview,
		PreviewSize: s.previewSize, Originals: s.originals,
	}
}

// unchanged reports whether a file that was read up to its size is still as it was, and ends there.
func unchanged(file *os.File, before fs.FileInfo) bool {
	more, _ := file.Read(make([]byte, 1))
	after, err := file.Stat()
	return more == 0 && err == nil && after.Size() == before.Size() && after.ModTime().Equal(before.ModTime())
}

var errChanged = errors.New(`it changed while it was read; send it once it is complete, or let "edgectl watch" do that`)
