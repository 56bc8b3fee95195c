package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/preview"
)

// connect pairs two gateways, directly or over a relay alone. It returns how to start either one again.
func (w *world) connect(relayed bool, options ...option) (a, b *gateway, start func(*gateway)) {
	if !relayed {
		a, b = w.gateway("a", options...), w.gateway("b")
		pair(a, b)
		return a, b, (*gateway).start
	}
	a, b = w.gateway("a", append(options, behindNAT)...), w.gateway("b", behindNAT)
	pair(a, b)
	r := new(relay)
	r.attach(a, b)
	r.attach(b, a)
	return a, b, func(g *gateway) {
		g.start()
		r.attach(g, map[*gateway]*gateway{a: b, b: a}[g])
	}
}

func overEachRoute(t *testing.T, test func(t *testing.T, w *world, relayed bool)) {
	for name, relayed := range map[string]bool{"direct": false, "relayed": true} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) { test(t, w, relayed) })
		})
	}
}

func (g *gateway) offer(to *gateway, name string) *outbox.Job {
	job := g.sendPreview(to, name, []byte(name))
	eventually(g.w.t, name+" is offered", func() bool { return job.Status().State == outbox.Offered })
	return job
}

// addMany calls add for each number below n, many at a time so that they share their syncs.
func addMany(n int, add func(i int)) {
	var group errgroup.Group
	group.SetLimit(128)
	for i := range n {
		group.Go(func() error { add(i); return nil })
	}
	_ = group.Wait() // add returns no error
}

func TestPreviewsGoAgainToAPeerThatWasPutBack(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		kept := a.offer(b, "kept")
		b.stop()
		putBack := b.copyFolder()
		start(b)
		a.offer(b, "lost 1")
		a.offer(b, "lost 2")
		putBack()
		start(b)
		a.offer(b, "new") // over a relay, only a receipt can show it
		eventually(t, "each preview is there", func() bool { return len(b.offers()) == 4 })
		if attempts := kept.Status().Attempts; attempts != 1 {
			t.Errorf("the preview that the peer kept was sent %d times", attempts)
		}
		must(t, b.Offers().Request(b.offers()...))
		a.drain()
		b.holds(map[string][]byte{"a/kept": []byte("kept"), "a/lost 1": []byte("lost 1"), "a/lost 2": []byte("lost 2"), "a/new": []byte("new")})
		a.hasLost()
	})
}

func TestOffersOutlastTheLossOfTheDatabase(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(false)
		a.offer(b, "f")
		b.stop()
		must(t, os.Remove(filepath.Join(b.opt.Dir, "edged.db")))
		start(b)
		must(t, b.Offers().Request(b.offers()...))
		a.drain()
		b.holds(map[string][]byte{"a/f": []byte("f")})
	})
}

func TestAFetchOutlastsTheLossOfTheDatabase(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(false)
		a.offer(b, "f")
		a.stop()
		must(t, b.Offers().Request(b.offers()...))
		b.stop()
		must(t, os.Remove(filepath.Join(b.opt.Dir, "edged.db")))
		start(b)
		start(a)
		eventually(t, "the original has come", func() bool { return len(b.files()) == 1 })
	})
}

func TestAPreviewGoesWhenItsOriginalTurnsOutToBeThere(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.connect(false, setting(func(c *config.Config) { c.HistoryLimit = 1 }))
		delivered(t, a.send(b, "f", []byte("f")))
		delivered(t, a.send(b, "g", nil)) // after which the sender has forgotten the first
		job := a.offer(b, "f")
		must(t, b.Offers().Request(b.offers()...))
		if s := delivered(t, job); !s.Skipped || len(b.offers()) > 0 {
			t.Errorf("skipped is %v, and the offers are %+v", s.Skipped, b.offers())
		}
	})
}

func (g *gateway) offersIn(state preview.State) (names []string) {
	for _, o := range g.offers() {
		if o.State == state {
			names = append(names, o.Name)
		}
	}
	return names
}

