package daemon_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

var fidelities = []codec.Fidelity{codec.Exact, codec.Text, codec.Bounded, codec.Latent}

func (g *gateway) sendAt(f codec.Fidelity, to *gateway, name string, content []byte) *outbox.Job {
	r := request(to, name, content)
	r.Fidelity = f
	return g.add(r)
}

// addSiteModel gives g the embedded model with some of its weights changed.
func (g *gateway) addSiteModel() codec.ModelID {
	file := bytes.Clone(codec.Embedded().Bytes())
	for i := 1000; i < 9000; i++ {
		file[i] = 0
	}
	id, err := g.Models().Add(file)
	must(g.w.t, err)
	return id
}

func TestHonestPeerPassesAtEveryFidelity(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		flat := append([]byte("P5\n64 64\n255\n"), make([]byte, 64*64)...)
		rough := append([]byte("P5\n64 64\n255\n"), noise(1, 64*64)...)
		for _, f := range fidelities {
			// Easy images teach a low threshold, which a hard one must not trip.
			for i, content := range [][]byte{flat, flat, flat, rough, picture(1, 130, 97), noise(1, 500), nil} {
				s := delivered(t, a.sendAt(f, b, fmt.Sprint(f, i), content))
				if s.Attempts != 1 || s.ReconstructionError > s.Threshold || s.Fidelity == codec.Exact && s.ReconstructionError != 0 {
					t.Errorf("%s: attempt %d, error %v, threshold %v", s.Name, s.Attempts, s.ReconstructionError, s.Threshold)
				}
				if i == 4 && (s.Fidelity != f || f != codec.Exact && s.ReconstructionError == 0) {
					t.Errorf("%s: the picture went %v with error %v", s.Name, s.Fidelity, s.ReconstructionError)
				}
			}
		}
		a.trusts(b)
	})
}

func TestStoredReceiptSurvivesAChangeOfCoding(t *testing.T) {
	for name, change := range map[string]func(p *peers.Peer, site codec.ModelID){
		"coding off":  func(p *peers.Peer, _ codec.ModelID) { p.Raw = true },
		"other model": func(p *peers.Peer, site codec.ModelID) { p.Model = site },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				var lose atomic.Bool
				lose.Store(true)
				a, b := w.pair(losingReplies(&lose))
				site := a.addSiteModel()
				b.addSiteModel()
				for _, f := range fidelities {
					a.sendAt(f, b, f.String(), picture(1, 96, 64))
				}
				synctest.Wait()
				first := b.files()
				if len(first) != len(fidelities) {
					t.Fatalf("%d files arrived", len(first))
				}
				must(t, a.Peers().Update(b.id, func(p *peers.Peer) { change(p, site) }))
				lose.Store(false)
				a.restart()
				a.drain()
				b.holds(first)
				a.trusts(b)
			})
		})
	}
}

func TestPeerWithoutTheModelGetsTheEmbeddedOne(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		site := a.addSiteModel()
		must(t, a.Peers().Update(b.id, func(p *peers.Peer) { p.Model = site }))
		content := picture(1, 96, 64)
		for i, attempts := range []int{2, 1} { // only the first file pays to find out
			if s := delivered(t, a.send(b, fmt.Sprint(i), content)); s.Attempts != attempts || s.Format == codec.RouteBytes {
				t.Errorf("file %d went as %s at attempt %d", i, s.Format, s.Attempts)
			}
		}
		embedded := delivered(t, a.sendAt(codec.Latent, b, "embedded", content))
		b.addSiteModel()
		time.Sleep(time.Hour)
		delivered(t, a.sendAt(codec.Latent, b, "site", content))
		if files := b.files(); embedded.Fidelity != codec.Latent || bytes.Equal(files["a/embedded"], files["a/site"]) {
			t.Error("the site model was not used once the peer had it")
		}
		a.trusts(b)
	})
}

func TestImageTooLargeForTheReceiverGoesAsBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair(setting(func(c *config.Config) { c.ReceiveMemory = 100 << 10 }))
		content := picture(1, 400, 400)
		if s := delivered(t, a.send(b, "f", content)); s.Format != codec.RouteBytes || s.Attempts != 2 {
			t.Errorf("it went as %s at attempt %d", s.Format, s.Attempts)
		}
		b.holds(map[string][]byte{"a/f": content})
		a.trusts(b)
	})
}

