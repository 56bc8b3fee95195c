package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// sendFlags say where files go and how; "send" and "watch add" share them.
type sendFlags struct {
	to       []string
	fidelity string
	maxError *uint32 // nil for the default
	priority string
	preview  bool
	tags     map[string]string

	previewSize uint32
	originals   string
}

func (f *sendFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.to, "to", nil, "the `peer`, a fleet's @group, or any@group for one of its members, to send to; repeat it for several")
	flags.StringVar(&f.fidelity, "fidelity", "exact",
		"the `mode`: exact (the same bytes), text (text exact, the rest bounded), bounded, or latent (a rough likeness)")
	maxError := flags.Uint32("max-error", codec.DefaultMaxError, "the most that a sample may change under text and bounded")
	flags.StringVar(&f.priority, "priority", "normal", "the `level`: urgent, normal or low; a file interrupts those of a lower one")
	tags := flags.StringArray("tag", nil, "a `KEY=VALUE` that arrives with each file; repeat it for several")
	flags.BoolVar(&f.preview, "preview", false, `send a small picture, and keep the file queued until the peer runs "edgectl fetch"`)
	flags.Uint32Var(&f.previewSize, "preview-size", 0, "the longer side of that picture, from 64 to 1280 `pixels`; by default 320 or 480, by the file's size")
	flags.StringVar(&f.originals, "originals", "asked", "`which` files follow their previews: those that are asked for, or also those that have changed")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if len(f.to) == 0 {
			return usageError(cmd, errors.New(`say where to with --to NAME; "edgectl peer list" shows the names`))
		}
		if err := cmp.Or(admin.CheckPriority(f.priority), admin.CheckPreview(f.preview, f.previewSize, f.originals)); err != nil {
			return err
		}
		fidelity, err := codec.ParseFidelity(f.fidelity)
		if err != nil {
			return err
		}
		if f.tags, err = parseTags(*tags); err != nil {
			return err
		}
		f.maxError = ifGiven(flags, "max-error", maxError)
		if f.maxError != nil && fidelity != codec.Text && fidelity != codec.Bounded {
			return errors.New("--max-error needs --fidelity text or --fidelity bounded")
		}
		return nil
	}
}

func parseTags(pairs []string) (map[string]string, error) {
	tags := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if _, twice := tags[key]; !ok || twice {
			return nil, fmt.Errorf("--tag %s: write KEY=VALUE, and each key once", pair)
		}
		tags[key] = value
	}
	return tags, inbox.CheckTags(tags)
}

// sender is one run of the send command.
type sender struct {
	sendFlags
	again, batch, wait, noWait bool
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
	cmd.Flags().BoolVar(&s.batch, "batch", false, "have each folder signed for as a whole, once the peer has all of it")
	cmd.MarkFlagsMutuallyExclusive("wait", "no-wait")
	return cmd
}

func (s *sender) run(ctx context.Context, a *app, c client, paths []string) error {
	var sources []source
	seen := map[string]bool{} // shell patterns overlap
	for _, path := range paths {
		if clean := filepath.Clean(path); !seen[clean] {
			seen[clean] = true
			found := findSources(path)
			if s.batch {
				var err error
				if found, err = asBatch(path, found); err != nil {
					return err
				}
			}
			sources = append(sources, found...)
		}
	}
	if len(sources) == 0 {
		return fmt.Errorf("there are no files in %s; name a file, or a folder that holds some", strings.Join(paths, ", "))
	}
	return s.send(ctx, a, c, sources)
}

func (s *sender) send(ctx context.Context, a *app, c client, sources []source) error {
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
		return errors.Join(report.finish(), s.sendWhole(ctx, a, c, sources, report.incomplete))
	case ctx.Err() != nil:
		return errors.New(`interrupted; files that were queued are still delivered (see "edgectl queue"), and sending again adds the rest`)
	}
	return err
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

func put[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