func TestAPeerHearsOfEachOriginalThatIsDropped(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed, setting(func(c *config.Config) { c.OfferRetention = 4 }))
		var jobs []*outbox.Job
		for _, name := range []string{"1", "2", "3", "4", "5"} {
			jobs = append(jobs, a.offer(b, name))
		}
		eventually(t, "the expired one is gone", func() bool { return slices.Equal(b.offersIn(preview.Gone), []string{"1"}) })

		// One message is still unconfirmed when the next drop comes, and then the sender restarts.
		b.stop()
		must(t, a.Outbox().Cancel(jobs[1].Status().ID))
		must(t, a.Outbox().Cancel(jobs[2].Status().ID))
		a.stop()
		start(a)
		start(b)
		eventually(t, "the cancelled ones are gone", func() bool { return slices.Equal(b.offersIn(preview.Gone), []string{"1", "2", "3"}) })
		if left := b.offersIn(preview.Offered); !slices.Equal(left, []string{"4", "5"}) {
			t.Errorf("%q are on offer", left)
		}
	})
}

func TestPreviewsWithoutOriginalsAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const kept, more = 1000, 5
		a, b, _ := w.connect(false)
		oldest := a.offer(b, "oldest")
		old := b.offers()[0]
		for i := range kept + more - 1 {
			old.ID, old.Name, old.State = fmt.Sprintf("z%04d", i), fmt.Sprint("z", i), preview.Gone
			must(t, b.Offers().Put(old, container.InMemory(nil)))
		}
		must(t, a.Outbox().Cancel(oldest.Status().ID))
		eventually(t, "the oldest have been deleted", func() bool { return len(b.offers()) == kept })
		if gone := b.offersIn(preview.Gone); slices.Contains(gone, "oldest") || !slices.Contains(gone, fmt.Sprint("z", kept+more-2)) {
			t.Error("those that are left are not the newest")
		}
	})
}

func TestOverARelayThePeerIsAskedWhetherItStillHasAFile(t *testing.T) {
	for _, deleteSource := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b, start := w.connect(true)
			want := map[string][]byte{"a/kept": noise(1, 50_000), "a/lost": noise(2, 50_000)}
			send := func(name string) outbox.Status {
				r := request(b, name, want["a/"+name])
				r.DeleteSource = deleteSource
				return delivered(t, a.add(r))
			}
			send("kept")
			b.stop()
			putBack := b.copyFolder()
			start(b)
			send("lost")
			putBack()
			start(b)
			if s := send("kept"); !s.Skipped || s.WireBytes > 3000 {
				t.Errorf("delete %v: asking for the kept file cost %d bytes, and skipped is %v", deleteSource, s.WireBytes, s.Skipped)
			}
			if send("lost").Skipped {
				t.Errorf("delete %v: the lost file is called delivered already", deleteSource)
			}
			history, _ := a.Outbox().History(100)
			if n := len(slices.DeleteFunc(history, func(s outbox.Status) bool { return s.Name != "kept" || s.Skipped })); n != 1 {
				t.Errorf("delete %v: the history says that the kept file was sent %d times", deleteSource, n)
			}
			b.holds(want)
			a.hasLost()
			a.trusts(b)
		})
	}
}

// dyingAfter has every change to the disk fail once left has been counted down.
func dyingAfter(left *atomic.Int64) option {
	return func(g *gateway) {
		g.opt.FS = faults.New(func(durable.Op, string) error {
			if left.Add(-1) < 0 {
				return syscall.EIO
			}
			return nil
		})
	}
}

func TestAKillDuringACancelLeavesTheFileQueuedOrGone(t *testing.T) {
	t.Parallel()
	for _, previewed := range []bool{false, true} {
		for changes, killed := int64(0), true; killed; changes++ {
			inBubble(t, func(t *testing.T, w *world) {
				var left atomic.Int64
				left.Store(1 << 30)
				a, b, start := w.connect(false, dyingAfter(&left))
				var job *outbox.Job
				if previewed {
					job = a.offer(b, "f")
				}
				if b.stop(); !previewed {
					job = a.send(b, "f", []byte{1})
				}
				synctest.Wait()
				left.Store(changes)
				err := a.Outbox().Cancel(job.Status().ID)
				killed = left.Load() < 0
				_ = a.Close() // it fails, as all does after the kill
				a.opt.FS = nil
				start(a)
				a.hasLost()
				queued := len(a.Outbox().List())
				if err == nil && queued > 0 {
					t.Errorf("killed after %d changes: the cancelled file is back", changes)
				}
				if !previewed {
					return
				}
				start(b)
				a.flush(time.Minute)
				if offered := len(b.offersIn(preview.Offered)); offered != queued {
					t.Errorf("killed after %d changes: the peer lists %d originals, and there are %d", changes, offered, queued)
				}
			})
		}
	}
}

