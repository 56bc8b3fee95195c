package health

import (
	"slices"
	"testing"
)

func TestOnlyAChangeIsBroadcast(t *testing.T) {
	var tracker Tracker
	full, missing := Problem{"disk", "full", "free some"}, Problem{"watch:/a\ufffd", "missing", "mount it"}
	for _, step := range []struct {
		name    string
		do      func()
		changes bool
		want    []Problem
	}{
		{"clear nothing", func() { tracker.Clear("disk") }, false, nil},
		{"set", func() { tracker.Set("watch:/a\xff", "missing", "mount it") }, true, []Problem{missing}},
		{"set again", func() { tracker.Set("watch:/a\xff", "missing", "mount it") }, false, []Problem{missing}},
		{"set another", func() { tracker.Set("disk", "full", "free some") }, true, []Problem{full, missing}},
		{"clear", func() { tracker.Clear("watch:/a\xff") }, true, []Problem{full}},
	} {
		changed, raised := tracker.Changed(), false
		step.do()
		select {
		case <-changed:
			raised = true
		default:
		}
		if got := tracker.List(); raised != step.changes || !slices.Equal(got, step.want) {
			t.Errorf("%s: broadcast %v, problems %q", step.name, raised, got)
		}
	}
}
