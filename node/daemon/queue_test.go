package daemon_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/outbox"
)

func (g *gateway) spooled() []string {
	paths, err := filepath.Glob(filepath.Join(g.opt.Dir, "spool", "*"))
	must(g.w.t, err)
	return paths
}

func TestDeadPeerHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		dead := w.gateway("dead")
		pair(a, dead)
		dead.stop()

		r := request(dead, "f", []byte{1})
		r.To = append(r.To, b.id)
		jobs, err := a.Outbox().Add(t.Context(), r)
		must(t, err)
		delivered(t, jobs[1])
		waitsFor(t, jobs[0], "cannot connect")
		if n := len(a.spooled()); n != 1 {
			t.Errorf("two peers have %d spooled copies", n)
		}
		delivered(t, a.send(b, "g", []byte{2})) // takes b's floor past f

		a.restart()
		dead.start()
		a.drain()
		synctest.Wait()
		b.holds(map[string][]byte{"a/f": {1}, "a/g": {2}})
		dead.holds(map[string][]byte{"a/f": {1}})
		if left := a.spooled(); len(left) != 0 {
			t.Errorf("the spool keeps %v", left)
		}
	})
}

func TestDamagedCopyFailsAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		bad := a.send(b, "bad", noise(1, 200_000))
		path := a.spooled()[0]
		stored, err := os.ReadFile(path)
		must(t, err)
		stored[len(stored)/2] ^= 1
		must(t, os.WriteFile(path, stored, 0o600))
		good := a.send(b, "good", []byte{1})
		b.start()
		delivered(t, good)
		if s := ends(t, bad, outbox.Failed); !strings.Contains(s.Err, "damaged") {
			t.Errorf("it failed with %q", s.Err)
		}
		b.holds(map[string][]byte{"a/good": {1}})
		a.trusts(b)
	})
}

// The files of a burst share a spool file, which stays for as long as one of them is stuck.
func TestFilesThatShareASpoolFileSettleEachByItself(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var hold atomic.Bool
		proceed := make(chan struct{})
		a := w.gateway("a", func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if op == durable.Sync && strings.Contains(path, "/spool/") && hold.Load() {
					<-proceed
				}
				return nil
			})
		})
		b := w.gateway("b", setting(func(c *config.Config) { c.InboxQuota = 1000 }))
		pair(a, b)
		hold.Store(true)
		sizes := []int{1, 2, 3, 2000, 2001}
		jobs := make([]*outbox.Job, len(sizes))
		var sending sync.WaitGroup
		for i, size := range sizes {
			sending.Go(func() { jobs[i] = a.send(b, fmt.Sprint(size), noise(1, size)) })
			synctest.Wait()
		}
		close(proceed)
		sending.Wait()
		for _, j := range jobs[:3] {
			delivered(t, j)
		}
		waitsFor(t, jobs[3], "full")
		must(t, a.Outbox().Cancel(jobs[4].Status().ID))
		if n := len(a.spooled()); n != 1 {
			t.Errorf("the spool has %d files, want the one that is shared", n)
		}

		a.restart()
		if left := a.Outbox().List(); len(left) != 1 || left[0].ID != jobs[3].Status().ID {
			t.Errorf("after a restart the queue is %v", left)
		}
		b.opt.Config.InboxQuota = 0
		b.restart()
		a.drain()
		synctest.Wait()
		b.holds(map[string][]byte{"a/1": noise(1, 1), "a/2": noise(1, 2), "a/3": noise(1, 3), "a/2000": noise(1, 2000)})
		if left := a.spooled(); len(left) != 0 {
			t.Errorf("the spool keeps %v", left)
		}
	})
}

