package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edged/edged/codec"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) modelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "model", Short: "Train and choose the codec's models"}
	cmd.AddCommand(a.modelTrainCommand(), a.modelAddCommand(), a.modelListCommand(), a.modelUseCommand())
	return cmd
}

func (a *app) modelAddCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add FILE",
		Short: "Install a trained model; do it on both ends",
		Args:  cobra.ExactArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			weights, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			if _, err := codec.ParseModel(weights); err != nil {
				return fmt.Errorf(`%s: %w; give a file that "edgectl model train" wrote`, args[0], err)
			}
			res, err := c.AddModel(ctx, &adminv1.AddModelRequest{Weights: weights})
			if err != nil {
				return err
			}
			return a.print(res, `Added model %s. Add it on the peer too, then run "edgectl model use %[1]s --to NAME".`, res.Id)
		}),
	}
}

func (a *app) modelListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the installed models",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			res, err := c.ListModels(ctx, &adminv1.ListModelsRequest{})
			if err != nil {
				return err
			}
			return printList(a, res.Models, "", []string{"ID", "EMBEDDED", "USED FOR"}, func(m *adminv1.Model) []string {
				return []string{m.Id, fmt.Sprint(m.Embedded), orDash(strings.Join(m.Peers, ","))}
			})
		}),
	}
}

func (a *app) modelUseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "use ID --to NAME",
		Short: `Code files for a peer with a model, or with "embedded"`,
		Args:  cobra.ExactArgs(1),
	}
	to := cmd.Flags().String("to", "", "the `peer`")
	_ = cmd.MarkFlagRequired("to")
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		id := args[0]
		if id == "embedded" {
			id = ""
		}
		res, err := c.UpdatePeer(ctx, &adminv1.UpdatePeerRequest{Peer: *to, Settings: &adminv1.PeerSettings{Model: &id}})
		if err != nil {
			return err
		}
		return a.print(res.Peer, "Files for %s are now coded with model %s.", res.Peer.Name, args[0])
	})
	return cmd
}
