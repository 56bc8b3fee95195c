package daemon_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
)

// mobileLink is a slow mobile connection.
var mobileLink = path{bytesPerSecond: 50_000, delay: 50 * time.Millisecond}

// camera is a gateway behind NAT that can watch folders in simulated time.
func camera(g *gateway) { g.address, g.opt.RescanOnly = "", true }

func (g *gateway) sendUrgently(to *gateway, name string, content []byte) *outbox.Job {
	r := request(to, name, content)
	r.Priority = outbox.Urgent
	return g.add(r)
}

// shoot writes a file into a watched folder.
func shoot(t *testing.T, dir, name string, content []byte) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	must(t, os.Chtimes(filepath.Join(dir, name), time.Now(), time.Now()))
}

func TestAlarmOvertakesABacklog(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	for _, files := range []int{1, 4, 16, 80} {
		t.Run(fmt.Sprint(files, " files"), func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				w.setShape(mobileLink.shape)
				gw, hub := w.gateway("gw", camera), w.gateway("hub")
				pair(hub, gw)
				const backlog = 8_000_000
				for i := range files {
					gw.send(hub, fmt.Sprint(i), noise(byte(i), backlog/files))
				}
				var slowest time.Duration
				for i, pause := range []time.Duration{time.Second, 7 * time.Second, 23 * time.Second} {
					time.Sleep(pause)
					start := time.Now()
					delivered(t, gw.sendUrgently(hub, fmt.Sprint("alarm", i), noise(byte(200+i), 20_000)))
					slowest = max(slowest, time.Since(start))
				}
				gw.drain()
				t.Logf("the slowest alarm's receipt took %v; %d bytes in all", slowest, w.bytes.Load())
				if slowest > 3*time.Second || w.bytes.Load() > backlog*105/100 {
					t.Error("want at most 3 s, and nothing sent twice")
				}
			})
		})
	}
}

func TestNewestFirstAfterAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.setShape(mobileLink.shape)
		gw, hub := w.gateway("gw", camera), w.gateway("hub")
		pair(hub, gw)
		hub.stop()
		dir := t.TempDir()
		var want []string
		for i := range 40 {
			if i == 20 { // half are there before the watch is
				must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, NewestFirst: true}))
			}
			name := fmt.Sprint(i*7%40, ".bin")
			shoot(t, dir, name, noise(byte(i), 30_000-500*i%7000))
			want = slices.Insert(want, 0, name)
			time.Sleep(2 * time.Minute)
		}
		hub.start()
		gw.drain()
		var got []string
		for a, err := range hub.Inbox().Arrivals(0) {
			must(t, err)
			got = append(got, filepath.Base(a.Name))
		}
		if !slices.Equal(got, want) {
			t.Errorf("they arrived as %v, want %v", got, want)
		}
	})
}

// snapshot is a JPEG of coloured shading with a little grain.
func snapshot(t *testing.T, seed byte, width, height int) []byte {
	t.Helper()
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	for i, grain := range noise(seed, len(m.Pix)) {
		m.Pix[i] = [4]byte{byte(i / 4 % width * 200 / width), byte(i / 4 / width * 200 / height), 40 * seed % 200, 0}[i%4] + grain/8
	}
	var b bytes.Buffer
	must(t, jpeg.Encode(&b, m, nil))
	return b.Bytes()
}
