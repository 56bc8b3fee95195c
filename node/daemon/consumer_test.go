package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/storage/inbox"
)

// consume runs a consumer that fails on what failing picks. stop returns the names that it handled.
func (g *gateway) consume(c consumer.Consumer, failing func(inbox.Arrival) bool) (stop func() []string) {
	ctx, cancel := context.WithCancel(g.w.t.Context())
	var names []string
	var wg sync.WaitGroup
	wg.Go(func() {
		err := g.Consumers().Consume(ctx, c, func(a inbox.Arrival) (string, error) {
			if failing != nil && failing(a) {
				return "exit status 1", nil
			}
			names = append(names, a.Name)
			return "", nil
		})
		if !errors.Is(err, context.Canceled) {
			g.w.t.Error(err)
		}
	})
	synctest.Wait()
	return func() []string {
		synctest.Wait()
		cancel()
		wg.Wait()
		return names
	}
}

func (g *gateway) consumerProblem(name string) string {
	for _, p := range g.Health().List() {
		if p.Key == "consumer:"+name {
			return p.Text
		}
	}
	return ""
}

func handled(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("the consumer handled %q, want %q", got, want)
	}
}

func TestConsumerStaysAtAFailingFileAndReportsIt(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for _, name := range []string{"1", "2", "3", "4"} {
			delivered(t, a.send(b, name, []byte(name)))
		}
		c, tries := consumer.Consumer{Name: "c"}, 0
		stop := b.consume(c, func(a inbox.Arrival) bool { tries++; return a.Name == "2" })
		if err := b.Consumers().Consume(t.Context(), c, nil); !errors.Is(err, consumer.ErrRunning) {
			t.Errorf("a second run: %v", err)
		}
		time.Sleep(time.Minute)
		handled(t, stop(), "1")
		b.restart()
		if problem := b.consumerProblem("c"); tries < 4 || !strings.Contains(problem, "exit status 1") {
			t.Errorf("after %d tries the problem is %q", tries, problem)
		}

		stop = b.consume(c, func(a inbox.Arrival) bool { return a.Name == "3" })
		_, err := b.Inbox().Remove("a/3")
		must(t, err)
		time.Sleep(time.Minute)
		handled(t, stop(), "2", "4")
		if problem := b.consumerProblem("c"); problem != "" {
			t.Errorf("the problem stays: %s", problem)
		}
	})
}

func TestNothingThatAConsumerHasNotHadIsDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxRetention = 3000 }))
		b.consume(consumer.Consumer{Name: "away"}, nil)()
		stop := b.consume(consumer.Consumer{Name: "mover", Delete: true}, nil)
		want := map[string][]byte{}
		for i := range byte(8) {
			want[fmt.Sprint("a/", i)] = noise(i, 1000)
			delivered(t, a.send(b, fmt.Sprint(i), noise(i, 1000)))
		}
		stop()
		b.restart()
		b.holds(want)
		if b.consumerProblem("away") == "" || b.consumerProblem("mover") != "" {
			t.Errorf("the problems are %v", b.Health().List())
		}
		handled(t, b.consume(consumer.Consumer{Name: "away"}, nil)(), "0", "1", "2", "3", "4", "5", "6", "7")
		b.holds(nil)

		for i := range byte(8) {
			delivered(t, a.send(b, fmt.Sprint("later", i), noise(i, 1000)))
		}
		must(t, b.Consumers().Remove("away"))
		must(t, b.Consumers().Remove("mover"))
		if n := len(b.files()); n != 2 || len(b.Health().List()) != 0 {
			t.Errorf("without consumers, retention left %d files, and the problems %v", n, b.Health().List())
		}
	})
}

func TestBatchConsumerKeepsTheFilesOfAnUnfinishedBatch(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		stop := b.consume(consumer.Consumer{Name: "c", Batches: true, Delete: true}, nil)
		slow, quick := folder("slow", 1), folder("quick", 2)
		delivered(t, a.send(b, "single", []byte("x")))
		delivered(t, a.addMembers(b, slow)[0])
		a.addMembers(b, quick)
		delivered(t, a.addManifest(b, "quick", quick))
		synctest.Wait()
		b.holds(map[string][]byte{"a/single": []byte("x"), "a/slow/0": slow["slow/0"]})
		delivered(t, a.addManifest(b, "slow", slow))
		handled(t, stop(), "quick.sha256", "slow.sha256")
		b.holds(map[string][]byte{"a/single": []byte("x")})
	})
}

