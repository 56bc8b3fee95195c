package bill

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/fleet/roster"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

func in(month time.Month) time.Time { return time.Date(2027, month, 20, 0, 0, 0, 0, time.UTC) }

// A report comes in a month, and has totals in which each file is counted as 100 bytes.
type report struct {
	comes, says   time.Month // says is 0 if the gateway does not know
	total, before int64
	without       string // "allowance" or "usage"
}

func (r report) health() *peerv1.Health {
	totals := func(n int64) *peerv1.Totals { return &peerv1.Totals{Files: n, Counted: 100 * n} }
	h := &peerv1.Health{Number: uint64(r.total), Allowance: 1e6, Usage: &peerv1.Usage{Total: totals(r.total)}}
	if r.says != 0 {
		h.Usage.Month, h.Usage.Before = uint32(allowance.MonthOf(in(r.says))), totals(r.before)
	}
	switch r.without {
	case "allowance":
		h.Allowance, h.Usage.Total.Counted = 0, 0
	case "usage":
		h.Usage = nil
	}
	return h
}

func TestWhatReportsMakeOfAnAccount(t *testing.T) {
	for name, c := range map[string]struct {
		reports []report
		want    string
	}{
		"repeats":             {[]report{{1, 1, 3, 0, ""}, {1, 1, 3, 0, ""}, {1, 1, 9, 0, ""}}, "01 9 900 []"},
		"a renewal":           {[]report{{1, 1, 3, 0, ""}, {2, 2, 20, 8, ""}, {2, 2, 21, 8, ""}}, "01 8 800 [], 02 13 1300 []"},
		"a late renewal":      {[]report{{1, 1, 3, 0, ""}, {2, 1, 5, 0, ""}}, "01 5 500 []"},
		"an owner long away":  {[]report{{1, 1, 3, 0, ""}, {4, 4, 20, 18, ""}}, "01 3 300 [], 03 15 1500 [with-earlier], 04 2 200 []"},
		"a gateway's past":    {[]report{{2, 2, 20, 8, ""}}, "01 8 800 [with-earlier], 02 12 1200 []"},
		"no date":             {[]report{{1, 0, 3, 0, ""}, {2, 0, 5, 0, ""}}, "01 3 300 [undated], 02 2 200 [undated]"},
		"a date long unheard": {[]report{{1, 1, 3, 0, ""}, {3, 1, 5, 0, ""}}, "01 3 300 [], 03 2 200 [undated with-earlier]"},
		"no allowance":        {[]report{{1, 0, 3, 0, "allowance"}}, "01 3 0 [no-allowance undated]"},
		"a restored gateway":  {[]report{{1, 1, 9, 0, ""}, {1, 1, 4, 0, ""}, {1, 1, 6, 0, ""}}, "01 11 1100 [put-back]"},
		"an older report":     {[]report{{2, 2, 9, 0, ""}, {1, 1, 4, 0, ""}, {2, 2, 10, 0, ""}}, "02 10 1000 []"},
		"an upgrade":          {[]report{{1, 0, 1, 0, "usage"}, {2, 2, 4, 0, ""}}, "01 0 0 [old-version], 02 4 400 []"},
		"negative figures":    {[]report{{1, 1, -5, -9, ""}}, "01 0 0 []"},
	} {
		var a account
		for _, r := range c.reports {
			a.take("cam", 1, r.health(), in(r.comes))
		}
		var got []string
		for _, l := range a.Lines {
			got = append(got, fmt.Sprintf("%s %d %d %v", l.Month.String()[5:], l.Files, l.Counted, l.Notes.Names()))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheBillIsBounded(t *testing.T) {
	var a account
	for month := range time.Month(100) {
		a.take("cam", 1, report{month + 1, month + 1, int64(month + 1), int64(month), ""}.health(), in(month+1))
	}
	if last := a.Lines[len(a.Lines)-1]; len(a.Lines) != keptMonths || last.Month != allowance.MonthOf(in(100)) || last.Files != 1 {
		t.Errorf("%d lines, the last %+v", len(a.Lines), last)
	}

	store, err := db.Open(t.TempDir(), db.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var left string
	err = store.Update(func(tx *db.Tx) error {
		var fleet identity.ID
		for i := range byte(5) {
			id := identity.ID{i}
			tx.Put(bucket, append(fleet[:], id[:]...), fmt.Appendf(nil, `{"order":%d}`, 9-i))
		}
		err := prune(tx, fleet, new(roster.Roster), 2)
		for _, value := range tx.Scan(bucket, nil) {
			left += string(value)
		}
		return err
	})
	if err != nil || left != `{"order":9}{"order":8}` {
		t.Errorf("of former members, %s are left: %v", left, err)
	}
}
