package daemon_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/control/fetch"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

// clearing returns a camera's nth picture of one scene, which was taken n minutes into a day.
// An animal stands in the lower left.
func clearing(t *testing.T, n int, animal bool) []byte {
	t.Helper()
	const width, height = 256, 192
	m, ground := image.NewGray(image.Rect(0, 0, width, height)), noise(1, width*height)
	for i, grain := range noise(byte(2+n), len(m.Pix)) {
		x, y := i%width, i/width
		if m.Pix[i] = 100 + ground[y/6*width+x/6]/3 + grain/64; animal && x/48 == 1 && y/40 == 3 {
			m.Pix[i] = 10
		}
	}
	var b bytes.Buffer
	must(t, jpeg.Encode(&b, m, nil))
	when, err := taken.Parse(fmt.Sprintf("2026-05-01 00:%02d", n))
	must(t, err)
	return when.Stamp(b.Bytes())
}

// watchCard watches a new folder for previews, and deletes.
func (g *gateway) watchCard(f watch.Folder, to ...*gateway) (dir string) {
	f.Path, f.Delete, f.Preview = g.w.t.TempDir()+"/cam", true, true
	for _, peer := range to {
		f.To = append(f.To, peer.id)
	}
	must(g.w.t, os.Mkdir(f.Path, 0o700))
	must(g.w.t, g.Watcher().Add(f))
	return f.Path
}

// keeps requires that a folder has just these files, once all has settled.
func keeps(t *testing.T, dir string, want ...string) {
	t.Helper()
	time.Sleep(10 * time.Minute)
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if !slices.Equal(names, want) {
		t.Fatalf("the card holds %q, want %q", names, want)
	}
}

func (g *gateway) offersOf(names ...string) []preview.Offer {
	return slices.DeleteFunc(g.offers(), func(o preview.Offer) bool { return !slices.Contains(names, filepath.Base(o.Name)) })
}

func TestChangedOriginalsFollowTheirPreviewsAcrossWakes(t *testing.T) {
	t.Parallel()
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		want := map[string][]byte{}
		for n := range 8 {
			name := fmt.Sprintf("cam/10%dMEDIA/%d.jpg", n/4, n)
			r := request(b, name, clearing(t, n, n == 6))
			r.Preview, r.PreviewSize, r.SendChanged, r.Tags = true, 128, true, map[string]string{"site": "north"}
			a.add(r)
			if n < 3 || n == 6 { // a scene takes three pictures to learn
				want["a/"+name] = clearing(t, n, n == 6)
			}
			time.Sleep(time.Minute)
			a.stop()
			start(a)
		}
		b.holds(want)
		n := 0
		for found, err := range b.Find(inbox.Query{Folder: "a/cam"}) {
			must(t, err)
			card := inbox.Card{}
			if o := found.Offer; o == nil {
				card = found.Arrival.Card()
			} else {
				card = o.Card()
				small, err := os.ReadFile(o.Path)
				must(t, err)
				c, err := jpeg.DecodeConfig(bytes.NewReader(small))
				if inside := taken.Of(container.InMemory(small), time.Time{}); err != nil || c.Width != 128 || inside != o.Taken || o.Tags["site"] != "north" {
					t.Errorf("%+v is %d wide, and says %v: %v", o, c.Width, inside, err)
				}
			}
			c := card.Change
			if card.Taken.String() != fmt.Sprintf("2026-05-01T00:%02d:00", n) || card.Taken.Source != taken.EXIF || (c.Score >= 0.5) != (card.Kind == inbox.Arrived) {
				t.Errorf("picture %d is %+v, with %+v", n, card, c)
			}
			if n == 6 && (c.X > 0.25 || c.X+c.Width < 0.3 || c.Width > 0.5 || c.Y < 0.5) {
				t.Errorf("the animal is at %+v", c)
			}
			n++
		}
		if n != 8 {
			t.Errorf("%d pictures were found", n)
		}
	})
}

