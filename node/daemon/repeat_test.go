package daemon_test

import (
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/db"
)

// A watch offers its files again after a crash, and two folders may share a name.
func TestAVersionThatIsOfferedAgainArrivesOnce(t *testing.T) {
	for _, wait := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			offer := func(content string, modified int64) *outbox.Job {
				r := request(b, "DCIM/latest.jpg", []byte(content))
				r.Latest, r.ModTime = true, time.Unix(modified, 0)
				return a.add(r)
			}
			// Left, right, left again, a new picture like left, and that one again.
			for i, content := range []string{"left", "right", "left", "left", "right", "left"} {
				if job := offer(content, []int64{1, 2, 1, 3, 2, 3}[i]); wait {
					delivered(t, job)
				}
			}
			if a.drain(); len(b.files()) != 3 {
				t.Errorf("%d files arrived, want 3", len(b.files()))
			}
		})
	}
}

func TestALostFileIsStillNamedAfterARepairDropsItsKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		putBack := b.copyFolder()
		b.start()
		delivered(t, a.send(b, "lost", []byte{1}))
		putBack()
		b.start()
		delivered(t, a.send(b, "later", []byte{2}))
		a.hasLost("lost")
		must(t, a.DB().Update(func(tx *db.Tx) error {
			lanes := db.Plain("queue lanes")
			for key := range tx.Scan(lanes, nil) {
				tx.Delete(lanes, key)
			}
			return nil
		}))
		a.restart()
		a.hasLost("lost")
	})
}

// A sender that tried without a pause would keep simulated time from passing.
func TestAFullDiskOnlyDelaysTheListOfLostFiles(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var full atomic.Bool
		var refused atomic.Int32
		a := w.gateway("a", func(g *gateway) {
			g.opt.FS = faults.New(func(_ durable.Op, path string) error {
				if full.Load() && filepath.Base(path) == "edged.db" && refused.Add(1) < 1000 {
					return syscall.ENOSPC
				}
				return nil
			})
		})
		b := w.gateway("b")
		pair(a, b)
		b.stop()
		putBack := b.copyFolder()
		b.start()
		delivered(t, a.send(b, "lost", []byte{1}))
		putBack()
		full.Store(true)
		b.start()
		b.send(a, "opens a link", nil)
		time.Sleep(10 * time.Second)
		if full.Store(false); refused.Load() > 100 {
			t.Errorf("%d commits were tried", refused.Load())
		}
		time.Sleep(a.opt.Config.RetryMax)
		a.hasLost("lost")
	})
}

// The commit is made in spite of its error, so the last of the others takes the shared spool file away.
func TestADeliveredFileIsNotNamedAsLostAfterAFailedSync(t *testing.T) {
	for n := range int32(8) {
		inBubble(t, func(t *testing.T, w *world) {
			var hold atomic.Bool
			var left atomic.Int32
			proceed := make(chan struct{})
			b, a := w.pair(func(g *gateway) {
				g.opt.FS = faults.New(func(op durable.Op, path string) error {
					if op == durable.Sync && filepath.Base(filepath.Dir(path)) == "spool" && hold.Load() {
						<-proceed
					} else if op == durable.Sync && filepath.Base(path) == "edged.db" && left.Add(-1) == 0 {
						return syscall.EIO
					}
					return nil
				})
			})
			b.stop()
			hold.Store(true)
			for _, name := range []string{"alone", "x", "y"} {
				go a.send(b, name, noise(1, 20_000))
				synctest.Wait()
			}
			close(proceed)
			synctest.Wait()
			w.setShape(path{bytesPerSecond: 1_000_000}.shape)
			left.Store(n + 1)
			b.start()
			time.Sleep(time.Minute)
			left.Store(0) // commits may have been shared, and the failure must not wait for the one at Close
			if queued := a.Outbox().List(); len(queued) > 0 || len(b.files()) != 3 {
				t.Errorf("after a failure at commit %d, %d files have arrived and the queue is %v", n, len(b.files()), queued)
			}
		})
	}
}
