package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// enoughEpisodes is from how many a run must have had every operation and every effect.
const enoughEpisodes = 50

// An effect is proof that a feature has really been at work. An operation alone
// is none, since it may have been refused or have found nothing to do.
type effect struct{ name string }

var effects []*effect

func newEffect(name string) *effect {
	effects = append(effects, &effect{name})
	return effects[len(effects)-1]
}

// A tally counts what a run has done.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) saw(e *effect) { t.add("effects: " + e.name) }

// missing returns the operations and the effects that the run should have had, and has not.
func (t *tally) missing() (missing []string) {
	for _, op := range operations {
		if t.counts["operations: "+op.name] == 0 {
			missing = append(missing, op.name)
		}
	}
	for _, e := range effects {
		if t.counts["effects: "+e.name] == 0 {
			missing = append(missing, e.name)
		}
	}
	return missing
}

func (t *tally) String() string {
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "\n%8d %s", t.counts[what], what)
	}
	return b.String()
}
