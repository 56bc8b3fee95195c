package health

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/storage/db"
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
		{"clear nothing", func() { tracker.Clear(Disk, "") }, false, nil},
		{"set", func() { tracker.Set(Warning{Kind: Watch, Text: "missing", Advice: "$1 it"}, "/a\xff", "mount") }, true, []Problem{missing}},
		{"set again", func() { tracker.Set(Warning{Kind: Watch, Text: "missing", Advice: "$1 it"}, "/a\xff", "mount") }, false, []Problem{missing}},
		{"set another", func() { tracker.Set(Warning{Kind: Disk, Text: "full", Advice: "free some"}, "") }, true, []Problem{full, missing}},
		{"clear", func() { tracker.Clear(Watch, "/a\xff") }, true, []Problem{full}},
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

// restarts returns a function that starts a tracker anew on one data folder.
func restarts(t *testing.T) func() *Tracker {
	dir, stop := t.TempDir(), func() {}
	t.Cleanup(func() { stop() })
	return func() *Tracker {
		stop()
		d, err := db.Open(dir, db.Options{})
		if err != nil {
			t.Fatal(err)
		}
		stop = func() {
			if err := errors.Join(d.Sync(), d.Close()); err != nil {
				t.Error(err)
			}
		}
		tracker, err := Open(d, config.Default())
		if err != nil {
			t.Fatal(err)
		}
		return tracker
	}
}

func TestADelayEndsByTimeOrByStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		restart := restarts(t)
		tracker := restart()
		expect := func(when, want string) {
			t.Helper()
			got := ""
			for _, p := range tracker.List() {
				got += p.Text
			}
			if got != want {
				t.Errorf("%s it shows %q, want %q", when, got, want)
			}
		}
		for range 3 {
			tracker.Clear(Refusal, "id")
			tracker.Set(PeerRefuses, "id", "hub", "full")
			time.Sleep(time.Minute)
			expect("after an interruption", "")
		}
		time.Sleep(61 * time.Second)
		tracker.Set(PeerRefuses, "id", "hub", "reworded")
		expect("after the delay", "hub refuses files: full")
		tracker = restart()
		tracker.Resume(PeerRefuses, "id")
		expect("after a restart", "hub refuses files: full")

		tracker.Clear(Refusal, "id")
		tracker = restart()
		tracker.Resume(PeerRefuses, "id")
		for range PeerRefuses.Starts {
			tracker.Set(PeerRefuses, "id", "hub", "off")
			expect("in the first short wakes", "")
			tracker = restart()
		}
		tracker.Resume(PeerRefuses, "id")
		expect("after enough starts", "hub refuses files: off")
	})
}

func TestAKnownCauseHidesAGuess(t *testing.T) {
	var tracker Tracker
	tracker.Set(Untaken, "a", "a")
	tracker.Set(Untaken, "b", "b")
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() { tracker.Set(PeerRefuses, "a") }, "refusal:a stuck:b "},
		{func() { tracker.Set(AllowanceSpent, "") }, "allowance refusal:a "},
		{func() { tracker.Clear(Allowance, ""); tracker.ClearAll(Refusal) }, "stuck:a stuck:b "},
	} {
		step.do()
		got := ""
		for _, p := range tracker.List() {
			got += p.Key + " "
		}
		if got != step.want {
			t.Errorf("it shows %q, want %q", got, step.want)
		}
	}
}
