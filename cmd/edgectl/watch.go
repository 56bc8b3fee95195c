package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/config"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) watchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "watch", Short: "Send whatever is written to a folder, or a camera's snapshots"}
	cmd.AddCommand(a.watchAddCommand(), a.watchListCommand(), a.watchRemoveCommand())
	return cmd
}

func (a *app) watchAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add DIR|URL --to NAME",
		Short: "Send each file in a folder and its subfolders, once it has stopped changing, or poll a camera",
		Args:  cobra.ExactArgs(1),
	}
	var flags sendFlags
	flags.declare(cmd)
	remove := cmd.Flags().Bool("delete", false, "delete each file once every peer's receipt has passed; needs exact fidelity")
	newestFirst := cmd.Flags().Bool("newest-first", false, "send the latest file first when several wait, as after an outage")
	retention := cmd.Flags().String("offer-retention", "0",
		"with --preview and --delete: beyond this `size`, drop originals that wait to be fetched and delete their files, unchanged pictures first")
	every := cmd.Flags().Duration("every", 0, "for a camera's URL: the `time` between pictures, such as 10m")
	passwordFile := cmd.Flags().String("password-file", "", "a `file` with the password of the user that a camera's URL names")
	pin := cmd.Flags().String("pin", "", "for a camera on HTTPS: trust only the certificate with this `SHA256`, which \"watch list\" shows")
	exclude := cmd.Flags().StringArray("exclude", nil, "leave alone the files and folders that match this `glob`; may be repeated")
	cmd.RunE = a.call(func(ctx context.Context, c client, args []string) error {
		dir, _, err := watched(args[0], *passwordFile, snapshot.ParseNew)
		if err != nil {
			return err
		}
		var limits config.Config
		if err := limits.Set("offer_retention", *retention); err != nil {
			return err
		}
		res, err := c.AddWatch(ctx, &adminv1.AddWatchRequest{Watch: &adminv1.Watch{
			Dir: dir, To: flags.to, Fidelity: flags.fidelity, MaxError: flags.maxError, Delete: *remove,
			Priority: flags.priority, NewestFirst: *newestFirst, Preview: flags.preview, Tags: flags.tags, EverySeconds: every.Seconds(),
			PreviewSize: flags.previewSize, Originals: flags.originals, OfferRetention: limits.OfferRetention,
			Pin: *pin, Exclude: *exclude,
		}})
		if err != nil {
			return err
		}
		return a.print(res.Watch, "Watching %s for %s.", res.Watch.Dir, strings.Join(res.Watch.To, ", "))
	})
	return cmd
}

// watched returns a folder or a camera as the daemon takes it, and as it may be shown.
func watched(arg, passwordFile string, parse func(string) (*url.URL, error)) (whole, public string, err error) {
	if !snapshot.IsURL(arg) {
		if passwordFile != "" {
			return "", "", errors.New("--password-file is for a camera's URL")
		}
		dir, err := filepath.Abs(arg)
		return dir, dir, err
	}
	u, err := parse(arg)
	if err != nil {
		return "", "", err
	}
	if passwordFile != "" {
		if u.User == nil {
			return "", "", errors.New("--password-file needs a user in the URL, as in http://admin@camera/snapshot.jpg")
		}
		password, err := config.ReadPassphrase(passwordFile)
		if err != nil {
			return "", "", err
		}
		u.User = url.UserPassword(u.User.Username(), string(password))
	}
	return u.String(), snapshot.Public(u), nil
}

func (a *app) watchListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the watched folders, and their files that are failing, settling or skipped",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			res, err := c.ListWatches(ctx, &adminv1.ListWatchesRequest{})
			if err != nil {
				return err
			}
			err = printList(a, res.Watches, `No folder is watched. Add one with "edgectl watch add DIR --to NAME".`,
				[]string{"FOLDER", "TO", "FIDELITY", "PRIORITY", "DELETE", "STATE"},
				func(w *adminv1.Watch) []string {
					order := w.Priority
					if w.NewestFirst {
						order += ", newest first"
					}
					w.Fidelity += previewWords(w)
					if w.EverySeconds > 0 {
						w.Dir += fmt.Sprint(" every ", time.Duration(w.EverySeconds*float64(time.Second)))
					}
					if len(w.Exclude) > 0 {
						w.Dir += " without " + strings.Join(w.Exclude, " ")
					}
					return []string{w.Dir, strings.Join(w.To, ","), w.Fidelity, order, fmt.Sprint(w.Delete), cmp.Or(w.Error, "ok")}
				})
			if err != nil || a.json {
				return err
			}
			for _, w := range res.Watches {
				if err := printWatchedFiles(w); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func previewWords(w *adminv1.Watch) (words string) {
	if w.Preview {
		words = ", preview first"
	}
	if w.PreviewSize > 0 {
		words += fmt.Sprintf(" at %d pixels", w.PreviewSize)
	}
	if w.Originals == "changed" {
		words += ", changed originals"
	}
	if w.OfferRetention > 0 {
		words += ", keeping " + size(w.OfferRetention)
	}
	return words
}

// printWatchedFiles says what a folder has not sent or deleted, if anything.
func printWatchedFiles(w *adminv1.Watch) error {
	if w.Waiting == 0 && len(w.Files) == 0 {
		return nil
	}
	fmt.Printf("\n%s: %d waiting, %d failing, %d settling, %d skipped\n", printable(w.Dir), w.Waiting, w.Failing, w.Settling, w.Skipped)
	var rows [][]string
	for _, file := range w.Files {
		rows = append(rows, []string{"  " + file.State, file.Name, file.Reason})
	}
	if more := int(w.Failing+w.Settling+w.Skipped) - len(w.Files); more > 0 {
		rows = append(rows, []string{fmt.Sprintf("  and %d more", more)})
	}
	return printTable(rows)
}

func (a *app) watchRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove DIR|URL",
		Short: "Stop watching a folder or a camera",
		Args:  cobra.ExactArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			dir, public, err := watched(args[0], "", snapshot.Parse)
			if err != nil {
				return err
			}
			if _, err := c.RemoveWatch(ctx, &adminv1.RemoveWatchRequest{Dir: dir}); err != nil {
				return err
			}
			return a.print(map[string]string{"dir": public}, "No longer watching %s.", public)
		}),
	}
}
