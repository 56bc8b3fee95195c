package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// printCSV writes a header, and then each row as soon as list has it.
func printCSV(header []string, list func(print func(row []string) error) error) error {
	w := csv.NewWriter(os.Stdout)
	_ = w.Write(header) // an error stays with w
	err := list(func(row []string) error {
		for i, cell := range row {
			row[i] = inert(cell)
		}
		_ = w.Write(row)
		w.Flush()
		return w.Error()
	})
	if err == nil {
		w.Flush()
	}
	return cmp.Or(err, w.Error())
}

// inert keeps a spreadsheet from running a cell as a formula: peers choose file names.
func inert(cell string) string {
	cell = printable(cell)
	if start := strings.TrimSpace(cell); strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}

var (
	arrivalColumns = []string{"seq", "peer", "name", "taken", "taken_source", "change", "arrived", "bytes", "fidelity", "sha256", "tags", "path"}
	previewColumns = []string{"peer", "name", "taken", "taken_source", "change", "bytes", "state", "tags", "path"}
)

func arrivalRow(f *adminv1.Arrival) []string {
	return []string{
		fmt.Sprint(f.Seq), f.Peer, f.Name, f.Taken, f.TakenSource, score(f.Change), f.Time.AsTime().Local().Format(time.RFC3339),
		fmt.Sprint(f.Bytes), f.Fidelity, f.Sha256, tagsCell(f.Tags), f.Path,
	}
}

func previewRow(p *adminv1.Preview) []string {
	return []string{p.Peer, p.Name, p.Taken, p.TakenSource, score(p.Change), fmt.Sprint(p.Bytes), p.State, tagsCell(p.Tags), p.Path}
}

func score(change *float64) string {
	if change == nil {
		return ""
	}
	return strconv.FormatFloat(*change, 'f', 3, 64)
}

func tagsCell(tags map[string]string) string {
	if len(tags) == 0 {
		return ""
	}
	object, _ := json.Marshal(tags) // strings cannot fail
	return string(object)
}
