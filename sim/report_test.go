package sim_test

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestTheReportNamesTheFaultsThatWereMade(t *testing.T) {
	s := small()
	s.Nodes, s.Cheaters, s.Files, s.Duration, s.Cuts, s.Partitions, s.Restarts = 3, 0, 2, 20*time.Second, 4, 1, 2
	r := play(t, s)
	summary := fmt.Sprint(r.Summary())
	const named = `gw\d at [\d.]+ s`
	want := regexp.MustCompile(`{Cuts 4: (` + named + `, ){3}and 1 more} {Partitions 1: ` + named + ` for [\d.]+ s} {Restarts 2: ` + named)
	if !want.MatchString(summary) || len(r.Causes) > 0 {
		t.Errorf("the summary is %s, and the causes are %q", summary, r.Causes)
	}
	for i, f := range r.Faults {
		if (f.Lasted == 0) != (f.Kind == "cut") || i > 0 && f.Seconds < r.Faults[i-1].Seconds {
			t.Errorf("fault %d is %+v", i, f)
		}
	}
	var page bytes.Buffer
	must(t, r.WriteHTML(&page))
	if rows := strings.Count(page.String(), `data-column="Fault"`); rows != 7 {
		t.Errorf("the page lists %d of 7 faults", rows)
	}
}
