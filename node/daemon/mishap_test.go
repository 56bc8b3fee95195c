package daemon_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// copyFolder copies a stopped gateway's data folder, and returns a function that
// stops the gateway and puts the copy in its place.
func (g *gateway) copyFolder() (putBack func()) {
	image := g.w.t.TempDir()
	must(g.w.t, os.CopyFS(image, os.DirFS(g.opt.Dir)))
	return func() {
		g.stop()
		g.opt.Dir = image
	}
}

// emptyInbox takes the files away, as a program that reads them does.
func (g *gateway) emptyInbox() {
	for path := range g.files() {
		must(g.w.t, os.Remove(filepath.Join(g.opt.Dir, "inbox", path)))
	}
}

func (g *gateway) hasLost(want ...string) {
	g.w.t.Helper()
	synctest.Wait()
	lost, err := g.Outbox().Lost()
	must(g.w.t, err)
	var names []string
	for _, s := range lost {
		names = append(names, s.Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		g.w.t.Errorf("%s lists %q as lost, want %q", g.name, names, want)
	}
	if problems := g.Health().List(); (len(problems) > 0) != (len(want) > 0) {
		g.w.t.Errorf("%s has the problems %v", g.name, problems)
	}
}

func TestHistoryCountsOnlyOnceThePeerHasShownWhatItHas(t *testing.T) {
	for _, move := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			delivered(t, a.send(b, "kept", []byte{1}))
			b.stop()
			putBack := b.copyFolder()
			b.start()
			delivered(t, a.send(b, "lost", []byte{2}))
			delivered(t, a.send(b, "not sent again", []byte{3}))
			putBack()
			synctest.Wait()

			var jobs []*outbox.Job
			for i, name := range []string{"kept", "lost"} {
				r := request(b, name, []byte{byte(i + 1)})
				r.DeleteSource = move
				jobs = append(jobs, a.add(r))
				waitsFor(t, jobs[i], "connect")
			}
			b.start()
			if kept, lost := delivered(t, jobs[0]), delivered(t, jobs[1]); !kept.Skipped || lost.Skipped {
				t.Errorf("move %v: skipped is %v for the kept file and %v for the lost one", move, kept.Skipped, lost.Skipped)
			}
			b.holds(map[string][]byte{"a/kept": {1}, "a/lost": {2}})

			a.hasLost("not sent again")
			a.restart()
			a.hasLost("not sent again")
			if s := delivered(t, a.send(b, "not sent again", []byte{3})); s.Skipped {
				t.Error("a lost file was skipped")
			}
			a.hasLost()
			a.trusts(b)
		})
	}
}

func TestReceiptsOverARelayShowThatThePeerWasPutBack(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
		pair(a, b)
		r.attach(a, b)
		send := func(names ...string) {
			b.restart()
			r.attach(b, a)
			for _, name := range names {
				delivered(t, a.send(b, name, []byte(name)))
			}
		}
		send("1")
		b.stop()
		putBack := b.copyFolder()
		send("2", "3")
		send("4")
		a.hasLost()
		putBack()
		send("5", "6")
		a.hasLost("2", "3", "4")
	})
}

func TestAnOldReceiptMakesARestoredSenderNameNoLaterFileAsLost(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
		pair(a, b)
		r.attach(a, b)
		r.attach(b, a)
		delivered(t, a.send(b, "first", []byte{1}))
		b.stop()
		putBack := b.copyFolder()
		early := a.send(b, "early", []byte{2})
		eventually(t, "it is relayed", func() bool { return early.Status().State == outbox.Relayed })
		a.backUp()()
		b.start()
		r.attach(b, a)
		eventually(t, "it has arrived", func() bool { return b.files()["a/early"] != nil })
		synctest.Wait()
		var late []*peerv1.Message
		for len(r.box(a.id)) > 0 {
			late = append(late, <-r.box(a.id))
		}
		putBack()
		b.start()
		r.attach(b, a)
		r.attach(a, b)
		delivered(t, a.send(b, "later", []byte{3}))
		for _, m := range late {
			r.box(a.id) <- m
		}
		a.drain()
		lost, err := a.Outbox().Lost()
		if err != nil || slices.ContainsFunc(lost, func(s outbox.Status) bool { return s.Name == "later" }) {
			t.Errorf("it names %v as lost: %v", lost, err)
		}
	})
}

