package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fleetConfigureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "configure NAME|@GROUP [FILE]",
		Short: "Set the watches, allowance and bandwidth of a member or a group, and show who has applied them",
		Long: `Set the watches, allowance and bandwidth of a member or a group, and show who has applied them.

FILE is TOML, and replaces the last one for that name or group; an empty one removes
it. Without FILE, the present one is shown. A member that is off gets its settings
when it next connects. It watches only the folders and cameras that "managed" lists
in its own edged.toml.

  allowance = "200 MB"
  bandwidth_limit = "50 kB/s"
  [[watch]]
  path = "/srv/camera"
  to = ["any@hubs"]
  delete = true
  [[watch]]
  path = "http://admin:PASSWORD@192.168.1.20/snapshot.jpg"
  every = "10m"
  to = ["any@hubs"]`,
		Args: cobra.RangeArgs(1, 2),
	}
	wait := cmd.Flags().Duration("wait", 10*time.Second, "how long to wait for the members to apply a new file")
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
		deadline := time.Now()
		_, answered := a.standIn.(player) // and the file may be gone by now
		if len(args) == 2 && !answered {
			text, err := config.ReadText(args[1])
			if err != nil {
				return err
			}
			if !utf8.Valid(text) {
				return fmt.Errorf("%s is not text in UTF-8", args[1])
			}
			if _, err := c.Configure(ctx, &adminv1.ConfigureRequest{Target: args[0], Toml: string(text)}); failed(err) {
				return err
			}
			deadline = time.Now().Add(*wait)
		}
		for {
			res, err := c.GetSettings(ctx, &adminv1.GetSettingsRequest{Target: args[0]})
			if err != nil {
				return err
			}
			if answered || time.Now().After(deadline) || !slices.ContainsFunc(res.Members, inState(admin.SettingsPending, admin.SettingsWaiting)) {
				return a.printSettings(res, len(args) == 1)
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	return cmd
}

func inState(states ...string) func(*adminv1.SettingsState) bool {
	return func(m *adminv1.SettingsState) bool { return slices.Contains(states, m.State) }
}

func (a *app) printSettings(res *adminv1.GetSettingsResponse, withFile bool) (err error) {
	var rows [][]string
	if withFile && res.Toml != "" {
		for line := range strings.Lines(res.Toml + "\n") {
			rows = append(rows, []string{strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")})
		}
	}
	rows = append(rows, []string{"NAME", "SETTINGS"})
	for _, m := range res.Members {
		if inState(admin.SettingsWaiting)(m) {
			rows = append(rows, []string{m.Name, "waiting: it has never reported, and may need a newer edged"})
		} else {
			rows = append(rows, []string{m.Name, withReason(orDash(m.State), m.Refusal)})
		}
	}
	if a.json {
		err = printJSON(res)
	} else {
		err = printTable(rows)
	}
	if i := slices.IndexFunc(res.Members, inState(admin.SettingsRefused)); err == nil && i >= 0 {
		return fmt.Errorf("%s has refused some of the settings", res.Members[i].Name)
	}
	return err
}
