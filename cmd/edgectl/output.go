package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"google.golang.org/grpc/status"
)

// print writes one result: v under --json, else a line of text.
func (a *app) print(v any, format string, args ...any) error {
	if a.json {
		return printJSON(v)
	}
	_, err := fmt.Println(printable(fmt.Sprintf(format, args...)))
	return err
}

// printList writes a line of JSON for each item, or else a table; without items, it says none.
func printList[T any](a *app, items []T, none string, header []string, row func(T) []string) error {
	if a.json {
		for _, item := range items {
			if err := printJSON(item); err != nil {
				return err
			}
		}
		return nil
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	if len(items) == 0 {
		rows = [][]string{{none}}
	}
	return printTable(rows)
}

func printTable(rows [][]string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return w.Flush()
}

func printJSON(v any) error {
	return json.NewEncoder(os.Stdout).Encode(v)
}

// printError writes to standard error, so that standard output holds only results.
func (a *app) printError(err error) {
	message := status.Convert(err).Message()
	if a.json {
		_ = json.NewEncoder(os.Stderr).Encode(map[string]string{"error": message})
		return
	}
	fmt.Fprintln(os.Stderr, "edgectl:", printable(message))
}

// printable escapes whatever a terminal would obey instead of showing: peers choose file names.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func size[N int64 | uint64](bytes N) string {
	return humanize.Bytes(uint64(bytes))
}

// progressBar returns a bar that shows only on a terminal, and never under --json.
func (a *app) progressBar(total int64, description string, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetDescription(description),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(!a.json && term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionClearOnFinish(),
	)...)
}
