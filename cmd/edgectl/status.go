package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) idCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "id",
		Short: "Print the ID by which other gateways add this one",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			s, err := c.GetStatus(ctx, &adminv1.GetStatusRequest{})
			if err != nil {
				return err
			}
			return a.print(map[string]string{"id": s.Id}, "%s", s.Id)
		}),
	}
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Sum up the daemon's work, and print the link to its status page",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			s, err := c.GetStatus(ctx, &adminv1.GetStatusRequest{})
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(s)
			}
			rows := [][]string{
				{"ID", s.Id},
				{"Version", s.Version},
				{"Folder", s.Dir},
				{"Listening", cmp.Or(s.Listen, "no, it only dials")},
				{"Key", fmt.Sprint("number ", s.KeyCounter)},
				{"Peers", fmt.Sprintf("%d (%d connected, %d evicted)", s.Peers, s.PeersConnected, s.PeersEvicted)},
				{"Queued", plural(s.QueuedFiles, "file") + ", " + size(s.QueuedBytes)},
				{"Offered", plural(s.OfferedFiles, "file") + ", " + size(s.OfferedBytes)},
				{"Delivered", plural(s.DeliveredFiles, "file") + ", " + saving(s.DeliveredBytes, s.DeliveredWireBytes)},
				{"Received", plural(s.ReceivedFiles, "file") + ", " + saving(s.ReceivedBytes, s.ReceivedWireBytes)},
				{"Allowance", describeAllowance(s.Allowance)},
				{"Inbox", plural(s.InboxFiles, "file") + ", " + size(s.InboxBytes)},
			}
			if a.standIn == nil { // another node keeps its link to itself
				rows = append(rows, []string{"Page", cmp.Or(s.Page, `off; set http = "127.0.0.1:7448", or start edged with --http`)})
			}
			return printTable(append(rows, a.problemRows(s.Problems)...))
		}),
	}
}

func (a *app) problemRows(problems []*adminv1.Problem) (rows [][]string) {
	for _, p := range problems {
		rows = append(rows, []string{"Problem", p.Text})
		if p.Advice != "" {
			rows = append(rows, []string{"", a.advice(p, true)})
		}
	}
	return rows
}

// advice returns a problem's advice, made to work here if it is in the answer of another node.
func (a *app) advice(p *adminv1.Problem, takesCommands bool) string {
	if a.standIn == nil {
		return p.Advice
	}
	return admin.AdviceAbout(a.on, takesCommands, p.Advice)
}