func TestSkipsWhatThePeerHas(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for i, step := range []struct {
			name, content          string
			again, latest, skipped bool
		}{
			{name: "f", content: "one"},
			{name: "f", content: "one", skipped: true},
			{name: "g", content: "one"},
			{name: "f", content: "one", again: true},
			{name: "f", content: "two"},
			{name: "f", content: "one", skipped: true},
			{name: "f", content: "one", latest: true},
			{name: "f", content: "one", latest: true, skipped: true},
		} {
			r := request(b, step.name, []byte(step.content))
			r.Again, r.Latest = step.again, step.latest
			if s := delivered(t, a.add(r)); s.Skipped != step.skipped {
				t.Errorf("step %d: skipped is %v", i, s.Skipped)
			}
			a.restart()
		}
		if n := len(b.files()); n != 5 {
			t.Errorf("the inbox has %d files, want 5", n)
		}
		b.stop()
		if first := a.send(b, "h", nil); a.send(b, "h", nil) != first {
			t.Error("a file that was in the queue was queued again")
		}
	})
}

func TestCancel(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 1_000_000})
		job := a.send(b, "f", noise(1, 4_000_000))
		time.Sleep(time.Second)
		if err := a.RemovePeer(b.id, false); !errors.Is(err, daemon.ErrQueued) {
			t.Errorf("removing a peer with a queue: %v", err)
		}
		id := job.Status().ID
		must(t, a.Outbox().Cancel(id))
		ends(t, job, outbox.Failed)
		if err := a.Outbox().Cancel(id); !errors.Is(err, outbox.ErrNotFound) {
			t.Errorf("cancelling twice: %v", err)
		}
		time.Sleep(5 * time.Second)
		if p := b.Arriving(); len(p) != 0 {
			t.Errorf("the receiver still waits for %v", p)
		}
		a.restart()
		time.Sleep(time.Minute)
		b.holds(map[string][]byte{"a/first": {}})

		b.stop()
		a.send(b, "g", nil)
		must(t, a.RemovePeer(b.id, true))
		if left := a.spooled(); len(left) != 0 {
			t.Errorf("the spool keeps %v", left)
		}
	})
}

func TestRemovingAPeerFreesItsUnfinishedFiles(t *testing.T) {
	for _, underWay := range []bool{true, false} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.over(path{bytesPerSecond: 1_000_000})
			partials := func() int {
				synctest.Wait()
				files, err := os.ReadDir(filepath.Join(b.opt.Dir, "partial"))
				must(t, err)
				return len(files)
			}
			a.send(b, "f", noise(1, 4_000_000))
			time.Sleep(time.Second)
			if !underWay {
				a.stop()
				b.restart()
			}
			before := partials()
			must(t, b.RemovePeer(a.id, false))
			if after := partials(); before != 1 || after != 0 {
				t.Errorf("under way %v: %d partial files before and %d after", underWay, before, after)
			}
		})
	}
}

func TestSizeLimits(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.MaxFileSize = 1000 }))
		delivered(t, a.send(b, "fits", noise(1, 1000)))
		if s := ends(t, a.send(b, "large", noise(1, 1001)), outbox.Failed); !strings.Contains(s.Err, "at most 1000 bytes") {
			t.Errorf("it failed with %q", s.Err)
		}
		unread := request(a, "large", nil)
		unread.Size, unread.Body = 1001, iotest.ErrReader(errors.New("it was read"))
		for _, r := range []outbox.Request{request(a, "large", noise(1, 1001)), unread} {
			if _, err := b.Outbox().Add(t.Context(), r); !errors.Is(err, outbox.ErrTooLarge) {
				t.Errorf("queueing a file over the limit: %v", err)
			}
		}

		// The failed file is kept, through a restart, until the limit is raised.
		b.opt.Config.MaxFileSize++
		b.restart()
		a.restart()
		list := a.Outbox().List()
		if len(list) != 1 || list[0].State != outbox.Failed {
			t.Fatalf("the queue is %+v", list)
		}
		must(t, a.Outbox().Retry(list[0].ID))
		a.drain()
		b.holds(map[string][]byte{"a/fits": noise(1, 1000), "a/large": noise(1, 1001)})
	})
}