func TestASourceStaysUntilEachDestinationHasItOrHasDiscardedIt(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub, other := w.gateway("gw", camera), w.gateway("hub"), w.gateway("other")
		pair(hub, gw)
		pair(other, gw)
		dir := gw.watchCard(watch.Folder{}, hub, other)
		for _, name := range []string{"1", "2", "3"} {
			shoot(t, dir, name, []byte(name))
		}
		keeps(t, dir, "1", "2", "3")
		must(t, hub.Offers().Discard(hub.offers()...))
		gw.flush(time.Minute)
		gw.restart()
		keeps(t, dir, "1", "2", "3")
		if len(hub.offers()) > 0 || len(other.offersIn(preview.Offered)) != 3 {
			t.Fatalf("the offers are %+v and %+v", hub.offers(), other.offers())
		}

		gw.stop()
		must(t, other.Offers().Discard(other.offersOf("1", "2")...))
		must(t, other.Offers().Request(other.offersOf("2")...)) // which takes that back
		other.restart()
		gw.start()
		gw.flush(time.Minute)
		gw.stop()
		keeps(t, dir, "3")
		hub.holds(nil)
		other.holds(map[string][]byte{"gw/cam/2": []byte("2")})
		if len(other.offers()) != 1 || len(gw.spooled()) != 1 {
			t.Errorf("the offers are %+v, and the spool holds %q", other.offers(), gw.spooled())
		}
	})
}

func TestADiscardOutlastsRestartsAndAPeerThatIsPutBack(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		a.offer(b, "unwanted")
		pushed := a.offer(b, "pushed")
		b.stop()
		putBack := b.copyFolder()
		start(b)
		a.offer(b, "later")
		a.stop()
		must(t, b.Offers().Discard(b.offersOf("unwanted", "later")...))
		start(a)
		eventually(t, "the previews have gone", func() bool { return len(b.offers()) == 1 })
		a.stop()
		start(a)
		if s := a.sendPreview(b, "unwanted", []byte("unwanted")).Status(); s.State != outbox.Discarded || len(a.spooled()) != 1 {
			t.Errorf("sent again, it is %+v, and the spool holds %q", s, a.spooled())
		}

		// The copy still lists the one. The other is sent whole before its discard is heard of.
		putBack()
		job := a.send(b, "pushed", []byte("pushed"))
		_, err := a.Outbox().Discard(b.id, []string{pushed.Status().ID})
		must(t, err)
		start(b)
		must(t, b.Offers().Discard(b.offersOf("unwanted")...))
		delivered(t, job)
		delivered(t, a.send(b, "later", []byte("later")))
		eventually(t, "no preview is left", func() bool { return len(b.offers()) == 0 })
		a.hasLost()
	})
}

// On a full disk a discard removes the copy first, so a kill can leave just this.
func TestADiscardedOriginalWhoseCopyIsGoneIsNotListedAsLost(t *testing.T) {
	overEachRoute(t, func(t *testing.T, w *world, relayed bool) {
		a, b, start := w.connect(relayed)
		a.offer(b, "unwanted")
		a.offer(b, "wanted")
		a.stop()
		must(t, b.Offers().Discard(b.offersOf("unwanted")...))
		files, _ := filepath.Glob(filepath.Join(a.opt.Dir, "spool", "*"))
		for _, path := range files {
			must(t, os.Remove(path))
		}
		start(a)
		eventually(t, "only the wanted one is lost", func() bool {
			lost, _ := a.Outbox().Lost()
			return len(lost) == 1 && lost[0].Name == "wanted"
		})
		eventually(t, "the discarded preview has gone", func() bool { return len(b.offersOf("unwanted")) == 0 })
	})
}

func TestMoreDiscardsThanAMessageHolds(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.connect(false)
		job := a.offer(b, "last")
		// The others are from before the sender was put back.
		for i := range fetch.MaxRequested {
			must(t, b.Offers().Put(preview.Offer{Peer: a.id, ID: fmt.Sprint(i), Name: fmt.Sprint(i)}, container.InMemory(nil)))
		}
		must(t, b.Offers().Discard(b.offers()...))
		ends(t, job, outbox.Discarded)
		eventually(t, "no preview is left", func() bool { return len(b.offers()) == 0 })
	})
}

