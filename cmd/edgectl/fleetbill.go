package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fleetBillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bill [NAME|@GROUP]",
		Short: "List what each member has delivered and spent, month by month",
		Long: `List what each member has delivered and spent, month by month.

COUNTED is all that its allowance counted: files, previews, connections, reports
and packet headers, both ways. A dash is a figure that nobody has counted.

  open          the gateway has reported from no later month, so more may come
  no-allowance  it had none for some of the month, and counted no bytes then
  undated       it did not know the month, so the dates of its reports were taken
  with-earlier  includes earlier months, from which no report came
  put-back      it was restored or repaired, and some figures are missing
  old-version   it ran edged 0.2, which reports no totals`,
		Example: "  edgectl fleet bill --month 2026-05 --csv",
		Args:    cobra.MaximumNArgs(1),
	}
	month := cmd.Flags().String("month", "", "list only this `MONTH`, such as 2026-05")
	asCSV := cmd.Flags().Bool("csv", false, "write CSV, for a spreadsheet")
	cmd.RunE = a.callFleet(func(ctx context.Context, c fleetClient, args []string) error {
		if *asCSV && a.json {
			return errors.New("choose either --csv or --json")
		}
		stream, err := c.ListBill(ctx, &adminv1.ListBillRequest{Name: strings.Join(args, ""), Month: *month})
		if err != nil {
			return err
		}
		var lines []*adminv1.ListBillResponse
		if err := each(stream, func(l *adminv1.ListBillResponse) error { lines = append(lines, l); return nil }); err != nil {
			return err
		}
		if !*asCSV {
			header := []string{"MONTH", "NAME", "FILES", "SIZE", "PREVIEWS", "COUNTED", "ALLOWANCE", "AS OF", "NOTES"}
			return printList(a, lines, "No such report has come.", header, billRow)
		}
		header := []string{"month", "name", "files", "file_bytes", "previews", "counted_bytes", "allowance", "as_of", "notes"}
		return printCSV(header, func(print func([]string) error) (err error) {
			for i := 0; i < len(lines) && err == nil; i++ {
				err = print(billCells(lines[i], number, lines[i].AsOf.AsTime().Local().Format(time.RFC3339)))
			}
			return err
		})
	})
	return cmd
}

func number(n int64) string { return fmt.Sprint(n) }

func billRow(l *adminv1.ListBillResponse) []string {
	row := billCells(l, size, ago(l.AsOf))
	for i, cell := range row {
		row[i] = orDash(cell)
	}
	return row
}

// billCells leaves empty what is not known.
func billCells(l *adminv1.ListBillResponse, bytes func(int64) string, asOf string) []string {
	known := func(n *int64, format func(int64) string) string {
		if n == nil {
			return ""
		}
		return format(*n)
	}
	allowance := ""
	if l.Allowance > 0 {
		allowance = bytes(l.Allowance)
	}
	return []string{
		l.Month, l.Name, known(l.Files, number), known(l.FileBytes, bytes), known(l.Previews, number), known(l.CountedBytes, bytes),
		allowance, asOf, strings.Join(l.Notes, " "),
	}
}
