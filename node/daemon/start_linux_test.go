package daemon_test

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
	"github.com/edged/edged/storage/db"
)

// traffic is what this process reads and writes through system calls. Tests that count it must not run in parallel.
type traffic struct{ read, written, reads int64 }

func trafficOf(t *testing.T, work func()) traffic {
	now := func() (c traffic) {
		text, err := os.ReadFile("/proc/self/io")
		if err != nil {
			t.Skip("this kernel does not count: ", err)
		}
		_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d\nsyscr: %d", &c.read, &c.written, &c.reads)
		must(t, err)
		return c
	}
	before := now()
	work()
	after := now()
	return traffic{after.read - before.read, after.written - before.written, after.reads - before.reads}
}

func TestAWakeCostsLittleHoweverLongItsHistory(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var syncs atomic.Int32
		gw, hub := w.gateway("gw", camera, setting(func(c *config.Config) { c.Allowance = 500e6 }), func(g *gateway) {
			g.opt.FS = &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
				syncs.Add(map[durable.Op]int32{durable.Sync: 1, durable.SyncDir: 1, durable.Commit: 2}[c.Op])
				return apply()
			}}
		}), w.gateway("hub")
		pair(hub, gw)
		dir, shots := t.TempDir(), byte(0)
		must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true}))
		wake := func() traffic {
			shots++
			shoot(t, dir, fmt.Sprint(shots, ".jpg"), snapshot(t, shots, 160, 120))
			syncs.Store(0)
			return trafficOf(t, func() {
				gw.start()
				flushed, err := gw.Once(t.Context())
				if err != nil || len(flushed.Waiting) > 0 || len(hub.files()) != int(shots) {
					t.Fatalf("picture %d has not arrived: %+v (%v)", shots, flushed, err)
				}
			})
		}
		gw.stop()
		wake()
		var young traffic
		var counts []int32
		for range 4 {
			young = wake()
			counts = append(counts, syncs.Load())
		}
		// Which commits are shared depends on the order in which goroutines run.
		if slices.Min(counts) > 20 {
			t.Errorf("wakes make %d syncs", counts)
		}

		gw.start()
		const history = 16 << 20
		must(t, gw.DB().Update(func(tx *db.Tx) error {
			for i := range history >> 10 {
				tx.Put(db.Vital("long history"), fmt.Append(nil, i), make([]byte, 1<<10))
			}
			return nil
		}))
		gw.stop()
		wake() // which finds that the copy has outgrown its snapshot
		if old := wake(); old.read > young.read+history/8 || old.written > 2*young.written {
			t.Errorf("a wake takes %+v at first, and %+v after %d bytes of history", young, old, history)
		}
	})
}

func TestALongQueueStartsFromItsSummaryAndStillMissesNoLostFile(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		const files = 300
		var jobs []*outbox.Job
		for i := range files {
			jobs = append(jobs, a.send(b, fmt.Sprint(i), noise(byte(i), i)))
		}
		a.restart()
		a.send(b, "later", noise(1, 1000))
		must(t, a.Outbox().Cancel(jobs[7].Status().ID))
		totals := func() [2]int64 { t := a.Outbox().Totals()[b.id]; return [2]int64{t.Files, t.Bytes} }
		want := totals()
		a.stop()
		if c := trafficOf(t, a.start); c.reads > files || totals() != want {
			t.Errorf("a start makes %d reads, and finds %v queued, want %v", c.reads, totals(), want)
		}

		a.stop()
		must(t, os.Remove(a.spooled()[100]))
		a.start()
		if lost, err := a.Outbox().Lost(); len(lost) != 1 {
			t.Errorf("%d files are listed as lost (%v)", len(lost), err)
		}
		b.start()
	})
}

func TestARunThatCommittedNothingSharesNoTransferIDWithTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		a.stop()
		a.opt.FS = &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
			if c.Op == durable.Commit || c.Op == durable.Remove {
				return syscall.EIO
			}
			return apply()
		}}
		a.start()
		if _, err := a.Outbox().Add(t.Context(), request(b, "first", []byte("1"))); err == nil {
			t.Fatal("the commit was made")
		}
		run := a.DB().Run()
		_ = a.Close() // it cannot store its number
		a.opt.FS = nil
		a.start()
		second := a.send(b, "second", []byte("2"))
		b.start()
		if s := delivered(t, second); a.DB().Run() != run || s.Attempts != 1 {
			t.Errorf("run %d after %d took %d attempts", a.DB().Run(), run, s.Attempts)
		}
		a.drain()
		b.holds(map[string][]byte{"a/first": []byte("1"), "a/second": []byte("2")})
		a.trusts(b)
	})
}
