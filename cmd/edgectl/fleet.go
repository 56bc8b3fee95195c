package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/edged/edged/internal/durable"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

type fleetClient = adminv1.FleetServiceClient

func (a *app) callFleet(run func(ctx context.Context, c fleetClient, args []string) error) func(*cobra.Command, []string) error {
	return callService(a, adminv1.NewFleetServiceClient, run)
}

func (a *app) fleetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "fleet", Short: "Enrol, group and revoke many gateways, and relay between them, through NATS"}
	cmd.AddCommand(
		a.fleetInitCommand(),
		a.fleetConfigCommand(),
		a.fleetInviteCommand(),
		a.fleetJoinCommand(),
		a.fleetLeaveCommand(),
		a.fleetStatusCommand(),
		a.fleetListCommand(),
		a.fleetHealthCommand(),
		a.fleetBillCommand(),
		a.fleetConfigureCommand(),
	)
	cmd.AddCommand(a.rosterCommands()...)
	return cmd
}

// byteSize is a flag such as 500MB.
type byteSize int64

func (s *byteSize) String() string { return fmt.Sprint(int64(*s)) }
func (s *byteSize) Type() string   { return "size" }

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("give a size such as 500MB")
	}
	*s = byteSize(n)
	return nil
}

// memberFlags declares a member's settings, and returns a function that collects those that were given.
func memberFlags(flags *pflag.FlagSet) func() *adminv1.MemberSettings {
	address := flags.String("address", "", "the `HOST:PORT` at which other members can dial it; none behind NAT")
	groups := flags.StringSlice("group", nil, "a `group` that it belongs to; repeat it for several (a new member's default: \"default\")")
	quota := new(int64)
	flags.Var((*byteSize)(quota), "quota", "the most that the relay holds for it (a new member's default: 1GB)")
	return func() *adminv1.MemberSettings {
		return &adminv1.MemberSettings{Address: ifGiven(flags, "address", address), Groups: groupNames(*groups), Quota: ifGiven(flags, "quota", quota)}
	}
}

// groupNames lets groups be written as send takes them.
func groupNames(names []string) []string {
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, "@")
	}
	return names
}

func outFlag(flags *pflag.FlagSet) *string {
	return flags.StringP("out", "o", "nats", "the `folder` for the servers' files")
}

func (a *app) fleetInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init NAME --server HOST:PORT",
		Short: "Start a fleet with this node as its owner, and write the NATS servers' files",
		Long: `Start a fleet with this node as its owner, and write the NATS servers' files.

NAME is this node's name in the fleet. The owner's key is kept with the node's own,
so make a backup. Gateways keep the servers' addresses for good: use DNS names.`,
		Example: "  edgectl fleet init office --server nats.example.com:4222",
		Args:    cobra.ExactArgs(1),
	}
	servers := cmd.Flags().StringSlice("server", nil, "the `HOST:PORT` at which gateways reach a NATS server; name one, or three for a cluster")
	settings, out := memberFlags(cmd.Flags()), outFlag(cmd.Flags())
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
		if len(*servers) == 0 {
			return usageError(cmd, errors.New("say with --server HOST:PORT where the NATS server will run"))
		}
		if entries, _ := os.ReadDir(*out); len(entries) > 0 {
			return fmt.Errorf("%s is not empty, and may be another fleet's; name a new folder with --out", *out)
		}
		res, err := c.InitFleet(ctx, &adminv1.InitFleetRequest{Name: args[0], Servers: *servers, Settings: settings()})
		if err != nil {
			return err
		}
		if err := writeServerFiles(ctx, c, *out); err != nil {
			return fmt.Errorf(`the fleet is made, but not its servers' files: %w; write them with "edgectl fleet config --out FOLDER"`, err)
		}
		next := `Copy %s to the server, and run "nats-server -c nats-1.conf" in it.`
		if len(*servers) > 1 {
			next = `Copy %s to each server, and run "nats-server -c nats-N.conf" in it, with N counting them in the order given.`
		}
		return a.print(map[string]string{"id": res.Id, "out": *out}, `This node now owns a fleet. `+next+` Then add gateways with "edgectl fleet invite NAME".`, *out)
	})
	return cmd
}

func (a *app) fleetConfigCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Write the NATS servers' files again", Args: cobra.NoArgs}
	out := outFlag(cmd.Flags())
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, _ []string) error {
		if err := writeServerFiles(ctx, c, *out); err != nil {
			return err
		}
		return a.print(map[string]string{"out": *out}, "Wrote the servers' files to %s.", *out)
	})
	return cmd
}

func writeServerFiles(ctx context.Context, c fleetClient, dir string) error {
	res, err := c.GetServerFiles(ctx, &adminv1.GetServerFilesRequest{})
	if err != nil {
		return err
	}
	var fs durable.FS
	err = fs.MkdirAll(dir, 0o700)
	for name, content := range res.Files {
		err = cmp.Or(err, fs.WriteFile(filepath.Join(dir, name), []byte(content)))
	}
	return err
}

func (a *app) fleetInviteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "invite NAME [--uses N]",
		Short: "Print a token with which one gateway can join, or many",
		Long: `Print a token with which one gateway can join, under NAME. With --uses, so many
can, each under NAME and the start of its ID.

Keep it secret until it is used. It does not expire: withdraw it with
"edgectl fleet remove NAME", or replace it by inviting NAME again.`,
		Args: cobra.ExactArgs(1),
	}
	settings := memberFlags(cmd.Flags())
	uses := cmd.Flags().Uint32("uses", 0, "the `number` of gateways that may join, as from one card image")
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
		if cmd.Flags().Changed("uses") && *uses == 0 {
			return usageError(cmd, errors.New("--uses must be at least 1"))
		}
		res, err := c.Invite(ctx, &adminv1.InviteRequest{Name: args[0], Settings: settings(), Uses: *uses})
		if err != nil {
			return err
		}
		return a.print(res, "%s", res.Token)
	})
	return cmd
}

func (a *app) fleetJoinCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "join TOKEN",
		Short: "Join a fleet, while its owner's edged is running",
		Long: `Join a fleet, while its owner's edged is running.

With - for TOKEN, it is read from standard input, where other users cannot see it.`,
		Args: cobra.ExactArgs(1),
		RunE: a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
			token := args[0]
			if token == "-" {
				text, err := io.ReadAll(io.LimitReader(os.Stdin, 64<<10))
				if err != nil {
					return err
				}
				token = string(text)
			}
			if _, err := c.JoinFleet(ctx, &adminv1.JoinFleetRequest{Token: strings.ToValidUTF8(token, "?")}); err != nil {
				return err
			}
			f, err := c.GetFleet(ctx, &adminv1.GetFleetRequest{})
			if err != nil {
				return err
			}
			if f.Name == "" {
				return a.print(f, `Joined the fleet. Its roster is still on the way; see "edgectl fleet status".`)
			}
			return a.print(f, `Joined the fleet as %s. "edgectl peer list" shows who can be reached.`, f.Name)
		}),
	}
}

func (a *app) fleetLeaveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "leave", Short: "Forget the fleet, and the peers that it brought", Args: cobra.NoArgs}
	force := cmd.Flags().Bool("force", false, "leave even as the owner, and lose the owner's key")
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, _ []string) error {
		if _, err := c.LeaveFleet(ctx, &adminv1.LeaveFleetRequest{Force: *force}); err != nil {
			return err
		}
		return a.print(map[string]bool{"left": true}, `Left the fleet. Its roster keeps this node until the owner runs "edgectl fleet remove".`)
	})
	return cmd
}