func TestFilesReachTheirHeirThoughAWriteFailsWhileTheyAreReassigned(t *testing.T) {
	t.Parallel()
	const files = 40 // more than the sender keeps in memory
	// The first file is tried again before a failed change is taken back, and the last one after.
	for failing, pause := range map[int]time.Duration{0: 0, files - 1: time.Minute} {
		faults.Each(t, func(t *testing.T, p *faults.Plan) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b, c := w.gateway("a", func(g *gateway) { g.opt.FS = p.FS }), w.gateway("b"), w.gateway("c")
				pair(a, b)
				pair(a, c)
				b.stop()
				for i := range files {
					a.send(b, fmt.Sprint(i), []byte{byte(i)})
				}
				a.restart()
				time.Sleep(time.Minute)
				reassign := func(s outbox.Status) error { return a.Outbox().Reassign(s.ID, []identity.ID{c.id}, true) }
				p.Arm()
				_ = reassign(a.Outbox().List()[failing]) // it may fail
				p.Disarm()
				time.Sleep(pause)
				runtime.GC() // so that the entry is read from the disk again
				for _, s := range a.Outbox().List() {
					if s.Peer == b.id {
						must(t, reassign(s))
					}
				}
				a.drain()
				if got := len(c.arrivals()); got != files {
					t.Errorf("the heir has %d files of %d", got, files)
				}
			})
		})
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	synctest.Wait()
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAStalledSubscriberTakesBoundedMemoryAndCatchesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const first, more = 2500, 2500
		a, b := w.pair()
		away := w.gateway("away")
		away.stop()
		a.know(away)
		events := a.Outbox().Subscribe()
		defer events.Close()
		arrived := delivered(t, a.send(b, "arrives", nil))
		addMany(first, func(i int) { a.send(away, fmt.Sprint(i), nil) })
		before := heapInUse()
		addMany(more, func(i int) { a.send(away, fmt.Sprint(first+i), nil) })
		// A status that was kept would take over 300 bytes. Tables that grow once account for about 100.
		if each := (heapInUse() - before) / more; each > 200 {
			t.Errorf("each transfer that is not read takes %d bytes", each)
		}
		states := map[string]outbox.State{}
		for len(states) <= first+more {
			changes, err := events.Next(t.Context())
			must(t, err)
			for _, s := range changes {
				states[s.ID] = s.State
			}
		}
		if states[arrived.ID] != outbox.Delivered {
			t.Errorf("the delivered file is seen as %v", states[arrived.ID])
		}
	})
}

func TestPingReadsNoneOfTheBacklog(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const files = 300
		a, b, _ := w.connect(false, camera)
		b.stop()
		must(t, a.Watcher().Add(watch.Folder{Path: t.TempDir(), To: []identity.ID{b.id}}))
		addMany(files, func(i int) { a.send(b, fmt.Sprint(i), nil) })
		synctest.Wait()
		if n := testing.AllocsPerRun(3, a.Ping); n > files {
			t.Errorf("a ping allocates %.0f times beside %d files", n, files)
		}
	})
}