func TestALateReceiptThatShowsALossSparesWhatLaterRunsTook(t *testing.T) {
	for runs := range 3 {
		inBubble(t, func(t *testing.T, w *world) {
			a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
			pair(a, b)
			r.attach(a, b)
			restart := func() {
				b.restart()
				r.attach(b, a)
			}
			restart()
			delivered(t, a.send(b, "first", nil))
			b.stop()
			putBack := b.copyFolder()
			restart()
			delivered(t, a.send(b, "lost", []byte{1}))
			putBack()
			early := a.send(b, "early", []byte{2})
			eventually(t, "it is relayed", func() bool { return early.Status().State == outbox.Relayed })
			a.stop()
			restart()
			eventually(t, "it has arrived", func() bool { return b.files()["a/early"] != nil })
			synctest.Wait()
			var late []*peerv1.Message
			for len(r.box(a.id)) > 0 {
				late = append(late, <-r.box(a.id))
			}
			a.start()
			r.attach(a, b)
			for run := range runs {
				restart()
				delivered(t, a.send(b, fmt.Sprint("later ", run), []byte{3}))
			}
			b.stop()
			putBack = b.copyFolder()
			restart()
			delivered(t, a.send(b, "last", []byte{4}))
			for _, m := range late {
				r.box(a.id) <- m
			}
			eventually(t, "the loss has shown", func() bool { return len(a.Health().List()) > 0 })
			a.hasLost("lost")

			putBack()
			restart()
			delivered(t, a.send(b, "next", []byte{5}))
			a.hasLost("last", "lost")
		})
	}
}

func TestFilesWhoseReceiptsNeverCameHideNoLoss(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		for carried := range 4 { // fewer than were lost, as many, and more
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.gateway("a", behindNAT), w.gateway("b")
				pair(a, b)
				delivered(t, a.send(b, "kept", []byte{1}))
				b.stop()
				putBack := b.copyFolder()
				b.start()
				delivered(t, a.send(b, "lost 1", []byte{2}))
				delivered(t, a.send(b, "lost 2", []byte{3}))
				w.setShape(func(c net.Conn) net.Conn { c.Close(); return c })
				putBack()
				b.start()
				for i := range carried {
					j := a.send(b, fmt.Sprint("carried ", i), []byte{byte(i)})
					must(t, b.importFrom(a, a.export(j)).Err)
					must(t, a.Outbox().Cancel(j.Status().ID))
				}
				if restarts {
					b.restart()
				}
				w.setShape(nil)
				delivered(t, a.send(b, "next", []byte{4}))
				a.hasLost("lost 1", "lost 2")
				b.restart()
				delivered(t, a.send(b, "last", []byte{5}))
				a.hasLost("lost 1", "lost 2")
			})
		}
	}
}

func TestMovedFileNeedsANewReceiptButNoSecondCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		content := noise(1, 100_000)
		first := delivered(t, a.send(b, "f", content))
		b.emptyInbox()
		r := request(b, "f", content)
		r.DeleteSource = true
		second := delivered(t, a.add(r))
		if _, err := a.Outbox().Receipt(second.ID); err != nil || second.ID == first.ID || second.Attempts != 1 || second.WireBytes > 2500 {
			t.Errorf("it ended as %+v: %v", second, err)
		}
		b.holds(nil)
	})
}

func TestSenderPutBackSendsNoSecondCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		for i := range 20 {
			r := request(b, fmt.Sprint(i), picture(uint64(i), 64, 64))
			r.Fidelity, r.Again = fidelities[i%4], i%3 == 0
			a.add(r)
		}
		a.stop()
		putBack := a.copyFolder()
		a.start()
		b.start()
		a.drain()
		delivered(t, a.send(b, "after the copy", []byte{1}))
		if n := len(b.files()); n != 21 {
			t.Fatalf("%d files arrived", n)
		}
		b.emptyInbox()

		putBack()
		a.start()
		a.drain()
		delivered(t, a.send(b, "after the copy", []byte{1}))
		delivered(t, a.send(b, "new", []byte{2}))
		b.holds(map[string][]byte{"a/new": {2}})
		if history, _ := a.Outbox().History(100); len(history) != 22 {
			t.Errorf("the sender has %d receipts", len(history))
		}
		a.trusts(b)
	})
}

func TestIdenticalSendsAtOnceDeliverOneCopy(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for _, size := range []int{100, 300_000} {
			before := w.bytes.Load()
			var sends sync.WaitGroup
			for range 4 {
				sends.Go(func() { delivered(t, a.send(b, fmt.Sprint(size), noise(1, size))) })
			}
			sends.Wait()
			if history, _ := a.Outbox().History(2); len(history) == 2 && history[0].Name == history[1].Name || w.bytes.Load()-before > int64(size)+5000 {
				t.Errorf("a file of %d bytes was sent more than once", size)
			}
		}
		b.holds(map[string][]byte{"a/100": noise(1, 100), "a/300000": noise(1, 300_000)})
	})
}

