package daemon_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/watch"
)

// Only Linux tells whether another program has a file open.
func TestFlushTakesAtOnceOnlyAWholeFileThatNobodyHasOpen(t *testing.T) {
	whole := snapshot(t, 1, 320, 240)
	for name, c := range map[string]struct {
		content []byte
		open    time.Duration // for which its writer keeps it
		settles int
	}{
		"whole":          {content: whole},
		"still open":     {content: whole, open: 2 * time.Second},
		"cut short":      {content: whole[:len(whole)-100], settles: 3},
		"unknown format": {content: noise(1, 1000), settles: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				gw, hub, dir := w.gateway("gw", camera), w.gateway("hub"), filepath.Join(t.TempDir(), "cam")
				pair(hub, gw)
				must(t, os.Mkdir(dir, 0o700))
				must(t, gw.Watcher().Add(watch.Folder{Path: dir, To: []identity.ID{hub.id}, Delete: true}))
				gw.stop()
				shoot(t, dir, "1.jpg", c.content)
				if c.open > 0 {
					writer, err := os.OpenFile(filepath.Join(dir, "1.jpg"), os.O_WRONLY, 0)
					must(t, err)
					time.AfterFunc(c.open, func() { writer.Close() })
				}
				gw.start()
				f, took := gw.flush(time.Minute)
				least := c.open + time.Duration(c.settles)*gw.opt.Config.WatchSettle
				if left, _ := os.ReadDir(dir); len(f.Waiting) > 0 || took < least || took > least+time.Second || c.settles == 0 && len(left) > 0 {
					t.Errorf("%+v after %v, and %d files in the folder", f, took, len(left))
				}
				hub.holds(map[string][]byte{"gw/cam/1.jpg": c.content})
			})
		})
	}
}