func TestAWatchsOfferRetentionDeletesItsUnchangedPicturesFirst(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		gw, hub := w.gateway("gw", camera, setting(func(c *config.Config) { c.OfferRetention = 1 })), w.gateway("hub")
		pair(hub, gw)
		dir, other := gw.watchCard(watch.Folder{}, hub), t.TempDir()+"/other"
		must(t, os.Mkdir(other, 0o700))
		must(t, gw.Watcher().Add(watch.Folder{Path: other, To: []identity.ID{hub.id}, Delete: true, Preview: true}))
		shoot(t, other, "kept", noise(1, 100_000))
		for n := range 7 {
			shoot(t, dir, fmt.Sprint(n), clearing(t, n, n == 4))
			time.Sleep(time.Minute)
		}
		keeps(t, dir, "0", "1", "2", "3", "4", "5", "6")

		size := int64(len(clearing(t, 0, false)))
		for _, step := range []struct {
			pictures int64
			left     []string
		}{{5, []string{"0", "1", "2", "4", "6"}}, {2, []string{"2", "4"}}} {
			must(t, gw.Watcher().Remove(dir))
			must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true, Preview: true, OfferRetention: step.pictures*size + size/2}))
			keeps(t, dir, step.left...)
		}
		keeps(t, other, "kept")
		if left := hub.offersIn(preview.Offered); !slices.Equal(left, []string{"cam/2", "cam/4", "other/kept"}) {
			t.Errorf("%q are on offer", left)
		}
	})
}

func sendChanged(to *gateway, name string, content []byte) outbox.Request {
	r := request(to, name, content)
	r.Preview, r.SendChanged = true, true
	return r
}

func TestAPictureThatIsAddedAgainKeepsItsScore(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		for n := range 4 {
			a.add(sendChanged(b, fmt.Sprint(n), clearing(t, n, false)))
		}
		for range 5 {
			r := sendChanged(b, "animal", clearing(t, 4, true))
			r.Again = true
			job := a.add(r)
			time.Sleep(time.Minute)
			if job.Status().State != outbox.Delivered {
				t.Fatalf("%+v", job.Status())
			}
		}
	})
}

func TestUnaskedOriginalsLeaveRoomForEveryPreview(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		const files, size = 12, 300_000
		gw, hub := w.gateway("gw", camera, setting(func(c *config.Config) { c.Allowance = 2_000_000 })), w.gateway("hub")
		pair(hub, gw)
		hub.stop()
		for n := range files { // half are a backlog
			if n == files/2 {
				hub.start()
			}
			gw.add(sendChanged(hub, fmt.Sprint(n), noise(byte(n), size)))
			gw.flush(time.Minute)
		}
		came, offered := len(hub.files()), hub.offersIn(preview.Offered)
		if came < 2 || came+len(offered) != files || len(hub.offers()) != len(offered) {
			t.Fatalf("%d have come, and the offers are %+v", came, hub.offers())
		}
	})
}

func TestAPreviewSaysWhyItHasNoPicture(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, _ := w.connect(false, setting(func(c *config.Config) { c.SendMemory = 100 << 10 }))
		a.sendPreview(b, "large.png", picture(1, 600, 400))
		a.offer(b, "text")
		eventually(t, "both are offered", func() bool { return len(b.offers()) == 2 })
		if o := b.offers(); o[0].Path != "" || !strings.Contains(o[0].Reason, "send_memory") || !strings.Contains(o[1].Reason, "no picture") {
			t.Errorf("%+v", o)
		}
	})
}

func TestOneWakeAnswersAllDiscardsThoughThePeerIsAway(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b, start := w.connect(true)
		for n := range 40 {
			a.offer(b, fmt.Sprint(n))
		}
		a.stop()
		must(t, b.Offers().Discard(b.offers()...))
		time.Sleep(time.Second)
		b.stop()
		start(a)
		eventually(t, "the originals have gone", func() bool { return len(a.spooled()) == 0 })
		time.Sleep(time.Second)
		a.stop()
		start(b)
		eventually(t, "no preview is left", func() bool { return len(b.offers()) == 0 })
	})
}
