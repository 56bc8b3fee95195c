package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/edged/edged/internal/terminal"
	"github.com/edged/edged/node/admin"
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
	if message, ok := v.(proto.Message); ok {
		v = admin.Plain(message)
	}
	return writeJSON(os.Stdout, v)
}

// writeJSON also escapes the characters that JSON allows and a terminal would obey.
func writeJSON(w io.Writer, v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	line = obeyed.ReplaceAllFunc(line, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
	_, err = w.Write(append(line, '\n'))
	return err
}

var obeyed = regexp.MustCompile(`[\x7f-\x9f\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (a *app) printError(err error) { a.printAside("error", status.Convert(err).Message()) }

// printAside writes to standard error, so that standard output holds only results.
func (a *app) printAside(kind, message string) {
	if a.json {
		_ = writeJSON(os.Stderr, map[string]string{kind: message})
		return
	}
	fmt.Fprintln(os.Stderr, "edgectl:", printable(message))
}

func printable(s string) string { return terminal.Printable(s) }

func size[N int64 | uint64](bytes N) string {
	return humanize.Bytes(uint64(bytes))
}

// saving says what bytes of files cost on the wire.
func saving(bytes, wire int64) string {
	if wire >= bytes || bytes <= 0 {
		return fmt.Sprintf("%s as %s", size(bytes), size(wire))
	}
	return fmt.Sprintf("%s as %s (%d%% saved)", size(bytes), size(wire), 100*(bytes-wire)/bytes)
}

func plural[N int | int64](n N, noun string) string {
	return english.Plural(int(n), noun, "")
}

func localTime(t *timestamppb.Timestamp) string {
	return t.AsTime().Local().Format(time.DateTime)
}

// orDash fills a table's empty cell.
func orDash(s string) string {
	return cmp.Or(s, "-")
}

// withReason appends a reason, if there is one.
func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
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