func TestFilesThatAreAddedTogetherKeepTheirOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const files = 24
		// The later a file is, the sooner its sync ends.
		var syncs atomic.Int64
		a, b := w.gateway("a", camera, func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if op == durable.Sync && strings.Contains(path, "/spool/") {
					time.Sleep(time.Duration(files-syncs.Add(1)) * time.Millisecond)
				}
				return nil
			})
		}), w.gateway("b")
		w.setShape(path{bytesPerSecond: 1_000_000}.shape)
		pair(a, b)
		delivered(t, a.send(b, "first", nil))
		dir := filepath.Join(t.TempDir(), "cam")
		must(t, os.Mkdir(dir, 0o700))
		var mu sync.Mutex
		var started []string
		events := a.Outbox().Subscribe()
		defer events.Close()
		go func() {
			for {
				changes, err := events.Next(t.Context())
				if err != nil {
					return
				}
				mu.Lock()
				for _, s := range changes {
					if s.Attempts > 0 && s.Name != "first" && !slices.Contains(started, s.Name) {
						started = append(started, s.Name)
					}
				}
				mu.Unlock()
			}
		}()
		for i := range files {
			name := filepath.Join(dir, fmt.Sprintf("%02d", i))
			must(t, os.WriteFile(name, noise(byte(i), 300_000), 0o600))
			must(t, os.Chtimes(name, time.Time{}, time.Unix(int64(i), 0)))
		}
		must(t, a.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{b.id}}))
		eventually(t, "all have arrived", func() bool { return len(b.arrivals()) == files+1 })
		mu.Lock()
		defer mu.Unlock()
		// Two start together, and either may be seen first.
		for place, name := range started {
			if i := slices.Index(slices.Sorted(slices.Values(started)), name); max(i-place, place-i) > 1 {
				t.Fatalf("the files were sent in the order %q", started)
			}
		}
	})
}

func TestARefusalOverARelayIsNotPaidForAtOnceAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(true)
		b.stop()
		b.opt.Config.InboxQuota = 1000
		start(b)
		job := a.send(b, "f", noise(1, 2000))
		time.Sleep(5 * time.Minute)
		if s := job.Status(); s.Attempts < 2 || s.Attempts > 15 {
			t.Errorf("five minutes brought %d attempts", s.Attempts)
		}
	})
}

func TestAFlushMakesDeletionsLast(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		dir := filepath.Join(t.TempDir(), "cam")
		must(t, os.Mkdir(dir, 0o700))
		var unsynced atomic.Bool
		a, b, _ := w.connect(false, camera, func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if op == durable.Remove && filepath.Dir(path) == dir || op == durable.SyncDir && path == dir {
					unsynced.Store(op == durable.Remove)
				}
				return nil
			})
		})
		must(t, a.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{b.id}, Delete: true}))
		shoot(t, dir, "1.jpg", snapshot(t, 1, 64, 48))
		a.flush(time.Minute)
		if left, _ := os.ReadDir(dir); len(left) > 0 || unsynced.Load() {
			t.Errorf("%d files are left, and a deletion is not synced: %v", len(left), unsynced.Load())
		}
	})
}

func TestOriginalsThatRetentionSparesCrowdOutNoOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.connect(false, setting(func(c *config.Config) { c.OfferRetention = 100 }))
		r := request(b, "spared", noise(1, 1000))
		r.Preview, r.DeleteSource = true, true
		spared := a.add(r)
		eventually(t, "it is offered", func() bool { return spared.Status().State == outbox.Offered })
		job := a.sendPreview(b, "only copy", []byte{1})
		a.flush(time.Minute)
		if s := job.Status(); s.State != outbox.Offered {
			t.Errorf("a file of one byte is %v: %s", s.State, s.Err)
		}
	})
}

func TestAKillAfterAFetchHasComeLeavesItAnswered(t *testing.T) {
	for changes, killed := int64(0), true; killed; changes++ {
		inBubble(t, func(t *testing.T, w *world) {
			var left atomic.Int64
			left.Store(1 << 30)
			a, b, start := w.connect(false, dyingAfter(&left))
			a.offer(b, "f")
			unknown := b.offers()[0]
			unknown.ID = "unknown"
			must(t, b.Offers().Put(unknown, container.InMemory(nil)))
			synctest.Wait()
			left.Store(changes)
			must(t, b.Offers().Request(unknown))
			synctest.Wait()
			killed = left.Load() < 0
			_ = a.Close() // it fails, as all does after the kill
			a.opt.FS = nil
			start(a)
			eventually(t, "the peer has its answer", func() bool { return len(b.offersIn(preview.Gone)) == 1 })
		})
	}
}

func TestAFileThatIsOfferedAgainIsListedOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.connect(false)
		must(t, a.Outbox().Cancel(a.offer(b, "f").Status().ID))
		a.flush(time.Minute)
		a.offer(b, "f")
		if offers := b.offers(); len(offers) != 1 || offers[0].State != preview.Offered {
			t.Errorf("the offers are %+v", offers)
		}
	})
}