func TestLostQueuedFileShowsByNameUntilDismissed(t *testing.T) {
	t.Parallel()
	flip := func(at func(size int) int) func(string) error {
		return func(path string) error {
			stored, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			stored[at(len(stored))] ^= 1
			return os.WriteFile(path, stored, 0o600)
		}
	}
	for name, damage := range map[string]func(path string) error{
		"body":    flip(func(int) int { return 10 }),
		"trailer": flip(func(size int) int { return size - 40 }),
		"footer":  flip(func(size int) int { return size - 1 }),
		"cut":     func(path string) error { return os.Truncate(path, 100) },
		"deleted": os.Remove,
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " restart=", restart), func(t *testing.T) {
				inBubble(t, func(t *testing.T, w *world) {
					a, b := w.pair()
					b.stop()
					a.send(b, "dismissed", noise(1, 1000))
					a.send(b, "sent again", noise(2, 1000))
					for _, path := range a.spooled() {
						must(t, damage(path))
					}
					if restart {
						a.restart()
					}
					b.start()
					delivered(t, a.send(b, "good", nil))
					a.hasLost("dismissed", "sent again")
					a.restart()
					a.hasLost("dismissed", "sent again")

					delivered(t, a.send(b, "sent again", noise(2, 1000)))
					a.hasLost("dismissed")
					must(t, a.Outbox().Cancel(a.Outbox().List()[0].ID))
					a.hasLost()
					a.restart()
					a.hasLost()
					b.holds(map[string][]byte{"a/good": {}, "a/sent again": noise(2, 1000)})
					if left := slices.DeleteFunc(a.spooled(), func(p string) bool { return strings.HasSuffix(p, ".damaged") }); len(left) > 0 {
						t.Errorf("the spool keeps %v", left)
					}
				})
			})
		}
	}
}

func TestRestoreNamesWhatWasQueuedAndWatchesSendItAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.gateway("a", camera), w.gateway("b")
		pair(b, a)
		b.stop()
		dir := t.TempDir()
		shoot(t, dir, "watched", noise(1, 1000))
		must(t, a.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{b.id}}))
		a.send(b, "sent", noise(2, 1000))
		time.Sleep(10 * time.Minute)
		var backup bytes.Buffer
		must(t, a.DB().Backup(&backup))
		a.stop()

		a.opt.Dir = t.TempDir() // a new card
		_, err := db.Restore(a.opt.Dir, &backup, db.Options{})
		must(t, err)
		a.start()
		b.start()
		time.Sleep(10 * time.Minute)
		b.holds(map[string][]byte{"a/" + filepath.Base(dir) + "/watched": noise(1, 1000)})
		if lost, err := a.Outbox().Lost(); err != nil || len(lost) != 1 || lost[0].Name != "sent" {
			t.Errorf("it lists %v as lost: %v", lost, err)
		}
	})
}

// smallDisk gives a gateway so many bytes above min_free for its spool and its inbox.
func smallDisk(room int64) option {
	return func(g *gateway) {
		minFree := g.opt.Config.MinFree
		g.opt.FS = &durable.FS{MinFree: minFree, Free: func() int64 {
			free := minFree + room
			_ = filepath.WalkDir(g.opt.Dir, func(path string, entry fs.DirEntry, _ error) error { // files come and go meanwhile
				if info, err := os.Lstat(path); err == nil && !info.IsDir() && filepath.Dir(path) != g.opt.Dir {
					free -= info.Sys().(*syscall.Stat_t).Blocks * 512
				}
				return nil
			})
			return free
		}}
	}
}

func TestReceiverNeedsRoomForAFileAboutOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const size = 12 << 20
		a, b := w.pair(smallDisk(size + 3<<20))
		if s := delivered(t, a.send(b, "f", noise(1, size))); s.Attempts != 1 {
			t.Errorf("it took %d attempts", s.Attempts)
		}
		b.holds(map[string][]byte{"a/f": noise(1, size)})
	})
}

func TestOnePeerCannotTakeTheDiskFromTheOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		greedy, hub := w.pair(smallDisk(3 << 20))
		other := w.gateway("other")
		pair(other, hub)
		var last *outbox.Job
		for i := range 40 {
			last = greedy.send(hub, fmt.Sprint(i), noise(byte(i), 100_000))
			synctest.Wait()
		}
		waitsFor(t, last, "full")
		if n := len(hub.files()); n < 24 {
			t.Errorf("only %d files were taken", n)
		}
		delivered(t, other.send(hub, "f", noise(1, 100_000)))
	})
}

