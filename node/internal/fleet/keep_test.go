package fleet_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/node/internal/watch"
)

func TestSnapshotsTakenWhileTheHubIsReplacedReachTheNewOne(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"hub", "@hubs", "any@hubs", "hub?another=URL"} {
		t.Run(name, func(t *testing.T) {
			target, query, changesURL := strings.Cut(name, "?")
			var picture bytes.Buffer
			must(t, jpeg.Encode(&picture, image.NewGray(image.Rect(0, 0, 16, 16)), nil))
			var allowed, served, refused atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if served.Load() == allowed.Load() {
					refused.Add(1)
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				fmt.Fprint(w, picture.String(), served.Add(1))
			}))
			t.Cleanup(server.Close)
			w := newSite(t)
			hub, c := w.member("hub", "hubs"), w.camera("cam")
			w.settle(c.gateway)
			hub.stop()
			poll := func(url string) {
				f, err := c.Watcher().HideURL(watch.Folder{Path: url, Targets: []string{target}, Camera: &watch.Camera{Every: 100 * time.Millisecond}})
				must(t, err)
				must(t, c.Watcher().Add(f))
			}
			poll(server.URL)
			shoot := func() {
				// A watch starts anew when its hubs change. It then gives up the request under way
				// and asks again at once, and this camera would count that as a picture served.
				before := refused.Load()
				eventually(t, "the watch polls steadily", func() bool { return refused.Load() >= before+3 })
				allowed.Add(3)
				eventually(t, "the camera has been asked", func() bool { return served.Load() == allowed.Load() })
				c.failsWith("503") // so the last picture has been stored
			}
			shoot()
			w.change(c.gateway)(w.owner.Fleet().Revoke(t.Context(), "hub"))
			shoot()
			w.change(c.gateway)(w.owner.Fleet().Remove(t.Context(), "hub"))
			shoot()
			if changesURL {
				must(t, c.Watcher().Remove(server.URL))
				poll(server.URL + "?" + query)
			}
			c.stop()
			c.start()
			next := w.member("hub", "hubs")
			w.settle(c.gateway)
			shoot()
			for start := time.Now(); c.Peers().Stats(next.id).Files < 12 && time.Since(start) < 30*time.Second; {
				time.Sleep(20 * time.Millisecond)
			}
			c.drain()
			files, different := 0, map[string]bool{}
			eachFile(t, filepath.Join(next.opt.Dir, "inbox"), func(_ string, content []byte) { files, different[string(content)] = files+1, true })
			if files != 12 || len(different) != 12 {
				t.Errorf("of 12 pictures, %d arrived, in %d files", len(different), files)
			}
		})
	}
}

func (c *camera) failsWith(text string) {
	c.t.Helper()
	eventually(c.t, "the watch says "+text, func() bool { return strings.Contains(c.Watcher().List()[0].Problem, text) })
}
