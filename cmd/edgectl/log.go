package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) logCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "log",
		Short: "List the daemon's latest warnings, also from before its last start",
		Args:  cobra.NoArgs,
		RunE: a.call(func(ctx context.Context, c client, _ []string) error {
			stream, err := c.ListWarnings(ctx, &adminv1.ListWarningsRequest{})
			if err != nil {
				return err
			}
			var warnings []*adminv1.ListWarningsResponse
			if err := each(stream, func(w *adminv1.ListWarningsResponse) error { warnings = append(warnings, w); return nil }); err != nil {
				return err
			}
			slices.Reverse(warnings)
			return printList(a, warnings, "There have been no warnings.", []string{"TIME", "STARTS AGO", "COUNT", "WARNING"},
				func(w *adminv1.ListWarningsResponse) []string {
					return []string{localTime(w.Time), fmt.Sprint(w.StartsAgo), fmt.Sprint(w.Count), w.Text}
				})
		}),
	}
}