func TestFileThatFailsItsHashGoesAsBytes(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		// The receiver's card spoils the first file that it syncs.
		var armed atomic.Bool
		a, b := w.pair(func(g *gateway) {
			g.opt.FS = faults.New(func(op durable.Op, path string) error {
				if op != durable.Sync || !strings.Contains(path, "staging") || !armed.Swap(false) {
					return nil
				}
				stored, err := os.ReadFile(path)
				if err != nil {
					return err
				}
				stored[len(stored)-1] ^= 1
				return os.WriteFile(path, stored, 0o600)
			})
		})
		armed.Store(true)
		content := picture(1, 96, 64)
		if s := delivered(t, a.send(b, "f", content)); s.Format != codec.RouteBytes || s.Attempts != 2 {
			t.Errorf("it went as %s at attempt %d", s.Format, s.Attempts)
		}
		b.holds(map[string][]byte{"a/f": content})
		a.trusts(b)
	})
}

func TestPreviewShowsWhileFramesStillArrive(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.over(path{bytesPerSecond: 20_000})
		job := a.send(b, "f", picture(1, 700, 700))
		eventually(t, "there is a preview", func() bool { p := b.Arriving(); return len(p) == 1 && p[0].Preview != nil })
		start := time.Now()
		delivered(t, job)
		if time.Since(start) < 3*time.Second {
			t.Errorf("the preview came only %v before the file", time.Since(start))
		}
	})
}

// tightBudget is less than twice the memory that coding a picture needs.
func tightBudget(t *testing.T, content []byte) int64 {
	for budget := int64(64 << 10); ; budget *= 2 {
		var frames []codec.Frame
		sent, err := codec.Encode(t.Context(), container.InMemory(content),
			codec.EncodeOptions{Budget: codec.NewBudget(budget)}, func(f codec.Frame) error { frames = append(frames, f); return nil })
		must(t, err)
		_, err = codec.Decode(t.Context(), io.Discard, func() (f codec.Frame, _ error) { f, frames = frames[0], frames[1:]; return f, nil },
			codec.DecodeOptions{Budget: codec.NewBudget(budget)})
		if err == nil && sent.Route != codec.RouteBytes {
			return budget
		}
	}
}

func TestNodesShortOfMemoryDoNotDeadlock(t *testing.T) {
	t.Parallel()
	content := picture(1, 400, 400)
	budget := tightBudget(t, content)
	inBubble(t, func(t *testing.T, w *world) {
		tight := setting(func(c *config.Config) { c.SendMemory, c.ReceiveMemory = budget, budget })
		a, b := w.gateway("a", tight), w.gateway("b", tight)
		pair(a, b)
		for i := range 4 {
			a.send(b, fmt.Sprint(i), content)
			b.send(a, fmt.Sprint(i), content)
		}
		a.drain()
		b.drain()
		if n := len(a.files()) + len(b.files()); n != 8 {
			t.Errorf("%d of 8 files arrived", n)
		}
	})
}

func TestCorpusFormatsCostLittleMoreThanTheirSize(t *testing.T) {
	corpus := os.Getenv("EDGED_CORPUS")
	if corpus == "" {
		t.Skip("EDGED_CORPUS is not set")
	}
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		delivered(t, a.send(b, "first", nil))
		want, formats := map[string][]byte{"a/first": {}}, os.DirFS(filepath.Join(corpus, "formats"))
		var worst int64
		must(t, fs.WalkDir(formats, ".", func(name string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() {
				return err
			}
			content, err := fs.ReadFile(formats, name)
			if err != nil {
				return err
			}
			want["a/"+name] = content
			before := w.bytes.Load()
			delivered(t, a.send(b, name, content))
			synctest.Wait()
			extra := w.bytes.Load() - before - int64(len(content))
			if worst = max(worst, extra); extra > 2500 {
				t.Errorf("%s (%d bytes) cost %d more", name, len(content), extra)
			}
			return nil
		}))
		t.Logf("%d files; the worst cost %d bytes more than its size", len(want)-1, worst)
		b.holds(want)
	})
}
