package daemon_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/consumer"
	"github.com/edged/edged/node/internal/watch"
)

// watching lets a gateway watch folders in simulated time, its own and those of an owner.
func watching(managed ...string) option {
	return func(g *gateway) { g.opt.RescanOnly, g.opt.Config.Managed = true, managed }
}

func countFiles(t *testing.T, dir string) int {
	entries, err := os.ReadDir(dir)
	must(t, err)
	return len(entries)
}

func (g *gateway) hasContent(content []byte) bool {
	for _, have := range g.files() {
		if bytes.Equal(have, content) {
			return true
		}
	}
	return false
}

func TestReconfiguredWatchDeletesOnlyWhatEachDestinationHasExactly(t *testing.T) {
	t.Parallel()
	bounded := codec.Quality{Fidelity: codec.Bounded, MaxError: 8}
	b, both := []string{"b"}, []string{"b", "c"}
	for name, c := range map[string]struct {
		earlier []watch.Folder
		away    bool // b, under the earlier settings
		last    []string
	}{
		"from bounded":                  {[]watch.Folder{{Targets: b, Quality: bounded}}, false, b},
		"from bounded and still queued": {[]watch.Folder{{Targets: b, Quality: bounded}}, true, b},
		"from exact and still queued":   {[]watch.Folder{{Targets: b}}, true, b},
		"from previews":                 {[]watch.Folder{{Targets: b, Preview: true}}, false, b},
		"to another peer":               {[]watch.Folder{{Targets: b}}, false, []string{"c"}},
		"to one more peer":              {[]watch.Folder{{Targets: b, Delete: true}}, false, both},
		"there and back":                {[]watch.Folder{{Targets: b, Delete: true}, {Targets: both, Quality: bounded}}, false, both},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				dir, original := t.TempDir(), picture(1, 64, 64)
				a, hubs := w.gateway("a", watching(dir)), map[string]*gateway{"b": w.gateway("b"), "c": w.gateway("c")}
				pair(a, hubs["b"])
				pair(a, hubs["c"])
				must(t, os.WriteFile(filepath.Join(dir, "p.pgm"), original, 0o600))
				if c.away {
					hubs["b"].stop()
				}
				for _, f := range c.earlier {
					f.Path = dir
					must(t, a.Watcher().SetManaged([]watch.Folder{f}))
					time.Sleep(30 * time.Second) // it is sent, and not yet due for deletion
				}
				last := hubs[c.last[len(c.last)-1]]
				last.stop()
				must(t, a.Watcher().SetManaged([]watch.Folder{{Path: dir, Targets: c.last, Delete: true}}))
				time.Sleep(10 * time.Minute)
				if countFiles(t, dir) == 0 {
					t.Fatalf("the original was deleted while %s was off", last.name)
				}
				last.start()
				eventually(t, "the original is deleted", func() bool { return countFiles(t, dir) == 0 })
				for _, name := range c.last {
					if !hubs[name].hasContent(original) {
						t.Errorf("the original is gone, and %s has no exact copy", name)
					}
				}
			})
		})
	}
}

func TestInboxFileStaysUntilConsumersAndForwardingHaveHadIt(t *testing.T) {
	t.Parallel()
	for _, deleter := range []string{"consumer", "watch", "both", "retention"} {
		for _, late := range []string{"consumer", "watch"} {
			t.Run(fmt.Sprintf("%s deletes and the %s is late", deleter, late), func(t *testing.T) {
				inBubble(t, func(t *testing.T, w *world) {
					a, hub, far, left := w.gateway("a"), w.gateway("hub", watching()), w.gateway("far"), 0
					pair(a, hub)
					pair(hub, far)
					if deleter == "retention" {
						hub.opt.Config.InboxRetention, left = 1, 1
					}
					c := consumer.Consumer{Name: "c", Delete: deleter == "consumer" || deleter == "both"}
					must(t, hub.Watcher().Add(watch.Folder{Path: hub.Inbox().Dir(), Targets: []string{"far"}, Delete: deleter == "watch" || deleter == "both"}))
					stop := hub.consume(c, nil)
					if late == "consumer" {
						stop()
					}
					want, names := map[string][]byte{}, []string{}
					for i := range byte(10) {
						want[fmt.Sprint("hub/inbox/a/", i)], names = noise(i, 1000), append(names, fmt.Sprint(i))
						delivered(t, a.send(hub, names[i], noise(i, 1000)))
					}
					got := stop()
					hub.restart() // before the watch has seen any
					time.Sleep(10 * time.Minute)
					far.holds(want)
					if late == "consumer" {
						got = hub.consume(c, nil)()
					}
					handled(t, got, names...)
					eventually(t, "the inbox is emptied", func() bool { return len(hub.files()) == left })
				})
			})
		}
	}
}

