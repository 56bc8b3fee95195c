// Package model drives real nodes with seeded random operations, on disks that
// lose power, and compares what they deliver with a simple model.
// docs/simulation.md says what the model allows.
package model

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	long  = flag.Bool("long", false, "run 100,000 operations")
	first = flag.Uint64("seed", 1, "the seed of the first episode; each later one has the next")
	count = flag.Int("episodes", 0, "how many episodes to run, in place of the short or the long run's number")
	drop  = flag.String("drop", "", "make the sync that is called from this `folder/file.go:line` do nothing")
)

// An episode is so many operations on new nodes, and then a check of all files.
const episodeLength = 100

// A tally counts what a run has done.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) String() string {
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "\n%8d %s", t.counts[what], what)
	}
	return b.String()
}

func TestRandomOperationsLoseAndDoubleNothing(t *testing.T) {
	episodes := 4
	if *count > 0 {
		episodes = *count
	} else if *long {
		episodes = 100_000 / episodeLength
	}
	done := &tally{counts: map[string]int{}}
	for i := range uint64(episodes) {
		t.Run(fmt.Sprint(*first+i), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, *first+i, done)
				defer w.close()
				w.play()
				w.finish()
			})
		})
	}
	t.Log(done)
	if *drop != "" && done.counts["sync at "+*drop] == 0 {
		t.Errorf("no sync was called from %s", *drop)
	}
	if cuts := done.counts["power cuts"]; *long && *count == 0 && !t.Failed() && cuts < 5000 {
		t.Errorf("there were only %d power cuts", cuts)
	}
}
