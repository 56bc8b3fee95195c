package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) peerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peer", Short: "Pair with other gateways, and see how they behave"}
	cmd.AddCommand(
		a.peerAddCommand(),
		a.peerSetCommand(),
		a.peerListCommand(),
		a.peerShowCommand(),
		a.peerRemoveCommand(),
		a.peerEvictCommand(),
		a.peerReinstateCommand(),
	)
	return cmd
}

// peerFlags declares a peer's settings, and returns a function that collects those that were given.
func peerFlags(flags *pflag.FlagSet) func() *adminv1.PeerSettings {
	direction := flags.String("direction", "both", `which way files may go: "both", "send" (only to it), "receive" (only from it) or "none"`)
	coding := flags.Bool("coding", true, "code files as images; --coding=false saves processor time on a LAN")
	references := flags.Bool("references", true, "code pictures against earlier ones, both ways; --references=false also deletes what was kept")
	witness := flags.Bool("witness", false, "count its eviction notices; those of more than a third of the witnesses evict a peer")
	return func() *adminv1.PeerSettings {
		return &adminv1.PeerSettings{
			Direction:  ifGiven(flags, "direction", direction),
			Coding:     ifGiven(flags, "coding", coding),
			References: ifGiven(flags, "references", references),
			Witness:    ifGiven(flags, "witness", witness),
		}
	}
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if flags.Changed(name) {
		return value
	}
	return nil
}

func (a *app) peerAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME ID [HOST:PORT]",
		Short: "Pair with a gateway, which must add this one too",
		Long: `Pair with a gateway, which must add this one too.

NAME is yours to choose. ID is what "edgectl id" prints there. Leave the address
out for a peer behind NAT: it is reached over the connection that it opens.`,
		Args: cobra.RangeArgs(2, 3),
	}
	settings := peerFlags(cmd.Flags())
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		req := &adminv1.AddPeerRequest{Name: args[0], Id: args[1], Settings: settings()}
		if len(args) == 3 {
			req.Settings.Address = &args[2]
		}
		res, err := c.AddPeer(ctx, req)
		if err != nil {
			return err
		}
		return a.print(res.Peer, `Added %s. It must add this gateway too, by the ID that "edgectl id" prints here.`, res.Peer.Name)
	})
	return cmd
}

func (a *app) peerSetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set NAME", Short: "Change a peer's settings", Args: cobra.ExactArgs(1)}
	settings := peerFlags(cmd.Flags())
	address := cmd.Flags().String("address", "", "its `HOST:PORT`, or \"\" to wait for it to connect")
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		s := settings()
		s.Address = ifGiven(cmd.Flags(), "address", address)
		if s.Address == nil && s.Direction == nil && s.Coding == nil && s.References == nil && s.Witness == nil {
			return errors.New("nothing to change; give --address, --direction, --coding, --references or --witness")
		}
		res, err := c.UpdatePeer(ctx, &adminv1.UpdatePeerRequest{Peer: args[0], Settings: s})
		if err != nil {
			return err
		}
		return a.print(res.Peer, "Changed %s.", res.Peer.Name)
	})
	return cmd
}

func (a *app) peerListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the peers",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			res, err := c.ListPeers(ctx, &adminv1.ListPeersRequest{})
			if err != nil {
				return err
			}
			return printList(a, res.Peers, `No peers yet. Add one with "edgectl peer add NAME ID [HOST:PORT]".`,
				[]string{"NAME", "STATE", "ADDRESS", "POINTS", "IN", "OUT", "ID", "LAST SEEN"},
				func(p *adminv1.Peer) []string {
					return []string{p.Name, p.State, orDash(p.Address), fmt.Sprint(p.Points), size(p.BytesIn), size(p.BytesOut), p.Id, ago(p.LastSeen)}
				})
		}),
	}
}

