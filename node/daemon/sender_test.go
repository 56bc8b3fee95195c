package daemon_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/db"
)

// arrivals lists the names in the inbox, in the order in which they came.
func (g *gateway) arrivals() (names []string) {
	for a, err := range g.Inbox().Arrivals(0) {
		must(g.w.t, err)
		names = append(names, a.Name)
	}
	return names
}

func TestSlowDeadAndFullPeersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	large, small := picture(1, 520, 520), picture(2, 160, 160)
	budget := tightBudget(t, large)
	inBubble(t, func(t *testing.T, w *world) {
		hub := w.gateway("hub", setting(func(c *config.Config) { c.SendMemory, c.ReceiveMemory = budget, budget }))
		fast := w.gateway("fast")
		pair(hub, fast)
		delivered(t, hub.send(fast, "first", nil))
		w.setShape(path{bytesPerSecond: 2000}.shape)
		var stuck []*outbox.Job
		for i := range 10 {
			other := w.gateway(fmt.Sprint("other", i), behindNAT, setting(func(c *config.Config) {
				if i == 8 {
					c.InboxQuota = 1000
				}
			}))
			pair(hub, other)
			if i == 9 {
				other.stop()
			} else if i < 4 {
				stuck = append(stuck, other.send(hub, "large", large))
			}
			stuck = append(stuck, hub.send(other, "large", large))
		}
		time.Sleep(30 * time.Second)
		for _, way := range [][2]*gateway{{hub, fast}, {fast, hub}} {
			start := time.Now()
			if s := delivered(t, way[0].send(way[1], "small", small)); time.Since(start) > time.Second || s.Format == codec.RouteBytes {
				t.Errorf("the small file from %s went as %s after %v", way[0].name, s.Format, time.Since(start))
			}
		}
		moving := 0
		for _, j := range stuck {
			if s := j.Status(); s.State == outbox.Sending && s.Progress > 0 {
				moving++
			}
		}
		if moving < 12 {
			t.Errorf("%d large files were under way, want all 12 on the slow links", moving)
		}
	})
}

func TestLinkThatIsCutEveryFourSecondsIsWellUsed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const rate = 20_000
		var codings atomic.Int64
		a := w.gateway("a", behindNAT, func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if op == durable.Remove && strings.Contains(path, "/spool/") && strings.HasSuffix(path, durable.TempSuffix) {
					codings.Add(1) // each coding has a scratch file
				}
				return nil
			})
		})
		b := w.gateway("b")
		w.setShape(func(c net.Conn) net.Conn {
			c = path{bytesPerSecond: rate, delay: 25 * time.Millisecond}.shape(c)
			time.AfterFunc(4*time.Second, func() { c.Close() })
			return c
		})
		pair(b, a)
		content := picture(1, 1500, 1500)
		var coded int
		result, err := codec.Encode(t.Context(), container.InMemory(content), codec.EncodeOptions{}, func(f codec.Frame) error { coded += len(f.Data); return nil })
		must(t, err)
		result.Close()

		start := time.Now()
		s := delivered(t, a.send(b, "f", content))
		use := float64(coded) / rate / time.Since(start).Seconds()
		t.Logf("%d coded bytes used %.0f%% of the link, in %d attempts", coded, 100*use, s.Attempts)
		if use < 0.7 || codings.Load() != 1 || s.Format == codec.RouteBytes {
			t.Errorf("it went as %s, and was coded %d times; want once, and 70%%", s.Format, codings.Load())
		}
		b.holds(map[string][]byte{"a/f": content})
	})
}

func TestQueueKeepsItsOrderThroughARestartWhateverTheClockSays(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var calls atomic.Int64
		a, b := w.gateway("a", behindNAT, func(g *gateway) {
			g.opt.Now = func() time.Time { return time.Unix(1e9-calls.Add(1), 0) }
		}), w.gateway("b")
		w.setShape(path{bytesPerSecond: 1_000_000}.shape)
		pair(b, a)
		b.stop()
		// After a restart, an attempt first asks what the peer holds. In its two round
		// trips, two windows of later files can overtake it.
		const files, apart = 6 * delivery.MaxInFlight, 2 * delivery.MaxInFlight
		for i := range files {
			if i == files/2 {
				a.restart()
			}
			a.send(b, fmt.Sprint(i), []byte{byte(i)})
		}
		a.restart()
		b.start()
		a.drain()
		got := b.arrivals()
		for i := range files - apart {
			if first, later := slices.Index(got, fmt.Sprint(i)), slices.Index(got, fmt.Sprint(i+apart)); first < 0 || later < first {
				t.Fatalf("file %d came at place %d, and file %d at %d", i, first, i+apart, later)
			}
		}
	})
}

