package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) queueCommand() *cobra.Command {
	list := a.call(func(ctx context.Context, c client, _ []string) error {
		transfers, err := listTransfers(ctx, c, 0)
		if failed(err) {
			return err
		}
		settling, err := listSettling(ctx, c)
		if err != nil {
			return err
		}
		return printList(a, append(transfers, settling...), "The queue is empty.", []string{"ID", "PEER", "FILE", "SIZE", "PRIORITY", "ATTEMPTS", "STATUS"},
			func(t *adminv1.Transfer) []string {
				state := withReason(t.Status, t.Error)
				if t.Id == "" {
					return []string{"-", t.Peer, t.Name, "-", t.Priority, "-", state}
				}
				if t.Status == admin.Sending {
					state = fmt.Sprintf("sending, %.0f%%", 100*t.Progress)
				}
				return []string{t.Id, t.Peer, t.Name, size(t.Bytes), t.Priority, fmt.Sprint(t.Attempts), state}
			})
	})
	cmd := &cobra.Command{Use: "queue", Short: "List, retry, reorder and cancel what waits to be delivered", RunE: list}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List what waits to be delivered", Args: cobra.NoArgs, RunE: list},
		a.queueHistoryCommand(),
		a.queuePriorityCommand(),
		a.queueChangeCommand("retry", "Try again now, without waiting for the back-off", "Retrying",
			&queueChange{Change: &adminv1.ChangeTransfersRequest_Retry{Retry: true}}),
		a.queueChangeCommand("cancel", "Take files out of the queue", "Cancelled",
			&queueChange{Change: &adminv1.ChangeTransfersRequest_Cancel{Cancel: true}}),
	)
	return cmd
}

func (a *app) queueHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history", Short: "List the latest deliveries", Args: cobra.NoArgs}
	limit := cmd.Flags().Uint32("limit", 50, "how many")
	cmd.RunE = a.call(func(ctx context.Context, c client, _ []string) error {
		transfers, err := listTransfers(ctx, c, max(*limit, 1))
		if err != nil {
			return err
		}
		return printList(a, transfers, "Nothing has been delivered yet.", []string{"ID", "TIME", "PEER", "FILE", "SIZE", "WIRE", "ROUTE"},
			func(t *adminv1.Transfer) []string {
				return []string{t.Id, localTime(t.Time), t.Peer, t.Name, size(t.Bytes), size(t.WireBytes), withReason(t.Route, t.Reason)}
			})
	})
	return cmd
}

func (a *app) queuePriorityCommand() *cobra.Command {
	change := new(adminv1.ChangeTransfersRequest_Priority)
	cmd := a.queueChangeCommand("set", "Change the priority of files that are queued", "Changed", &queueChange{Change: change})
	cmd.Example = "  edgectl queue set ID --priority urgent"
	cmd.Flags().StringVar(&change.Priority, "priority", "", "the `level`: urgent, normal or low")
	_ = cmd.MarkFlagRequired("priority") // fails only for an unknown flag
	cmd.PreRunE = func(*cobra.Command, []string) error { return admin.CheckPriority(change.Priority) }
	return cmd
}

type queueChange = adminv1.ChangeTransfersRequest

// queueChangeCommand makes a command that applies a change to the transfers that its arguments pick.
func (a *app) queueChangeCommand(verb, short, done string, req *queueChange) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " ID... | --to NAME | --all", Short: short}
	cmd.Flags().BoolVar(&req.All, "all", false, "the whole queue")
	cmd.Flags().StringVar(&req.Peer, "to", "", "everything that is queued for this `peer`")
	cmd.MarkFlagsMutuallyExclusive("all", "to")
	if req.GetCancel() {
		cmd.Use += " | --lost"
		cmd.Flags().BoolVar(&req.Lost, "lost", false, "only the files that are lost")
	}
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if len(ids) > 0 == (req.All || req.Peer != "" || req.Lost) {
			return errors.New(`give either IDs from "edgectl queue", or --to NAME, or --all`)
		}
		return nil
	}
	cmd.RunE = a.call(func(ctx context.Context, c client, ids []string) error {
		req.Ids = ids
		res, err := c.ChangeTransfers(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		if err != nil {
			return err
		}
		summary := fmt.Sprintf("%s %s.", done, plural(res.Count, "transfer"))
		if req.GetCancel() && !req.Lost && res.Count > 0 {
			summary += " A file that was relayed or being sent may still arrive."
		}
		return a.print(map[string]any{"ids": append([]string{}, res.Ids...)}, "%s", summary)
	})
	return cmd
}

// listSettling returns the first few watched files of each folder that are not queued yet. They have no ID.
func listSettling(ctx context.Context, c client) (files []*adminv1.Transfer, err error) {
	res, err := c.ListWatches(ctx, &adminv1.ListWatchesRequest{})
	for _, w := range res.GetWatches() {
		for _, file := range w.Files {
			if file.State == admin.Settling && file.Reason != admin.DeliveredAndSettling {
				files = append(files, &adminv1.Transfer{
					Name: path.Join(path.Base(w.Dir), file.Name), Peer: strings.Join(w.To, ","), Priority: w.Priority, Status: file.State, Error: file.Reason,
				})
			}
		}
	}
	return files, err
}

func listTransfers(ctx context.Context, c client, history uint32) (transfers []*adminv1.Transfer, err error) {
	stream, err := c.ListTransfers(ctx, &adminv1.ListTransfersRequest{History: history})
	if err != nil {
		return nil, err
	}
	err = each(stream, func(res *adminv1.ListTransfersResponse) error {
		transfers = append(transfers, cmp.Or(res.Transfer, new(adminv1.Transfer)))
		return nil
	})
	return transfers, err
}
