package daemon_test

import (
	"bytes"
	"image/jpeg"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
	"github.com/edged/edged/storage/preview"
)

func (g *gateway) sendPreview(to *gateway, name string, content []byte) *outbox.Job {
	r := request(to, name, content)
	r.Preview = true
	return g.add(r)
}

func (g *gateway) offers() (offers []preview.Offer) {
	for o, err := range g.Offers().All() {
		must(g.w.t, err)
		offers = append(offers, o)
	}
	return offers
}

func TestSleepingCameraKeepsOriginalsUntilTheyAreFetched(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		dir := t.TempDir() + "/cam"
		must(t, os.Mkdir(dir, 0o700))
		must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true, Preview: true}))
		shot := snapshot(t, 1, 640, 480)
		shoot(t, dir, "1.jpg", shot)
		shoot(t, dir, "2.jpg", snapshot(t, 2, 640, 480))
		sleep := func(sources, offered int) time.Duration {
			t.Helper()
			f, took := gw.flush(time.Minute)
			gw.stop()
			if left, _ := os.ReadDir(dir); len(f.Waiting)+len(f.Left) > 0 || len(left) != sources || len(hub.offers()) != offered {
				t.Fatalf("%+v; %d sources, and the offers %+v", f, len(left), hub.offers())
			}
			return took
		}
		sleep(2, 2)
		hub.holds(nil)
		first := hub.offers()[0]
		small, err := os.ReadFile(first.Path)
		must(t, err)
		if c, err := jpeg.DecodeConfig(bytes.NewReader(small)); err != nil || c.Width != 320 || first.Name != "cam/1.jpg" || first.Size != int64(len(shot)) {
			t.Errorf("%+v is %d wide: %v", first, c.Width, err)
		}

		gw.start()
		if took := sleep(2, 2); took > time.Second {
			t.Errorf("a wake with nothing new took %v", took)
		}

		must(t, hub.Offers().Request(first))
		hub.restart()
		gw.start()
		sleep(1, 1)
		hub.holds(map[string][]byte{"gw/cam/1.jpg": shot})
		if _, err := os.Stat(first.Path); err == nil {
			t.Error("the preview has outlived its original's arrival")
		}
	})
}

func TestOnlyWhatWasOfferedCanBeFetched(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub, other := w.gateway("gw"), w.gateway("hub"), w.gateway("other")
		pair(gw, hub)
		pair(gw, other)
		job := gw.sendPreview(hub, "secret", noise(1, 1000))
		time.Sleep(time.Minute)

		guess := hub.offers()[0]
		must(t, other.Offers().Put(guess, container.InMemory(nil)))
		must(t, other.Offers().Request(guess))
		must(t, gw.Retry(job.Status().ID))
		time.Sleep(time.Hour)
		if s := job.Status(); s.State != outbox.Offered || s.Attempts != 1 || other.offers()[0].State != preview.Gone || len(gw.Outbox().Totals()) > 0 {
			t.Errorf("%+v, and the other peer has %+v", s, other.offers())
		}
		other.holds(nil)

		gw.send(hub, "secret", noise(1, 1000)) // which releases it
		delivered(t, job)
		hub.holds(map[string][]byte{"gw/secret": noise(1, 1000)})
		if len(hub.offers()) > 0 {
			t.Error("it is still on offer")
		}
	})
}

func TestOfferRetentionDropsTheOldestOriginals(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", setting(func(c *config.Config) { c.OfferRetention = 2500 })), w.gateway("hub")
		pair(gw, hub)
		for i, name := range []string{"a", "b", "c", "d", "e"} {
			r := request(hub, name, noise(byte(i), 1000))
			r.Preview, r.NewestFirst, r.DeleteSource = true, true, name == "a"
			gw.add(r)
			time.Sleep(time.Minute)
		}
		must(t, hub.Offers().Request(hub.offers()...))
		time.Sleep(time.Minute)
		hub.holds(map[string][]byte{"gw/a": noise(0, 1000), "gw/d": noise(3, 1000), "gw/e": noise(4, 1000)})
		if left := hub.offers(); len(left) != 2 || left[0].State != preview.Gone || left[1].State != preview.Gone {
			t.Errorf("the offers are %+v", left)
		}
	})
}

func TestPreviewsOfACameraTrap(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("EDGED_CORPUS"), "sequences/bench/trap-peru-a/*.jpg"))
	if len(paths) == 0 {
		t.Skip("set EDGED_CORPUS")
	}
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		files, total := map[string][]byte{}, 0
		for _, path := range paths {
			content, err := os.ReadFile(path)
			must(t, err)
			files[filepath.Base(path)], total = content, total+len(content)
			gw.sendPreview(hub, filepath.Base(path), content)
			gw.flush(time.Minute)
		}
		t.Logf("%d files of %d bytes cost %d, or %.2f%%", len(paths), total, w.bytes.Load(), float64(w.bytes.Load())*100/float64(total))
		if w.bytes.Load() > int64(total/50) || len(hub.offers()) != len(paths) {
			t.Error("want a preview of each, for at most 2%")
		}
		must(t, hub.Offers().Request(hub.offers()[0]))
		gw.flush(time.Minute)
		first := slices.Min(slices.Collect(maps.Keys(files)))
		hub.holds(map[string][]byte{"gw/" + first: files[first]})
	})
}
