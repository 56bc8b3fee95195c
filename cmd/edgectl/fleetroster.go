package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

type rosterChange = adminv1.ChangeRosterRequest

// rosterCommands are those with which the owner changes the roster.
func (a *app) rosterCommands() []*cobra.Command {
	rule := func(args []string) *adminv1.Rule {
		groups := groupNames(args)
		return &adminv1.Rule{From: groups[0], To: groups[1]}
	}
	return []*cobra.Command{
		a.fleetSetCommand(),
		a.fleetWitnessesCommand(),
		a.rosterCommand("allow FROM TO", "Let the members of one group send to those of another", cobra.ExactArgs(2),
			func(args []string) (*rosterChange, string) {
				return &rosterChange{Change: &adminv1.ChangeRosterRequest_Allow{Allow: rule(args)}}, "Allowed " + args[0] + " to send to " + args[1]
			}),
		a.rosterCommand("deny FROM TO", `Take back a rule that "allow" made`, cobra.ExactArgs(2),
			func(args []string) (*rosterChange, string) {
				return &rosterChange{Change: &adminv1.ChangeRosterRequest_Deny{Deny: rule(args)}}, "Removed the rule from " + args[0] + " to " + args[1]
			}),
		a.rosterCommand("revoke NAME", "Have every member evict a gateway, and the broker refuse it", cobra.ExactArgs(1),
			func(args []string) (*rosterChange, string) {
				return &rosterChange{Change: &adminv1.ChangeRosterRequest_Revoke{Revoke: args[0]}}, "Revoked " + args[0]
			}),
		a.rosterCommand("reinstate NAME", "Undo a revocation, and every member's own eviction of that gateway", cobra.ExactArgs(1),
			func(args []string) (*rosterChange, string) {
				return &rosterChange{Change: &adminv1.ChangeRosterRequest_Reinstate{Reinstate: args[0]}}, "Reinstated " + args[0]
			}),
		a.rosterCommand("remove NAME", "Revoke a gateway and free its name, or withdraw an invitation", cobra.ExactArgs(1),
			func(args []string) (*rosterChange, string) {
				return &rosterChange{Change: &adminv1.ChangeRosterRequest_Remove{Remove: args[0]}}, "Removed " + args[0]
			}),
	}
}

// rosterCommand makes a command of a function that returns a change and the words for it.
func (a *app) rosterCommand(use, short string, args cobra.PositionalArgs, change func(args []string) (*rosterChange, string)) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: args,
		RunE: a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
			req, done := change(args)
			res, err := c.ChangeRoster(ctx, req)
			if err != nil {
				return err
			}
			var stalled string
			if len(res.SendToOldName) > 0 {
				stalled = fmt.Sprintf(` The settings for %s still send to its old name, so their files wait until you change them with "edgectl fleet configure".`, strings.Join(res.SendToOldName, ", "))
			}
			if !res.Published {
				return a.print(res, `%s here, but THE BROKER DOES NOT HAVE THAT YET. Keep edged running; "edgectl fleet status" says what holds it up.%s`, done, stalled)
			}
			return a.print(res, "%s.%s", done, stalled)
		}),
	}
}

func (a *app) fleetSetCommand() *cobra.Command {
	var given func(member string) *adminv1.MemberChange
	cmd := a.rosterCommand("set NAME", "Change a member's name, address, groups or quota, or make it an admin", cobra.ExactArgs(1),
		func(args []string) (*rosterChange, string) {
			return &rosterChange{Change: &adminv1.ChangeRosterRequest_Set{Set: given(args[0])}}, "Changed " + args[0]
		})
	flags := cmd.Flags()
	settings, name := memberFlags(flags), flags.String("name", "", "its new `name`, which is also its folder in the hubs' inboxes from now on")
	isAdmin := flags.Bool("admin", false, "let it run fleet commands --on the owner; --admin=false ends that")
	given = func(member string) *adminv1.MemberChange {
		return &adminv1.MemberChange{Member: member, Settings: settings(), Name: ifGiven(flags, "name", name), Admin: ifGiven(flags, "admin", isAdmin)}
	}
	cmd.MarkFlagsOneRequired("name", "address", "group", "quota", "admin")
	return cmd
}

func (a *app) fleetWitnessesCommand() *cobra.Command {
	var none *bool
	namesOrNone := func(_ *cobra.Command, args []string) error {
		if *none == (len(args) > 0) {
			return errors.New(`name all the witnesses, or give --none; "edgectl fleet list" shows the present ones`)
		}
		return nil
	}
	cmd := a.rosterCommand("witnesses NAME...", "Name all the members whose eviction notices count", namesOrNone,
		func(args []string) (*rosterChange, string) {
			change := &adminv1.ChangeRosterRequest_Witnesses{Witnesses: &adminv1.Witnesses{Members: args}}
			return &rosterChange{Change: change}, "Set the witnesses"
		})
	none = cmd.Flags().Bool("none", false, "have no witnesses")
	return cmd
}
