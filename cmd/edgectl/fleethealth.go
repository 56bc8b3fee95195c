package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fleetHealthCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "health",
		Short: "List the gateways' health, the worst first, and fail if any needs a person",
		Long: `List the gateways' health, the worst first, and fail if any needs a person.

The owner lists every member. Any other node lists itself and the peers that send
to it, also outside a fleet. The figures after REPORTED are as old as that says.`,
		Args: cobra.NoArgs,
		RunE: a.callFleet(func(ctx context.Context, c fleetClient, _ []string) error {
			gateways, err := listHealth(ctx, c)
			if err != nil {
				return err
			}
			header := []string{"NAME", "STATE", "LAST SEEN", "LAST PICTURE", "REPORTED", "QUEUED", "OFFERED", "FREE", "ALLOWANCE", "SETTINGS", "VERSION"}
			if err := printList(a, gateways, "", header, healthRow); err != nil {
				return err
			}
			troubled, details := 0, [][]string{{}}
			for _, g := range gateways {
				if g.State == admin.Quiet || g.State == admin.HasProblem {
					troubled++
					details = append(details, a.troubleRows(g)...)
				}
			}
			if troubled == 0 {
				return nil
			}
			if !a.json {
				err = printTable(details)
			}
			return errors.Join(err, fmt.Errorf("attention is needed at %d of %s", troubled, plural(len(gateways), "gateway")))
		}),
	}
}

func listHealth(ctx context.Context, c fleetClient) (gateways []*adminv1.GatewayHealth, err error) {
	stream, err := c.ListHealth(ctx, &adminv1.ListHealthRequest{})
	for err == nil {
		var res *adminv1.ListHealthResponse
		if res, err = stream.Recv(); err == nil {
			gateways = append(gateways, cmp.Or(res.Gateway, new(adminv1.GatewayHealth)))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return gateways, err
}

func healthRow(g *adminv1.GatewayHealth) []string {
	queued, offered, free, allowance := "-", "-", "-", "-"
	if g.Version != "" {
		queued, free = fmt.Sprint(g.QueuedFiles), size(g.FreeBytes)
	}
	if g.OfferedFiles > 0 {
		offered = fmt.Sprintf("%d, %s", g.OfferedFiles, size(g.OfferedBytes))
	}
	if g.Allowance > 0 {
		allowance = size(g.AllowanceSpent) + " of " + size(g.Allowance)
	}
	return []string{g.Name, g.State, ago(g.LastSeen), ago(g.LastPicture), ago(g.Reported), queued, offered, free, allowance, orDash(g.Settings), orDash(g.Version)}
}

func (a *app) troubleRows(g *adminv1.GatewayHealth) (rows [][]string) {
	for _, p := range g.Problems {
		rows = append(rows, []string{g.Name, p.Text}, []string{"", a.advice(p, false)})
	}
	return rows
}

func ago(t *timestamppb.Timestamp) string {
	if t == nil {
		return "-"
	}
	return humanize.Time(t.AsTime())
}