func (a *app) peerShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Show a peer's settings, its traffic and the audits of its receipts",
		Args:  cobra.ExactArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			res, err := c.GetPeer(ctx, &adminv1.GetPeerRequest{Peer: args[0]})
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(res)
			}
			if err := printPeer(res.Peer); err != nil {
				return err
			}
			if err := a.printAccusations(res); err != nil {
				return err
			}
			fmt.Println()
			return printList(a, res.Audits, "No receipts audited yet.",
				[]string{"AUDITED", "FIDELITY", "ERROR", "THRESHOLD", "VERDICT", "FILE"}, auditRow)
		}),
	}
}

func printPeer(p *adminv1.Peer) error {
	return printTable([][]string{
		{"Name", p.Name},
		{"ID", p.Id},
		{"Address", cmp.Or(p.Address, "none; it connects to us")},
		{"State", withReason(p.State, p.Reason)},
		{"Points", fmt.Sprint(p.Points, " (six evict)")},
		{"Direction", p.Direction},
		{"Coding", fmt.Sprint(p.Coding)},
		{"Model", cmp.Or(p.Model, "embedded")},
		{"References", fmt.Sprint(p.References)},
		{"Witness", fmt.Sprint(p.Witness)},
		{"Traffic", size(p.BytesIn) + " in, " + size(p.BytesOut) + " out"},
		{"Delivered", plural(p.DeliveredFiles, "file") + ", " + saving(p.DeliveredBytes, p.DeliveredWireBytes)},
		{"Received", plural(p.ReceivedFiles, "file") + ", " + saving(p.ReceivedBytes, p.ReceivedWireBytes)},
	})
}

func (a *app) printAccusations(res *adminv1.GetPeerResponse) error {
	if len(res.Accusations) == 0 {
		return nil
	}
	counted := 0
	for _, c := range res.Accusations {
		if c.Counts {
			counted++
		}
	}
	effect := fmt.Sprintf("%d of the %d witnesses; %d evict", counted, res.Witnesses, res.Quorum)
	switch {
	case res.Reinstated:
		effect = "it was reinstated, so notices only warn"
	case res.Witnesses == 0:
		effect = "no witnesses are named, so notices only warn"
	}
	fmt.Printf("\nAccused by %s (%s):\n", plural(len(res.Accusations), "peer"), effect)
	return printList(a, res.Accusations, "", []string{"ACCUSER", "COUNTS", "REASON"},
		func(c *adminv1.Accusation) []string { return []string{c.Accuser, fmt.Sprint(c.Counts), c.Reason} })
}

func auditRow(audit *adminv1.Audit) []string {
	verdict := "passed"
	if audit.Points > 0 {
		verdict = "false receipt, " + plural(audit.Points, "point")
	}
	return []string{
		localTime(audit.Time), audit.Fidelity,
		fmt.Sprintf("%.2f", audit.ReconstructionError), fmt.Sprintf("%.2f", audit.Threshold), verdict, audit.Name,
	}
}

func (a *app) peerRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "End a pairing; the peer's files stay in the inbox", Args: cobra.ExactArgs(1)}
	force := cmd.Flags().Bool("force", false, "also cancel what is queued for it")
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		res, err := c.RemovePeer(ctx, &adminv1.RemovePeerRequest{Peer: args[0], Force: *force})
		if err != nil {
			return err
		}
		return a.print(res.Peer, "Removed %s.", res.Peer.Name)
	})
	return cmd
}

func (a *app) peerEvictCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "evict NAME", Short: "Refuse a peer in both directions, and keep its queue", Args: cobra.ExactArgs(1)}
	reason := cmd.Flags().String("reason", "", `why, for "peer show"`)
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		res, err := c.EvictPeer(ctx, &adminv1.EvictPeerRequest{Peer: args[0], Reason: *reason})
		if err != nil {
			return err
		}
		return a.print(res.Peer, `Evicted %s. Undo it with "edgectl peer reinstate %[1]s".`, res.Peer.Name)
	})
	return cmd
}

func (a *app) peerReinstateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reinstate NAME",
		Short: "Undo an eviction",
		Args:  cobra.ExactArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			res, err := c.ReinstatePeer(ctx, &adminv1.ReinstatePeerRequest{Peer: args[0]})
			if err != nil {
				return err
			}
			return a.print(res.Peer, "Reinstated %s.", res.Peer.Name)
		}),
	}
}
