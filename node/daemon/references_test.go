package daemon_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// shot is a fixed camera's picture: a rough scene, under a little noise of its own.
func shot(scene, n uint64, side int) []byte {
	fixed, own := rand.New(rand.NewPCG(scene, 0)), rand.New(rand.NewPCG(scene, 1+n))
	b := fmt.Appendf(nil, "P5\n%d %d\n255\n", side, side)
	for i := range side * side {
		b = append(b, byte(i%side*150/side+i/side*30/side+fixed.IntN(64)+own.IntN(2)))
	}
	return b
}

const (
	shotSide = 128
	// A shot takes more than shotAlone without a reference, and under shotReferenced with one.
	shotAlone, shotReferenced = 12_000, 6000
)

// A fixedCamera sends shots, and knows what its peer should hold.
type fixedCamera struct {
	from, to *gateway
	want     map[string][]byte
}

func newFixedCamera(from, to *gateway) *fixedCamera { return &fixedCamera{from, to, to.files()} }

func (c *fixedCamera) shoot(scene uint64, change ...func(*outbox.Request)) *outbox.Job {
	name, content := fmt.Sprintf("cam/%d.pgm", len(c.want)), shot(scene, uint64(len(c.want)), shotSide)
	c.want[c.from.name+"/"+name] = content
	r := request(c.to, name, content)
	for _, change := range change {
		change(&r)
	}
	return c.from.add(r)
}

// costs sends a shot and checks whether it went against a reference.
func (c *fixedCamera) costs(when string, referenced bool, attempts int) {
	c.from.w.t.Helper()
	s := delivered(c.from.w.t, c.shoot(1))
	if s.Attempts != attempts || referenced && s.WireBytes > shotReferenced || !referenced && s.WireBytes < shotAlone || s.Format != "pnm" {
		c.from.w.t.Errorf("%s: it went as %s in %d attempts for %d bytes; want %d, and referenced: %v", when, s.Format, s.Attempts, s.WireBytes, attempts, referenced)
	}
}

func (c *fixedCamera) check() {
	c.from.w.t.Helper()
	c.from.drain()
	c.to.holds(c.want)
	c.from.trusts(c.to)
}

// referenceFiles returns the contents of the files under references/, by path.
func (g *gateway) referenceFiles() map[string][]byte {
	files := map[string][]byte{}
	_ = filepath.WalkDir(filepath.Join(g.opt.Dir, "references"), func(path string, d fs.DirEntry, err error) error { // there may be none
		if err == nil && !d.IsDir() {
			files[path], err = os.ReadFile(path)
			must(g.w.t, err)
		}
		return nil
	})
	return files
}

func TestReferencesLastThroughRestartsAndSleep(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		c := newFixedCamera(a, b)
		c.costs("the first picture", false, 1)
		c.costs("the second", true, 1)
		a.restart()
		c.costs("after the camera's restart", true, 1)
		b.restart()
		time.Sleep(time.Second)
		c.costs("after the hub's restart", true, 1)
		time.Sleep(24 * time.Hour)
		c.costs("a day later", true, 1)

		// The power goes a moment after the first picture of a run.
		a.restart()
		c.costs("before the power goes", true, 1)
		time.Sleep(2 * time.Second)
		a.copyFolder()()
		a.start()
		time.Sleep(time.Second)
		delivered(t, a.send(b, "other", nil)) // which finds out about the transfer IDs
		c.want["a/other"] = []byte{}
		c.costs("after that", true, 1)
		c.check()
	})
}

func TestBacklogUsesReferencesWithoutARoundTripForEachFile(t *testing.T) {
	t.Parallel()
	for _, newestFirst := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			const files, delay = 40, 300 * time.Millisecond
			a, b := w.over(path{bytesPerSecond: 1_000_000, delay: delay})
			c := newFixedCamera(a, b)
			b.stop()
			for i := range files {
				c.shoot(uint64(1+i%2), func(r *outbox.Request) { r.NewestFirst = newestFirst })
			}
			a.stop()
			b.start()
			start, before := time.Now(), w.bytes.Load()
			a.start()
			c.check()
			if cost, took := w.bytes.Load()-before, time.Since(start); cost > files*shotReferenced || took > files*delay {
				t.Errorf("two cameras' %d files, newest first: %v, cost %d bytes and took %v", files, newestFirst, cost, took)
			}
		})
	}
}

func TestReferencesOutlastCutsAndLostReceipts(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		const files = 40
		var sent, cuts atomic.Int64
		a, b := w.over(path{bytesPerSecond: 20_000, delay: 300 * time.Millisecond, fate: func(n int) error {
			if sent.Add(int64(n)) > 35_000*(cuts.Load()+1) && cuts.Load() < 3 {
				cuts.Add(1)
				return errCut
			}
			return nil
		}})
		c, before := newFixedCamera(a, b), w.bytes.Load()
		for range files {
			c.shoot(1)
		}
		eventually(t, "the second cut", func() bool { return cuts.Load() == 2 })
		a.restart()
		c.check()
		if cost := w.bytes.Load() - before; cuts.Load() != 3 || cost > files*shotReferenced {
			t.Errorf("with %d cuts the files cost %d bytes", cuts.Load(), cost)
		}
	})
}

