package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/codec"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

const (
	// submitters is how many files are handed over at once, so that the daemon can group its syncs.
	submitters = 16
	chunkSize  = 256 << 10
)

// sendFlags say where files go and how; "send" and "watch add" share them.
type sendFlags struct {
	to       []string
	fidelity string
	maxError *uint32 // nil for the default
}

func (f *sendFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.to, "to", nil, "the `peer`, or a fleet's @group, to send to; repeat it for several")
	flags.StringVar(&f.fidelity, "fidelity", "exact",
		"the `mode`: exact (the same bytes), text (text exact, the rest bounded), bounded, or latent (a preview)")
	maxError := flags.Uint32("max-error", codec.DefaultMaxError, "the most that a sample may change under text and bounded")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if len(f.to) == 0 {
			return usageError(cmd, errors.New(`say where to with --to NAME; "edgectl peer list" shows the names`))
		}
		fidelity, err := codec.ParseFidelity(f.fidelity)
		if err != nil {
			return err
		}
		f.maxError = ifGiven(flags, "max-error", maxError)
		if f.maxError != nil && fidelity != codec.Text && fidelity != codec.Bounded {
			return errors.New("--max-error needs --fidelity text or --fidelity bounded")
		}
		return nil
	}
}

// sender is one run of the send command.
type sender struct {
	sendFlags
	again, wait, noWait bool
}

func (a *app) sendCommand() *cobra.Command {
	s := new(sender)
	cmd := &cobra.Command{
		Use:   "send PATH... --to NAME",
		Short: "Send files and folders",
		Long: `Send files and folders, and print a line for each file once its receipt has passed the audit.

A folder keeps its name and tree; symbolic links inside it are left out. Files for a peer that
cannot be reached are reported as queued, and the daemon delivers them when it can.`,
		Example: `  edgectl send scan.png photos/ --to office
  edgectl send page.tif --to office --fidelity text --max-error 8`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, paths []string) error { return s.run(ctx, a, c, paths) }),
	}
	s.declare(cmd)
	cmd.Flags().BoolVar(&s.again, "again", false, "send even what the peer already has by name and contents")
	cmd.Flags().BoolVar(&s.noWait, "no-wait", false, "return as soon as the files are safely queued")
	cmd.Flags().BoolVar(&s.wait, "wait", false, "wait for every receipt, however long a peer is away")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	return cmd
}

// A source is a file to send, or the reason why it cannot be.
type source struct {
	path, name string
	size       int64
	err        error
}

// A submission is what became of handing one source to the daemon.
type submission struct {
	source
	transfers []*adminv1.Transfer
}

func (s *sender) run(ctx context.Context, a *app, c client, paths []string) error {
	var sources []source
	seen := map[string]bool{} // shell patterns overlap
	for _, path := range paths {
		if clean := filepath.Clean(path); !seen[clean] {
			seen[clean] = true
			sources = append(sources, findSources(path)...)
		}
	}
	if len(sources) == 0 {
		return fmt.Errorf("there are no files in %s; name a file, or a folder that holds some", strings.Join(paths, ", "))
	}
	report := newReport(a, s, sources)

	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	group, calls := errgroup.WithContext(calls)
	updates, submissions := make(chan *adminv1.Transfer), make(chan submission)
	if !s.noWait {
		if err := followTransfers(calls, group, c, updates); err != nil {
			return err
		}
	}
	group.Go(func() error { return s.submitAll(calls, c, sources, submissions) })

	complete := report.collect(calls, submissions, updates)
	cancel()
	err := group.Wait()
	switch {
	case complete:
		return report.finish()
	case ctx.Err() != nil:
		return errors.New(`interrupted; files that were queued are still delivered (see "edgectl queue"), and sending again adds the rest`)
	}
	return err
}

// findSources lists the file at root, or the files in the folder at root.
func findSources(root string) []source {
	info, err := os.Stat(root)
	if err != nil {
		return []source{{path: root, err: err}}
	}
	abs, err := filepath.Abs(root)
	if err != nil {
		return []source{{path: root, err: err}}
	}
	base := strings.Trim(filepath.Base(abs), "/")
	if info.Mode().IsRegular() {
		return []source{{path: root, name: base, size: info.Size()}}
	}
	if !info.IsDir() {
		return []source{{path: root, err: errors.New("it is not a regular file; save its contents to one first")}}
	}
	var sources []source
	// The final separator makes the walk enter a root that is a symbolic link.
	_ = filepath.WalkDir(root+"/", func(file string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
			sources = append(sources, source{path: file, err: err})
		case info.Mode().IsRegular():
			rel, err := filepath.Rel(root, file)
			sources = append(sources, source{path: file, name: path.Join(base, rel), size: info.Size(), err: err})
		case !info.IsDir():
			fmt.Fprintf(os.Stderr, "edgectl: left out %s, which is a link or a special file\n", printable(file))
		}
		return nil
	})
	return sources
}

// followTransfers returns once no change to a transfer can be missed.
func followTransfers(ctx context.Context, group *errgroup.Group, c client, updates chan<- *adminv1.Transfer) error {
	stream, err := c.FollowTransfers(ctx, &adminv1.FollowTransfersRequest{})
	if err != nil {
		return err
	}
	if _, err := stream.Recv(); err != nil {
		return err
	}
	group.Go(func() error {
		return each(stream, func(res *adminv1.FollowTransfersResponse) error {
			for _, transfer := range res.Transfers {
				if err := put(ctx, updates, transfer); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return nil
}

// submitAll goes on after a file that fails, but stops at a fault that every file would meet.
func (s *sender) submitAll(ctx context.Context, c client, sources []source, results chan<- submission) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(submitters)
	for _, src := range sources {
		group.Go(func() error {
			result := submission{source: src}
			if src.err == nil {
				result.transfers, result.err = s.submit(ctx, c, src)
			}
			switch status.Code(result.err) {
			case codes.NotFound, codes.Unavailable, codes.Canceled:
				return result.err
			}
			return put(ctx, results, result)
		})
	}
	return group.Wait()
}

// submit streams the contents, so the daemon's user needs no right to read the file.
func (s *sender) submit(ctx context.Context, c client, src source) ([]*adminv1.Transfer, error) {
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

	// When Send fails, CloseAndRecv tells why.
	sendErr := stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: &adminv1.SubmitHeader{
		Name: strings.ToValidUTF8(src.name, "_"), Bytes: new(before.Size()), Modified: timestamppb.New(before.ModTime()),
		To: s.to, Fidelity: s.fidelity, MaxError: s.maxError, Again: s.again,
	}}})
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

// unchanged reports whether a file that was read up to its size is still as it was, and ends there.
func unchanged(file *os.File, before fs.FileInfo) bool {
	more, _ := file.Read(make([]byte, 1))
	after, err := file.Stat()
	return more == 0 && err == nil && after.Size() == before.Size() && after.ModTime().Equal(before.ModTime())
}

var errChanged = errors.New(`it changed while it was read; send it once it is complete, or let "edgectl watch" do that`)

func put[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
