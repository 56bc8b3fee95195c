package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) flushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Exchange what waits both ways, and return when it is safe to switch off",
		Long: `Connect now on every route, take the watched files that are settling, and exchange what waits both ways.

It exits with 0 when staying on would achieve nothing more, and with 1 at the timeout. A file that
a fleet's broker holds counts as sent. Whatever is left stays queued.`,
		Example: "  edgectl flush --timeout 2m; poweroff",
		Args:    cobra.NoArgs,
	}
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to try")
	cmd.RunE = a.call(func(ctx context.Context, c client, _ []string) error {
		if *timeout < time.Millisecond {
			return errors.New("--timeout must be a time such as 90s or 5m")
		}
		res, err := c.Flush(ctx, &adminv1.FlushRequest{TimeoutMs: uint32(min(timeout.Milliseconds(), math.MaxUint32))})
		if err != nil {
			return err
		}
		if a.json {
			err = printJSON(res)
		} else {
			for _, what := range res.Left {
				fmt.Println("Left for later:", printable(what))
			}
		}
		if !res.Done {
			return fmt.Errorf("not finished after %v: %s", *timeout, strings.Join(res.Waiting, "; "))
		}
		if !a.json {
			fmt.Println("It is safe to switch off.")
		}
		return err
	})
	return cmd
}