func TestAPeerThatLostAFetchedOriginalHearsThatItsOfferIsGone(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(false)
		a.offer(b, "f")
		b.stop()
		putBack := b.copyFolder()
		start(b)
		must(t, b.Offers().Request(b.offers()...))
		a.drain()
		putBack()
		start(b)
		eventually(t, "the preview is gone", func() bool { return len(b.offersIn(preview.Gone)) == 1 })
		a.hasLost("f")
	})
}

func TestAManifestOutwaitsAMemberThatARelayHasLost(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var lose atomic.Bool
		a, b, _ := w.connect(true, meddling(nil, func(m *peerv1.Message) *peerv1.Message {
			if m.GetParcel() != nil && lose.Swap(false) {
				return nil
			}
			return m
		}))
		delivered(t, a.send(b, "first", nil))
		delivered(t, a.send(b, "second", nil)) // by when the peer has the shared context
		files := folder("ct", 1)
		lose.Store(true)
		a.addMembers(b, files)
		job := a.addManifest(b, "ct", files)
		if time.Sleep(20 * time.Minute); job.Status().State == outbox.Failed {
			t.Fatalf("it has failed: %s", job.Status().Err)
		}
		must(t, a.Outbox().PeerReturned(b.id)) // since this relay cannot say what it has lost
		if s := delivered(t, job); s.Attempts > 4 {
			t.Errorf("it took %d attempts", s.Attempts)
		}
	})
}

func TestAPreviewIsGoneThoughWordOfThatOvertookIt(t *testing.T) {
	for _, mishap := range []string{"none", "the sender restarts", "the answer is lost"} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
			pair(a, b)
			r.attach(a, b)
			r.attach(b, a)
			delivered(t, a.send(b, "first", nil))
			b.stop()
			job := a.sendPreview(b, "f", []byte("f"))
			time.Sleep(time.Second)
			var late []*peerv1.Message
			for len(r.box(b.id)) > 0 {
				late = append(late, <-r.box(b.id))
			}
			must(t, a.Outbox().Cancel(job.Status().ID))
			b.start()
			r.attach(b, a)
			switch time.Sleep(time.Minute); mishap {
			case "the sender restarts":
				a.restart()
				r.attach(a, b)
				time.Sleep(time.Minute)
			case "the answer is lost":
				a.stop()
			}
			for _, m := range late {
				r.box(b.id) <- m
			}
			if mishap == "the answer is lost" {
				time.Sleep(time.Minute)
				for len(r.box(a.id)) > 0 {
					<-r.box(a.id)
				}
				a.start()
				r.attach(a, b)
			}
			eventually(t, "the preview is gone", func() bool { return len(b.offersIn(preview.Gone)) == 1 })
		})
	}
}

func TestAnOfferThatHasComeBackOutlivesLateWordThatItWasGone(t *testing.T) {
	for _, when := range []string{"behind the preview", "after the preview's answer", "and the sender restarts"} {
		inBubble(t, func(t *testing.T, w *world) {
			a, b, c, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), w.gateway("c", behindNAT), new(relay)
			pair(a, b)
			pair(a, c)
			r.attach(a, b)
			r.attach(b, a)
			id := a.sendPreview(b, "f", []byte("f")).Status().ID
			eventually(t, "the preview has come", func() bool { return len(b.offersIn(preview.Offered)) == 1 })
			synctest.Wait()
			b.stop()
			moveTo := func(heir *gateway) (mail []*peerv1.Message) {
				must(t, a.Outbox().Reassign(id, []identity.ID{heir.id}, false))
				for synctest.Wait(); len(r.box(b.id)) > 0; {
					mail = append(mail, <-r.box(b.id))
				}
				return mail
			}
			word, again := moveTo(c), moveTo(b)
			b.start()
			r.attach(b, a)
			for _, m := range again {
				r.box(b.id) <- m
			}
			if when != "behind the preview" {
				synctest.Wait()
			}
			if when == "and the sender restarts" {
				a.restart()
				r.attach(a, b)
			}
			for _, m := range word {
				r.box(b.id) <- m
			}
			time.Sleep(time.Hour)
			if gone, offers := b.offersIn(preview.Gone), b.offersIn(preview.Offered); len(gone) != 0 || len(offers) != 1 {
				t.Errorf("word came %s: %d previews are gone and %d on offer", when, len(gone), len(offers))
			}
		})
	}
}