func (g *gateway) records(b db.Bucket) (n int) {
	must(g.w.t, g.DB().View(func(tx *db.Tx) error {
		for range tx.Scan(b, nil) {
			n++
		}
		return nil
	}))
	return n
}

func TestStuckFileDoesNotMakeThePeerKeepLaterReceipts(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			var seen replayer
			a, b := w.pair(seen.option(), setting(func(c *config.Config) { c.InboxQuota, c.HistoryLimit = 1000, 1 }))
			waitsFor(t, a.send(b, "stuck", noise(1, 2000)), "full")
			want := map[string][]byte{}
			for i := range 30 {
				if restarts {
					a.restart()
				}
				want[fmt.Sprint("a/", i)] = []byte{byte(i)}
				delivered(t, a.send(b, fmt.Sprint(i), []byte{byte(i)}))
				synctest.Wait()
			}
			if receipts, ranges := b.records(db.Vital("inbox.receipts")), b.records(db.Vital("inbox.settled")); receipts > 2 || ranges > 1 {
				t.Errorf("restarts %v: the peer keeps %d receipts and %d ranges", restarts, receipts, ranges)
			}
			b.holds(want)

			// Without their receipts, the attempts still cannot be played again.
			b.emptyInbox()
			seen.again.Store(true)
			delivered(t, a.send(b, "last", nil))
			synctest.Wait()
			b.holds(map[string][]byte{"a/last": {}})
		})
	}
}

func TestBacklogStaysOnDisk(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const files = 2048
		a, b := w.pair()
		b.stop()
		before := heapInUse()
		addMany(files, func(i int) { a.send(b, fmt.Sprint(i), nil) })
		a.restart()
		if each := (heapInUse() - before) / files; each > 200 {
			t.Errorf("each queued file takes %d bytes of memory", each)
		}

		// Those on disk are reported to wait, like the others.
		a.stop()
		a.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			time.Sleep(time.Second) // until the test has subscribed
			return w.dial(ctx, address)
		}
		a.start()
		events := a.Outbox().Subscribe()
		defer events.Close()
		for waiting := map[string]bool{}; len(waiting) < files; {
			changes, err := events.Next(t.Context())
			must(t, err)
			for _, s := range changes {
				if s.State == outbox.Waiting {
					waiting[s.ID] = true
				}
			}
		}
		if totals := a.Outbox().Totals()[b.id]; totals.Files != files {
			t.Errorf("the totals are %+v", totals)
		}
	})
}

func TestFilesThatKeepFailingHoldUpNoLaterOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxQuota = 1000 }))
		b.stop()
		for i := range 150 {
			a.send(b, fmt.Sprint(i), noise(1, 1001))
		}
		a.send(b, "fits", nil)
		a.opt.Config.RetryMax = time.Second
		a.restart()
		b.start()
		eventually(t, "the file that fits has arrived", func() bool { return len(b.files()) == 1 })
		b.opt.Config.InboxQuota = 0
		b.restart()
		a.drain()
		if n := len(b.files()); n != 151 {
			t.Errorf("%d files arrived", n)
		}
	})
}

func TestImageThatKilledTheDaemonTwiceGoesAsBytes(t *testing.T) {
	t.Parallel()
	content := append([]byte("P5\n5200 5000\n255\n"), make([]byte, 5200*5000)...)
	for _, end := range []string{"a", "b"} {
		inBubble(t, func(t *testing.T, w *world) {
			// When work on the image starts, its marker is saved as a kill would leave it.
			var images []string
			var g *gateway
			started := make(chan struct{}, 3)
			mortal := func(this *gateway) {
				if this.name != end {
					return
				}
				g = this
				g.opt.FS = &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
					err := apply()
					if c.Op == durable.Write && filepath.Base(filepath.Dir(c.Path)) == "coding" {
						images = append(images, t.TempDir())
						must(t, os.CopyFS(images[len(images)-1], os.DirFS(filepath.Dir(c.Path))))
						started <- struct{}{}
						<-time.After(time.Second)
					}
					return err
				}}
			}
			a, b := w.gateway("a", mortal), w.gateway("b", mortal)
			pair(a, b)
			a.send(b, "f", content)
			for range 2 {
				<-started
				g.stop()
				must(t, os.CopyFS(filepath.Join(g.opt.Dir, "coding"), os.DirFS(images[len(images)-1])))
				g.start()
			}
			a.drain()
			if history, _ := a.Outbox().History(1); len(images) != 2 || history[0].Format != codec.RouteBytes {
				t.Errorf("%s began the image %d times, and it went as %s", end, len(images), history[0].Format)
			}
			b.holds(map[string][]byte{"a/f": content})
		})
	}
}
