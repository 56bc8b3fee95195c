package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) inboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inbox",
		Short:   "List, follow and remove the files that have arrived",
		Example: "  edgectl inbox --follow --since 120 --json | jq --unbuffered -r .path",
	}
	req := new(adminv1.ListArrivalsRequest)
	cmd.Flags().BoolVarP(&req.Follow, "follow", "f", false, "go on, and print each new arrival")
	cmd.Flags().Uint64Var(&req.Since, "since", 0, "only arrivals after number `N`")
	cmd.Flags().BoolVar(&req.Batches, "batches", false, "only the manifests of batches, each of which says that its folder is complete")
	cmd.RunE = a.call(func(ctx context.Context, c client, _ []string) error {
		if req.Follow {
			err := eachArrival(ctx, c, req, func(f *adminv1.Arrival) error {
				return a.print(f, "%d  %s  %s  %s  %s", f.Seq, localTime(f.Time), f.Peer, size(f.Bytes), f.Path)
			})
			if ctx.Err() != nil {
				return nil // Ctrl-C is how following ends
			}
			return err
		}
		var arrivals []*adminv1.Arrival
		if err := eachArrival(ctx, c, req, func(f *adminv1.Arrival) error {
			arrivals = append(arrivals, f)
			return nil
		}); err != nil {
			return err
		}
		return printList(a, arrivals, "No arrivals.", []string{"N", "ARRIVED", "PEER", "SIZE", "PATH"},
			func(f *adminv1.Arrival) []string {
				return []string{fmt.Sprint(f.Seq), localTime(f.Time), f.Peer, size(f.Bytes), f.Path}
			})
	})
	cmd.AddCommand(a.inboxRemoveCommand())
	return cmd
}

func (a *app) inboxRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm N|PATH...",
		Short: "Delete files or folders from the inbox, by number, by full path or as PEER/NAME",
		Args:  cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			var files int64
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
			}
			return a.print(map[string]int64{"files": files}, "Removed %s.", plural(files, "file"))
		}),
	}
}

func eachArrival(ctx context.Context, c client, req *adminv1.ListArrivalsRequest, handle func(*adminv1.Arrival) error) error {
	stream, err := c.ListArrivals(ctx, req)
	if err != nil {
		return err
	}
	return each(stream, func(res *adminv1.ListArrivalsResponse) error { return handle(res.Arrival) })
}