func TestOnlyFilesThatAreMovedGoBelowMinFree(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		b, a := w.pair(smallDisk(-10 << 20))
		b.stop()
		content := picture(1, 600, 600)
		add := func(name string, move bool) (*outbox.Job, error) {
			r := request(b, name, content)
			r.Size, r.DeleteSource = int64(len(content)), move
			jobs, err := a.Outbox().Add(t.Context(), r)
			if err != nil {
				return nil, err
			}
			return jobs[0], nil
		}
		if _, err := add("kept", false); !errors.Is(err, durable.ErrFull) {
			t.Errorf("a file that frees nothing: %v", err)
		}
		for i := range 4 {
			_, err := add(fmt.Sprint(i), true)
			must(t, err)
		}
		a.restart()
		if _, err := add("fifth", true); !errors.Is(err, durable.ErrFull) {
			t.Errorf("a fifth file for a peer that is away: %v", err)
		}
		b.start()
		a.drain()
		job, err := add("fifth", true)
		must(t, err)
		if s := delivered(t, job); s.Format == codec.RouteBytes {
			t.Error("without room for its frames, it was not coded in memory")
		}
	})
}

func TestImageGoesAsBytesIfTheDiskRefusesItsFrames(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var full atomic.Bool
		b, a := w.pair(func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if full.Load() && op == durable.Write && strings.Contains(path, "/spool/") {
					return syscall.ENOSPC
				}
				return nil
			})
		})
		b.stop()
		content := picture(1, 2100, 2100)
		job := a.send(b, "f", content)
		full.Store(true)
		b.start()
		if s := delivered(t, job); s.Format != codec.RouteBytes {
			t.Errorf("it went as %s", s.Format)
		}
		b.holds(map[string][]byte{"b/f": content})
	})
}

func TestModificationTimesArrive(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		b.stop()
		times := []time.Time{time.Unix(0, 0), time.Unix(-1, 0), time.Date(2040, 1, 2, 3, 4, 5, 6, time.UTC)}
		for i, modified := range times {
			r := request(b, fmt.Sprint(i), nil)
			r.ModTime = modified
			a.add(r)
		}
		a.restart()
		b.start()
		a.drain()
		for i, want := range times {
			info, err := os.Stat(filepath.Join(b.opt.Dir, "inbox", "a", fmt.Sprint(i)))
			must(t, err)
			if !info.ModTime().Equal(want) {
				t.Errorf("%v arrived as %v", want, info.ModTime())
			}
		}
	})
}

func TestStatusGivesTheStoredName(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for i, name := range []string{"d/f.jpg", "d/f.jpg", "../x", "caf\xe9.jpg"} {
			for range 2 { // the second time from the history
				if s := delivered(t, a.send(b, name, []byte{byte(i)})); !slices.Equal(b.files()["a/"+s.StoredAs], []byte{byte(i)}) {
					t.Errorf("%q is not stored as %q", name, s.StoredAs)
				}
			}
		}
	})
}

func TestWireBytesLeaveOutWhatACutDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var sent, cuts atomic.Int64
		a, b := w.over(path{bytesPerSecond: 100_000, fate: func(n int) error {
			if sent.Add(int64(n)) > 150_000*(cuts.Load()+1) && cuts.Load() < 4 {
				cuts.Add(1)
				return errCut
			}
			return nil
		}})
		before := w.bytes.Load()
		s := delivered(t, a.send(b, "f", noise(1, 700_000)))
		// What the link dropped after the socket took it is at most a write for each cut.
		if carried := w.bytes.Load() - before; cuts.Load() != 4 || s.WireBytes < 700_000 || s.WireBytes > carried*105/100 {
			t.Errorf("after %d cuts the status says %d bytes, and the link carried %d", cuts.Load(), s.WireBytes, carried)
		}
	})
}

func TestAResumedFileSavesNoBytesThatEarlierRunsSent(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const size = 1 << 20
		a, b := w.over(path{bytesPerSecond: 100_000})
		job := a.send(b, "f", noise(1, size))
		eventually(t, "most of it has left", func() bool { return job.Status().Progress > 0.7 })
		before := w.bytes.Load()
		a.restart()
		a.drain()
		if carried := w.bytes.Load() - before; carried > size*3/4 {
			t.Fatalf("it was not resumed, since %d more bytes went", carried)
		}
		for end, counted := range map[string]int64{"sender": a.Peers().Stats(b.id).WireBytes, "receiver": b.Peers().Stats(a.id).ReceivedWireBytes} {
			if counted < size || counted > size*105/100 {
				t.Errorf("the %s counts %d bytes for %d of noise", end, counted, size)
			}
		}
	})
}