func named(prefix string) func(inbox.Arrival) bool {
	return func(a inbox.Arrival) bool { return strings.HasPrefix(a.Name, prefix) }
}

func (g *gateway) skipped(name string) (names []string) {
	list, err := g.Consumers().Skipped(name)
	must(g.w.t, err)
	for _, a := range list {
		names = append(names, a.Name)
	}
	return names
}

func TestFilesThatKeepFailingAreSetAsideKeptAndTriedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxRetention = 1 }))
		c, bad := consumer.Consumer{Name: "c", Delete: true}, map[string][]byte{}
		b.consume(c, nil)()
		for i := range 45 { // a run of bad ones, and then every other one
			name := fmt.Sprint("good", i)
			if i < 30 || i%2 == 0 {
				name = fmt.Sprint("bad", i)
				bad["a/"+name] = []byte(name)
			}
			delivered(t, a.send(b, name, []byte(name)))
		}
		stop := b.consume(c, named("bad"))
		time.Sleep(15 * time.Minute)
		delivered(t, a.send(b, "good45", []byte("x")))
		time.Sleep(5 * time.Minute)
		handled(t, slices.Sorted(slices.Values(stop())), "good31", "good33", "good35", "good37", "good39", "good41", "good43", "good45")
		b.restart()
		b.holds(bad)
		if len(b.skipped("c")) != len(bad) || !strings.Contains(b.consumerProblem("c"), "set files aside") {
			t.Errorf("%q are set aside, and the problem is %q", b.skipped("c"), b.consumerProblem("c"))
		}

		mended := time.Now().Add(time.Minute)
		stop = b.consume(c, func(inbox.Arrival) bool { return time.Now().Before(mended) })
		time.Sleep(2 * time.Hour)
		if got := stop(); len(got) != len(bad) || b.consumerProblem("c") != "" {
			t.Errorf("once mended it handled %q, and the problem is %q", got, b.consumerProblem("c"))
		}
		b.holds(nil)
	})
}

func TestAnOutageSetsNothingAsideAndKeepsTheOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for _, name := range []string{"1", "2", "3"} {
			delivered(t, a.send(b, name, []byte(name)))
		}
		back := time.Now().Add(time.Hour)
		stop := b.consume(consumer.Consumer{Name: "c"}, func(inbox.Arrival) bool { return time.Now().Before(back) })
		time.Sleep(59 * time.Minute)
		handled(t, b.skipped("c"))
		time.Sleep(5 * time.Minute)
		handled(t, stop(), "1", "2", "3")
	})
}

func TestSkippedBatchStaysWholeUntilItIsHandledOrRemoved(t *testing.T) {
	for _, mended := range []bool{true, false} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			c, refused := consumer.Consumer{Name: "c", Batches: true, Delete: true}, "bad"
			stop := b.consume(c, func(a inbox.Arrival) bool { return named(refused)(a) })
			for _, name := range []string{"bad", "good"} {
				files := folder(name, 2)
				a.addMembers(b, files)
				delivered(t, a.addManifest(b, name, files))
			}
			synctest.Wait()
			skipped, err := b.Consumers().Skip("c")
			must(t, err)
			synctest.Wait()
			if left := b.files(); skipped.Name != "bad.sha256" || len(left) != 3 {
				t.Fatalf("it skipped %s, and left %d files", skipped.Name, len(left))
			}
			want, left := []string{"good.sha256"}, 2
			if mended {
				refused, want, left = "none", append(want, "bad.sha256"), 0
			} else {
				_, err = b.Inbox().Remove(skipped.Path)
				must(t, err)
			}
			must(t, b.Consumers().Retry("c"))
			handled(t, stop(), want...)
			must(t, b.Consumers().DeleteHandled())
			if len(b.files()) != left || b.consumerProblem("c") != "" {
				t.Errorf("%d files are left, want %d; the problem is %q", len(b.files()), left, b.consumerProblem("c"))
			}
		})
	}
}