func TestSpoolQuotaIsForEachPeer(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.SpoolQuota = 1500 }))
		dead := w.gateway("dead")
		pair(b, dead)
		dead.stop()
		b.send(dead, "1", noise(1, 1000))
		if _, err := b.Outbox().Add(t.Context(), request(dead, "2", noise(2, 1000))); !errors.Is(err, durable.ErrFull) {
			t.Errorf("queueing past the quota: %v", err)
		}
		unread := request(dead, "2", nil)
		unread.Size, unread.Body = 1000, iotest.ErrReader(errors.New("it was read"))
		if _, err := b.Outbox().Add(t.Context(), unread); !errors.Is(err, durable.ErrFull) {
			t.Errorf("queueing a known size past the quota: %v", err)
		}
		r := request(dead, "3", noise(3, 1000))
		r.To = append(r.To, a.id)
		jobs, err := b.Outbox().Add(t.Context(), r)
		must(t, err)
		ends(t, jobs[0], outbox.Failed)
		delivered(t, jobs[1])
		dead.start()
		b.drain()
		delivered(t, b.send(dead, "2", noise(2, 1000)))
	})
}

func TestFullReceiverIsProbedCheaplyAndLosesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const files = 40
		var full atomic.Bool
		a, b := w.pair(func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, _ string) error {
				if full.Load() && (op == durable.Create || op == durable.Write) {
					return syscall.ENOSPC
				}
				return nil
			})
		})
		full.Store(true)
		want := map[string][]byte{}
		for i := range files {
			want[fmt.Sprint("a/", i)] = noise(byte(i), 20_000)
			a.send(b, fmt.Sprint(i), noise(byte(i), 20_000))
		}
		time.Sleep(10 * time.Minute)
		before := w.bytes.Load()
		// No job may ever look as if its turn were near, or `send` would wait for it.
		for range time.Hour / (5 * time.Second) {
			time.Sleep(5 * time.Second)
			synctest.Wait()
			for _, s := range a.Outbox().List() {
				if s.State != outbox.Waiting || !strings.Contains(s.Err, "full") {
					t.Fatalf("job %s is %v (%s)", s.Name, s.State, s.Err)
				}
			}
		}
		if n := w.bytes.Load() - before; n > 100_000 {
			t.Errorf("an hour of retries cost %d bytes", n)
		}
		full.Store(false)
		a.drain()
		b.holds(want)
		a.trusts(b)
	})
}

func TestInboxQuotaHoldsUpOnlyWhatDoesNotFit(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.InboxQuota = 1500 }))
		delivered(t, a.send(b, "1", noise(1, 1000)))
		job := a.send(b, "2", noise(2, 1000))
		waitsFor(t, job, "full")
		delivered(t, a.send(b, "small", nil))
		_, err := b.Inbox().Remove("a/1")
		must(t, err)
		delivered(t, job)
	})
}

func TestWildClockChangesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var calls atomic.Int64
		wild := func(g *gateway) {
			g.opt.Now = func() time.Time {
				return time.Date([]int{1970, 2100, 1999}[calls.Add(1)%3], 1, 1, 0, 0, 0, 0, time.UTC)
			}
		}
		a, b := w.gateway("a", wild), w.gateway("b", wild)
		pair(a, b)
		want := map[string][]byte{}
		for i := range 6 {
			if i == 3 {
				a.drain()
				b.stop()
			}
			want[fmt.Sprint("a/", i)] = []byte{byte(i)}
			a.send(b, fmt.Sprint(i), []byte{byte(i)})
		}
		a.restart()
		b.start()
		a.drain()
		b.holds(want)
		a.trusts(b)
		if history, _ := a.Outbox().History(100); len(history) != 6 {
			t.Errorf("the history has %d of 6 deliveries", len(history))
		}
	})
}

func TestHistoryIsPrunedAndEventsAreNotLost(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.HistoryLimit = 3 }))
		events := b.Outbox().Subscribe()
		defer events.Close()
		for i := range 5 {
			delivered(t, b.send(a, fmt.Sprint(i), nil))
		}
		history, err := b.Outbox().History(100)
		must(t, err)
		if len(history) != 3 || history[0].Name != "4" || history[2].Name != "2" {
			t.Errorf("the history is %+v", history)
		}
		changes, err := events.Next(t.Context())
		must(t, err)
		if len(changes) != 5 {
			t.Errorf("a late reader got %d statuses for 5 files", len(changes))
		}
		for _, s := range changes {
			if s.State != outbox.Delivered {
				t.Errorf("a late reader sees %s as %v", s.Name, s.State)
			}
		}
	})
}
