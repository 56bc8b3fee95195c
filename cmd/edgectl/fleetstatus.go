package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fleetStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the connection to the broker, and the fleet's rules",
		Args:  cobra.NoArgs,
		RunE: a.callFleet(func(ctx context.Context, c fleetClient, _ []string) error {
			f, err := c.GetFleet(ctx, &adminv1.GetFleetRequest{})
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(f)
			}
			name, state := orDash(f.Name), "not connected"
			if f.Owner {
				name += " (the owner)"
			}
			if f.Connected {
				state = "connected"
			}
			rows := [][]string{
				{"Fleet", f.Id},
				{"This node", name},
				{"Broker", state + ", " + strings.Join(f.Servers, " ")},
				{"Traffic", size(f.BytesIn) + " in, " + size(f.BytesOut) + " out"},
				{"Roster", fmt.Sprintf("version %d, members: %d", f.RosterVersion, f.Members)},
			}
			for _, rule := range f.Rules {
				rows = append(rows, []string{"Rule", rule.From + " may send to " + rule.To})
			}
			if f.Problem != "" {
				rows = append(rows, []string{"Problem", f.Problem})
			}
			return printTable(rows)
		}),
	}
}

func (a *app) fleetListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the members, and on the owner the unused invitations",
		Args:  cobra.NoArgs,
		RunE: a.callFleet(func(ctx context.Context, c fleetClient, _ []string) error {
			res, err := c.ListMembers(ctx, &adminv1.ListMembersRequest{})
			if err != nil {
				return err
			}
			return printList(a, res.Members, `The roster has not come yet; see "edgectl fleet status".`,
				[]string{"NAME", "STATE", "GROUPS", "ADDRESS", "QUOTA", "ID", "ACCUSED BY"},
				func(m *adminv1.Member) []string {
					state := m.State
					if m.Witness {
						state += ", witness"
					}
					if m.Uses > 0 {
						state += fmt.Sprintf(", %d of %d uses left", m.UsesLeft, m.Uses)
					}
					if m.Admin {
						state += ", admin"
					}
					return []string{m.Name, state, strings.Join(m.Groups, ","), orDash(m.Address), size(m.Quota), orDash(m.Id), strings.Join(m.AccusedBy, ",")}
				})
		}),
	}
}