func TestRemovingAForwardingWatchReleasesItsFiles(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, hub, far := w.gateway("a"), w.gateway("hub", watching()), w.gateway("far")
		pair(a, hub)
		pair(hub, far)
		link := filepath.Join(t.TempDir(), "link")
		must(t, os.Symlink(hub.Inbox().Dir(), link))
		must(t, hub.Watcher().Add(watch.Folder{Path: link, Targets: []string{"far"}}))
		must(t, hub.Peers().Remove(far.id))
		stop := hub.consume(consumer.Consumer{Name: "c", Delete: true}, nil)
		delivered(t, a.send(hub, "f", []byte("f")))
		delivered(t, a.send(hub, ".never forwarded", []byte("x")))
		stop()
		hub.restart()
		time.Sleep(10 * time.Minute)
		hub.holds(map[string][]byte{"a/f": []byte("f")})
		must(t, hub.Watcher().Remove(link))
		eventually(t, "the inbox is emptied", func() bool { return len(hub.files()) == 0 })
	})
}

func TestCancelledFilesStayAndHoldUpNoOthers(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const most = 2048 // that a folder queues at a time
		dir := t.TempDir()
		a, b := w.gateway("a", watching(), setting(func(c *config.Config) { c.WatchRescan = 5 * time.Minute })), w.gateway("b")
		pair(a, b)
		b.stop()
		for i := range most {
			must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), fmt.Append(nil, "file ", i), 0o600))
		}
		must(t, a.Watcher().Add(watch.Folder{Path: dir, Targets: []string{"b"}, Delete: true}))
		eventually(t, "all are queued", func() bool { return a.Outbox().Totals()[b.id].Files == most })
		errs := make(chan error)
		for _, s := range a.Outbox().List() {
			go func() { errs <- a.Outbox().Cancel(s.ID) }()
		}
		for range most {
			must(t, <-errs)
		}
		b.start()
		must(t, os.WriteFile(filepath.Join(dir, "new"), []byte("new"), 0o600))
		eventually(t, "the new file is delivered and deleted", func() bool {
			_, err := os.Stat(filepath.Join(dir, "new"))
			return err != nil
		})
		if left := countFiles(t, dir); left != most || len(b.files()) != 1 || !b.hasContent([]byte("new")) {
			t.Errorf("%d files are left, and %d arrived", left, len(b.files()))
		}
		if s := a.Watcher().List()[0]; s.Skipped != most || slices.ContainsFunc(s.Files, func(f watch.FileStatus) bool { return f.State != watch.Skipped }) {
			t.Errorf("the watch says %+v", s)
		}
	})
}

func TestWaitBeforeDeletionAddsUpOverShortWakes(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		dir := t.TempDir()
		a, b := w.gateway("a", watching()), w.gateway("b")
		pair(a, b)
		must(t, os.WriteFile(filepath.Join(dir, "p.pgm"), picture(1, 16, 16), 0o600))
		must(t, a.Watcher().Add(watch.Folder{Path: dir, Targets: []string{"b"}, Delete: true}))
		for wake := 0; countFiles(t, dir) > 0; wake++ {
			if wake == 20 {
				t.Fatal("a file that is to wait 2 min is still there after 20 wakes of 8 s")
			}
			time.Sleep(8 * time.Second)
			_, err := a.Flush(t.Context())
			must(t, err)
			synctest.Wait()
			a.copyFolder()() // the power goes, so nothing that Close stores counts
			a.start()
		}
	})
}
