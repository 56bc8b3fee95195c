package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/edged/edged/node/config"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/db"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Rotate the sealing key, or change the passphrase"}
	cmd.AddCommand(a.keyRotateCommand(), a.keyPassphraseCommand())
	return cmd
}

func (a *app) keyRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate",
		Short: "Replace the key that peers seal files to; the ID and the pairings stay",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			res, err := c.RotateKey(ctx, &adminv1.RotateKeyRequest{})
			if err != nil {
				return err
			}
			return a.print(res, "Now using key number %d. Peers learn it by themselves.", res.KeyCounter)
		}),
	}
}

func (a *app) keyPassphraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passphrase [--old FILE] [--new FILE]",
		Short: "Set, change or remove the passphrase of a stopped daemon",
		Args:  cobra.NoArgs,
	}
	oldFile := cmd.Flags().String("old", "", "the `file` with the present passphrase, if there is one")
	newFile := cmd.Flags().String("new", "", "the `file` with the new one; leave it out to store the keys unencrypted")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *oldFile == "" && *newFile == "" {
			return usageError(cmd, errors.New("give --old, --new or both"))
		}
		old, oldErr := config.ReadPassphrase(*oldFile)
		next, nextErr := config.ReadPassphrase(*newFile)
		if err := cmp.Or(oldErr, nextErr); err != nil {
			return err
		}
		dir, err := a.ownDataDir()
		if err != nil {
			return err
		}
		if err := db.ChangePassphrase(dir, next, db.Options{Passphrase: old}); err != nil {
			return err
		}
		if next == nil {
			return a.print(map[string]bool{"encrypted": false}, "The keys are no longer encrypted. Start edged without a passphrase.")
		}
		return a.print(map[string]bool{"encrypted": true}, "The keys are encrypted. Start edged with the new passphrase, and make a new backup.")
	}
	return cmd
}
