package monitor

import (
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/node/config"

	"github.com/edged/edged/crypto/identity"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

func TestWhatSilenceIsUsual(t *testing.T) {
	for name, c := range map[string]struct {
		awake func(day, hour int) bool
		want  time.Duration
	}{
		"hourly":          {func(int, int) bool { return true }, time.Hour},
		"by day":          {func(_, hour int) bool { return hour >= 8 && hour <= 18 }, 14 * time.Hour},
		"on working days": {func(day, _ int) bool { return day%7 < 5 }, 49 * time.Hour},
		"one outage":      {func(day, _ int) bool { return day < 50 || day > 54 }, time.Hour},
		"slow long ago":   {func(day, hour int) bool { return day > 30 || hour == 0 }, time.Hour},
	} {
		var r gapHistory
		for hour := range 60 * 24 {
			if now := time.Unix(int64(hour)*3600, 0); c.awake(hour/24, hour%24) {
				if !r.Last.IsZero() {
					r.addGap(now, now.Sub(r.Last))
				}
				r.Last = now
			}
		}
		if got := r.usual(); got != c.want {
			t.Errorf("%s: %v is usual, want %v", name, got, c.want)
		}
	}
}

func TestOneObserversWordCountsUnlessAnotherKnowsBetter(t *testing.T) {
	seen := func(ago, usual time.Duration, quiet bool) sighting {
		return sighting{last: time.Unix(1e9, 0).Add(-ago), usual: usual, quiet: quiet}
	}
	hub := seen(time.Hour, 15*time.Minute, true)
	for name, c := range map[string]struct {
		other sighting
		quiet bool
	}{
		"a report from the same wake":       {seen(time.Hour-time.Second, 3*time.Hour, false), true},
		"an earlier report":                 {seen(2*time.Hour, 3*time.Hour, false), true},
		"another hub has taken over":        {seen(time.Minute, 15*time.Minute, false), false},
		"and has lost sight of it later on": {seen(40*time.Minute, 15*time.Minute, true), true},
	} {
		var g Gateway
		if timesOf(config.Default()).combine(&g, []sighting{hub, c.other}); g.Quiet != c.quiet {
			t.Errorf("%s: quiet is %v", name, g.Quiet)
		}
	}
}

func TestTheLargestReportsFit(t *testing.T) {
	long, most := strings.Repeat("x", maxText), int64(1<<62)
	h := &peerv1.Health{Version: long, Number: 1 << 62, Run: 1 << 62, Settings: 1 << 62, QueuedFiles: most, QueuedBytes: most, FreeBytes: most, Allowance: most, Spent: most}
	for range maxProblems {
		h.Problems = append(h.Problems, &peerv1.Problem{Key: long, Text: long, Advice: long})
	}
	key := identity.Generate()
	if m, err := topic.Sign(key, key.ID(), 1<<62, h); err != nil || len(m.Signed) > maxPlainReport {
		t.Errorf("one for a peer has %d bytes (%v)", len(m.Signed), err)
	}
	for range maxSightings {
		h.Sightings = append(h.Sightings, &peerv1.Sighting{Peer: 1, Age: 1 << 31, PictureAge: 1 << 31, Usual: 1 << 31, Quiet: true})
	}
	if _, err := topic.Sign(key, key.ID(), 1<<62, h); err != nil {
		t.Errorf("one for the owner: %v", err)
	}
}
