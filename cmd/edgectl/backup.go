package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/db"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the identity, keys, peers, receipts and site models to a new file",
		Long: `Save the identity, keys, peers, receipts and site models to a new file.

Whoever has the file can act as this gateway, unless the daemon runs with a
passphrase. It holds neither the queue nor the inbox.`,
		Args: cobra.ExactArgs(1),
		RunE: a.call(func(ctx context.Context, c client, args []string) error {
			stream, err := c.Backup(ctx, &adminv1.BackupRequest{})
			if err != nil {
				return err
			}
			written := 0
			if err := createNew(args[0], 0o600, func(file io.Writer) error {
				return each(stream, func(res *adminv1.BackupResponse) error {
					written += len(res.Chunk)
					_, err := file.Write(res.Chunk)
					return err
				})
			}); err != nil {
				return err
			}
			return a.print(map[string]any{"file": args[0], "bytes": written}, "Wrote %s. Keep it safe: it holds this gateway's secret keys.", args[0])
		}),
	}
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into the data folder of a stopped daemon",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			backup, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer backup.Close()
			dir, err := a.ownDataDir()
			if err != nil {
				return err
			}
			id, err := db.Restore(dir, backup, db.Options{})
			if err != nil {
				return err
			}
			return a.print(map[string]any{"id": id, "dir": dir}, "Restored %s into %s. Start edged on it.", id, dir)
		},
	}
}

func (a *app) repairCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "repair dismiss",
		Short:     "Take the report of a database repair, or of a copied card, out of the status",
		ValidArgs: []string{"dismiss"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			res, err := c.DismissRepair(ctx, &adminv1.DismissRepairRequest{})
			if err != nil {
				return err
			}
			return a.print(res, "Dismissed.")
		}),
	}
}

// ownDataDir returns the data folder for a command that writes to it without the daemon.
// If root wrote to the service's folder, the service could not read the result.
func (a *app) ownDataDir() (string, error) {
	dir, err := a.dataDir()
	info, statErr := os.Stat(dir)
	if statErr != nil || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
		return dir, err
	}
	return "", fmt.Errorf(`%s belongs to another user; run this as that user (for the service: "sudo -u edged edgectl ...")`, dir)
}

// writeNew is createNew for content that is at hand.
func writeNew(path string, data []byte, mode fs.FileMode) error {
	return createNew(path, mode, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// createNew writes a file that must not exist yet, and leaves nothing behind if it fails.
func createNew(path string, mode fs.FileMode, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; choose another name, or remove it first", path)
	} else if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		os.Remove(path)
	}
	return err
}