func TestLostOrDamagedReferenceCostsOnlyBytes(t *testing.T) {
	for name, harm := range map[string]func(path string, content []byte) error{
		"deleted": func(path string, _ []byte) error { return os.Remove(path) },
		"cut":     func(path string, content []byte) error { return os.WriteFile(path, content[:len(content)/2], 0o600) },
		"flipped": func(path string, content []byte) error {
			content[len(content)/2] ^= 1
			return os.WriteFile(path, content, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				c := newFixedCamera(a, b)
				c.costs("at first", false, 1)
				for attempts, g := range []*gateway{a, b} {
					g.stop()
					for path, content := range g.referenceFiles() {
						must(t, harm(path, content))
					}
					g.start()
					time.Sleep(time.Second)
					c.costs("after the loss at "+g.name, false, 1+attempts)
					c.costs("and then", true, 1)
				}
				c.check()
			})
		})
	}
}

func TestReferencesWorkOverARelay(t *testing.T) {
	t.Parallel()
	for _, lose := range []bool{false, true} {
		inBubble(t, func(t *testing.T, w *world) {
			const files = 20
			a, b, r := w.gateway("a", behindNAT), w.gateway("b", behindNAT), new(relay)
			pair(a, b)
			r.attach(a, b)
			r.attach(b, a)
			c := newFixedCamera(a, b)
			delivered(t, c.shoot(1)) // whose answer says what the peer can take
			c.costs("the second", true, 1)
			b.stop()
			if lose {
				must(t, os.RemoveAll(filepath.Join(b.opt.Dir, "references")))
			}
			for i := range files {
				if job := c.shoot(1); i%5 == 0 {
					eventually(t, "the file is relayed", func() bool { return job.Status().State == outbox.Relayed })
					a.restart()
					r.attach(a, b)
				}
			}
			synctest.Wait()
			b.start()
			r.attach(b, a)
			c.check()
			history, err := a.Outbox().History(files)
			must(t, err)
			var cost int64
			for _, s := range history {
				if cost += s.WireBytes; s.Format != "pnm" || s.ReconstructionError != 0 {
					t.Errorf("%s went as %s with the error %v", s.Name, s.Format, s.ReconstructionError)
				}
			}
			if limit := map[bool]int64{false: 1, true: 2}[lose] * files * shotReferenced; cost > limit {
				t.Errorf("lose %v: the files cost %d bytes", lose, cost)
			}
		})
	}
}

func TestEitherEndTurnsReferencesOff(t *testing.T) {
	for end := range 2 {
		inBubble(t, func(t *testing.T, w *world) {
			a, b := w.pair()
			c := newFixedCamera(a, b)
			c.costs("at first", false, 1)
			time.Sleep(2 * time.Second)
			g, other := []*gateway{a, b}[end], []*gateway{b, a}[end]
			must(t, g.Peers().Update(other.id, func(p *peers.Peer) { p.NoReferences = true }))
			c.costs("once they are off", false, 1+end)
			c.costs("and then", false, 1)
			g.stop()
			if left := g.referenceFiles(); len(left) > 0 {
				t.Errorf("%s keeps %d references", g.name, len(left))
			}
			g.start()
			c.check()
		})
	}
}

func TestReferencesAreEncryptedSpareTheCardAndGoWithThePeer(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		c, versions := newFixedCamera(a, b), map[string]bool{}
		for range 30 {
			delivered(t, c.shoot(1))
			time.Sleep(30 * time.Second)
			for _, g := range []*gateway{a, b} {
				files := g.referenceFiles()
				for path, content := range files {
					if versions[g.name+filepath.Ext(path)] = true; bytes.Contains(content, []byte("edged reference\n")) {
						t.Fatalf("%s is in the clear", path)
					}
				}
				if len(files) == 0 || len(files) > 2 {
					t.Fatalf("%s has %d files for one source", g.name, len(files))
				}
			}
		}
		if len(versions) != 4 {
			t.Errorf("in a quarter of an hour the two ends wrote %d references", len(versions))
		}
		must(t, a.RemovePeer(b.id, false))
		must(t, b.RemovePeer(a.id, false))
		a.stop()
		b.stop()
		if n := len(a.referenceFiles()) + len(b.referenceFiles()); n > 0 {
			t.Errorf("%d references outlast their peer", n)
		}
	})
}

func TestReferencesStayWithinTheirLimit(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const limit = 200_000
		a, b := w.pair(setting(func(c *config.Config) { c.ReferenceLimit = limit }))
		for i := range 12 {
			delivered(t, a.send(b, fmt.Sprint(i, "/f.pgm"), shot(uint64(i), 0, shotSide)))
			time.Sleep(2 * time.Second)
		}
		size := func(g *gateway) (n int) {
			for _, content := range g.referenceFiles() {
				n += len(content)
			}
			return n
		}
		if size(a) <= limit || size(b) > limit || size(b) < limit/2 {
			t.Errorf("references take %d bytes without a limit, and %d with one", size(a), size(b))
		}
	})
}

// The peer still has a picture's receipt under the ID that the other file now gets.
func TestSenderPutBackSendsAFileThatIsNoPictureAfterAReferencedOne(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		c := newFixedCamera(a, b)
		c.costs("the first picture", false, 1)
		a.stop()
		putBack := a.copyFolder()
		a.start()
		c.costs("the second", true, 1)
		a.stop()
		putBack()
		a.start()
		c.want["a/other"] = noise(1, 1000)
		delivered(t, a.send(b, "other", c.want["a/other"]))
		c.check()
	})
}
