package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) queueCommand() *cobra.Command {
	list := a.call(func(ctx context.Context, c client, _ []string) error {
		transfers, err := listTransfers(ctx, c, 0)
		if err != nil {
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
			func(ctx context.Context, c client, id string) error {
				_, err := c.RetryTransfer(ctx, &adminv1.RetryTransferRequest{Id: id})
				return err
			}),
		a.queueChangeCommand("cancel", "Take files out of the queue", "Cancelled",
			func(ctx context.Context, c client, id string) error {
				_, err := c.CancelTransfer(ctx, &adminv1.CancelTransferRequest{Id: id})
				return err
			}),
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
	var priority string
	cmd := a.queueChangeCommand("set", "Change the priority of files that are queued", "Changed",
		func(ctx context.Context, c client, id string) error {
			_, err := c.SetTransferPriority(ctx, &adminv1.SetTransferPriorityRequest{Id: id, Priority: priority})
			return err
		})
	cmd.Example = "  edgectl queue set ID --priority urgent"
	cmd.Flags().StringVar(&priority, "priority", "", "the `level`: urgent, normal or low")
	_ = cmd.MarkFlagRequired("priority") // fails only for an unknown flag
	return cmd
}

// queueChangeCommand makes a command that applies change to the transfers that its arguments pick.
func (a *app) queueChangeCommand(verb, short, done string, change func(ctx context.Context, c client, id string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " ID... | --to NAME | --all", Short: short}
	all := cmd.Flags().Bool("all", false, "the whole queue")
	to := cmd.Flags().String("to", "", "everything that is queued for this `peer`")
	cmd.MarkFlagsMutuallyExclusive("all", "to")
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		if len(ids) > 0 == (*all || *to != "") {
			return errors.New(`give either IDs from "edgectl queue", or --to NAME, or --all`)
		}
		return nil
	}
	cmd.RunE = a.call(func(ctx context.Context, c client, ids []string) (err error) {
		picked := len(ids) > 0
		if !picked {
			if ids, err = queuedFor(ctx, c, *to); err != nil {
				return err
			}
		}
		changed := []string{}
		for _, id := range ids {
			if err := change(ctx, c, id); err == nil {
				changed = append(changed, id)
			} else if picked || status.Code(err) != codes.NotFound { // else delivered meanwhile
				return err
			}
		}
		return a.print(map[string]any{"ids": changed}, "%s %s.", done, plural(len(changed), "transfer"))
	})
	return cmd
}

// queuedFor returns the IDs of the transfers queued for a peer, or for all if peer is empty.
func queuedFor(ctx context.Context, c client, peer string) (ids []string, err error) {
	if peer != "" {
		res, err := c.GetPeer(ctx, &adminv1.GetPeerRequest{Peer: peer})
		if err != nil {
			return nil, err
		}
		peer = res.Peer.Name
	}
	transfers, err := listTransfers(ctx, c, 0)
	for _, t := range transfers {
		if peer == "" || t.Peer == peer {
			ids = append(ids, t.Id)
		}
	}
	return ids, err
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
		transfers = append(transfers, res.Transfer)
		return nil
	})
	return transfers, err
}
