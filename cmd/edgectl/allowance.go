package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) allowanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "allowance",
		Short:   "Show how much of the month's traffic is used, or correct that",
		Example: `  edgectl allowance --used "120 MB"`,
		Args:    cobra.NoArgs,
	}
	used := cmd.Flags().String("used", "", "take this `size` for what is used, such as the carrier's own figure")
	cmd.RunE = a.call(func(ctx context.Context, c client, _ []string) error {
		if cmd.Flags().Changed("used") {
			bytes, err := config.ParseSize(*used)
			if err != nil {
				return fmt.Errorf("--used cannot be %q: %w", *used, err)
			}
			if _, err := c.SetAllowanceUsed(ctx, &adminv1.SetAllowanceUsedRequest{Bytes: bytes}); failed(err) {
				return err
			}
		}
		s, err := c.GetStatus(ctx, &adminv1.GetStatusRequest{})
		if err != nil {
			return err
		}
		if s.Allowance == nil {
			return admin.ErrNoAllowance
		}
		return a.print(s.Allowance, "%s", describeAllowance(s.Allowance))
	})
	return cmd
}

func describeAllowance(a *adminv1.Allowance) string {
	if a == nil {
		return "none"
	}
	text := fmt.Sprintf("%s of %s used", size(a.UsedBytes), size(a.Bytes))
	switch start := (time.Time{}); {
	case a.Sends == "urgent":
		text += "; only urgent files are sent"
	case a.Sends == "none":
		text += "; no files are sent"
	case a.LastsSeconds > 0:
		text += "; the rest lasts " + strings.TrimSpace(humanize.RelTime(start, start.Add(time.Duration(a.LastsSeconds)*time.Second), "", "")) + " at this rate"
	}
	if a.Renews == nil {
		return text + "; the date is not known, so each byte counts for 31 days"
	}
	return text + "; renews " + a.Renews.AsTime().Local().Format(time.DateOnly)
}
