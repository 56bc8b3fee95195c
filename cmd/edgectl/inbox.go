package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/taken"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) inboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inbox",
		Short:   "List, follow and remove the files that have arrived",
		Example: "  edgectl inbox --follow --since 120 --json | jq --unbuffered -r .path\n  edgectl inbox --peer cam7 --from 2026-05-01 --until 2026-05-31 --csv",
	}
	req := &adminv1.ListArrivalsRequest{Filter: new(adminv1.Filter)}
	cmd.Flags().BoolVarP(&req.Follow, "follow", "f", false, "go on, and print each new arrival")
	cmd.Flags().Uint64Var(&req.Since, "since", 0, "only arrivals after number `N`")
	cmd.Flags().BoolVar(&req.Batches, "batches", false, "only the manifests of batches, each of which says that its folder is complete")
	cmd.Flags().StringVar(&req.Filter.Peer, "peer", "", "only the files of the peer with this `NAME`")
	cmd.Flags().StringVar(&req.Filter.From, "from", "", "only those taken at this `TIME` or later, as in 2026-05-01 or \"2026-05-01 18:30\"")
	cmd.Flags().StringVar(&req.Filter.Until, "until", "", "only those taken up to this `TIME`; a day counts in full")
	cmd.Flags().Float64Var(&req.Filter.MinChange, "min-change", 0, "only pictures whose change has at least this `SCORE`, from 0 to 1")
	cmd.Flags().StringVar(&req.Filter.Order, "sort", "", "list in this `ORDER`: taken, or change for the most changed first")
	asCSV := cmd.Flags().Bool("csv", false, "write CSV, for a spreadsheet")
	previews := cmd.Flags().Bool("previews", false, "list the previews whose originals have not come, instead")
	cmd.MarkFlagsMutuallyExclusive("previews", "follow")
	cmd.MarkFlagsMutuallyExclusive("previews", "since")
	cmd.RunE = a.call(func(ctx context.Context, c client, _ []string) error {
		if *asCSV && a.json {
			return errors.New("choose either --csv or --json")
		}
		if *previews {
			return a.listPreviews(ctx, c, req.Filter, *asCSV)
		}
		err := a.listArrivals(ctx, c, req, *asCSV)
		if req.Follow && ctx.Err() != nil {
			return nil // Ctrl-C is how following ends
		}
		return err
	})
	cmd.AddCommand(a.inboxRemoveCommand())
	return cmd
}

func (a *app) listArrivals(ctx context.Context, c client, req *adminv1.ListArrivalsRequest, asCSV bool) error {
	switch {
	case asCSV:
		return printCSV(arrivalColumns, func(print func([]string) error) error {
			return eachArrival(ctx, c, req, func(f *adminv1.Arrival) error { return print(arrivalRow(f)) })
		})
	case req.Follow || a.json:
		return eachArrival(ctx, c, req, func(f *adminv1.Arrival) error {
			return a.print(f, "%d  %s  %s  %s  %s", f.Seq, localTime(f.Time), f.Peer, markedSize(f), f.Path)
		})
	}
	var arrivals []*adminv1.Arrival
	if err := eachArrival(ctx, c, req, func(f *adminv1.Arrival) error {
		arrivals = append(arrivals, f)
		return nil
	}); err != nil {
		return err
	}
	return printList(a, arrivals, "No arrivals.", []string{"N", "ARRIVED", "PEER", "SIZE", "TAKEN", "CHANGE", "PATH"},
		func(f *adminv1.Arrival) []string {
			return []string{fmt.Sprint(f.Seq), localTime(f.Time), f.Peer, markedSize(f), takenCell(f.Taken, f.TakenSource), orDash(score(f.Change)), f.Path}
		})
}

// takenCell marks a time that is not the camera's own word.
func takenCell(time, source string) string {
	time = strings.Replace(time, "T", " ", 1)
	if source == taken.File {
		return time + " (file)"
	}
	return orDash(time)
}

// markedSize says so if a file is not its sender's own bytes.
func markedSize(f *adminv1.Arrival) string {
	if f.Fidelity == "" || f.Fidelity == codec.Exact.String() { // an index that was rebuilt does not know
		return size(f.Bytes)
	}
	return fmt.Sprintf("%s, lossy (%s)", size(f.Bytes), f.Fidelity)
}

func (a *app) inboxRemoveCommand() *cobra.Command {
	var previews bool
	cmd := &cobra.Command{
		Use:   "rm N|PATH...",
		Short: "Delete files or folders from the inbox, by number, by full path or as PEER/NAME",
		Args:  cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			if previews {
				return a.removePreviews(ctx, c, args)
			}
			files, overridden := int64(0), map[string]int64{}
			for _, arg := range args {
				req := &adminv1.RemoveArrivalRequest{Target: &adminv1.RemoveArrivalRequest_Path{Path: arg}}
				if seq, err := strconv.ParseUint(arg, 10, 64); err == nil {
					req.Target = &adminv1.RemoveArrivalRequest_Seq{Seq: seq}
				}
				res, err := c.RemoveArrival(ctx, req)
				if err != nil {
					return err
				}
				files += res.Files
				for holder, n := range res.Overridden {
					overridden[holder] += n
				}
			}
			text := "Removed " + plural(files, "file")
			for _, holder := range slices.Sorted(maps.Keys(overridden)) {
				text += fmt.Sprintf("; %s still needed %d", holder, overridden[holder])
			}
			return a.print(map[string]any{"files": files, "overridden": overridden}, "%s.", text)
		}),
	}
	cmd.Flags().BoolVar(&previews, "previews", false, "delete previews instead, whose originals then cannot be fetched")
	return cmd
}

func eachArrival(ctx context.Context, c client, req *adminv1.ListArrivalsRequest, handle func(*adminv1.Arrival) error) error {
	stream, err := c.ListArrivals(ctx, req)
	if err != nil {
		return err
	}
	return each(stream, func(res *adminv1.ListArrivalsResponse) error { return handle(res.Arrival) })
}
