package model

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/suite"
)

var (
	first  = flag.Uint64("seed", 1, "the seed of the first episode; each later one has the next")
	count  = flag.Int("episodes", 0, "how many episodes to run, in place of the short or the long run's number")
	period = flag.Duration("for", 0, "run episodes until this time has passed, and every feature should have had its turn")
	only   = flag.String("only", "", "give every episode \"send\" and the traits and operations that match this `regexp`, and no others")
	drop   = flag.String("drop", "", "make the sync that is called from this `folder/file.go:line` do nothing")
)

// An episode is so many operations on new nodes, and then a check of all files.
const episodeLength = 100

func TestMain(m *testing.M) { suite.Run(m) }

func TestRandomOperationsLoseAndDoubleNothing(t *testing.T) {
	done, webcams := newTally(), []*webcam{newWebcam(t, false), newWebcam(t, true)}
	episodes := 0
	for start := time.Now(); wanted(episodes, time.Since(start)); episodes++ {
		seed := *first + uint64(episodes)
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runEpisode(t, seed, done, webcams) })
	}
	t.Log(done)
	if *drop != "" && done.counts["sync at "+*drop] == 0 {
		t.Errorf("no sync was called from %s", *drop)
	}
	if !t.Failed() && episodes >= enoughEpisodes && *only == "" {
		for _, what := range done.missing() {
			t.Errorf("%d episodes never had this: %s", episodes, what)
		}
	}
}

// wanted reports whether the flags ask for another episode.
func wanted(played int, elapsed time.Duration) bool {
	switch {
	case *period > 0:
		return elapsed < *period || played < enoughEpisodes
	case *count > 0:
		return played < *count
	case *suite.Long:
		return played < 200_000/episodeLength
	}
	return played < 4
}

func runEpisode(t *testing.T, seed uint64, done *tally, webcams []*webcam) {
	story := new(story)
	// Simulated time stands still while a goroutine spins or waits for a lock.
	watchdog := time.AfterFunc(5*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("episode %d hangs:\n%s", seed, story))
	})
	defer watchdog.Stop()
	defer func() {
		if t.Failed() {
			t.Logf("to replay it: go test ./sim/model -seed %d -episodes 1 -only=%q -count 10 -failfast\n%s", seed, *only, story)
		}
		// The NATS client pools its timers, and those of one simulated clock are of no use under the next.
		runtime.GC()
		runtime.GC()
	}()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed, done, story, webcams)
		defer w.close()
		w.setUp()
		w.play()
		w.finish()
	})
}
