package unattended_test

import (
	"os"
	"path/filepath"
	"testing"
)

// The previous release knows neither scores nor discards. What it is told takes effect once it is upgraded.
func TestPreviewsAndDiscardsBetweenReleases(t *testing.T) {
	bothWays(t, func(t *testing.T, cam, hub *daemon) {
		cam.ctl("peer", "add", "hub", hub.id, hub.link.address())
		hub.ctl("peer", "add", "cam", cam.id)
		dir := filepath.Join(t.TempDir(), "card")
		check(t, os.Mkdir(dir, 0o700))
		for _, name := range []string{"fetched", "unwanted"} {
			write(t, filepath.Join(dir, name), []byte(name))
		}
		cam.ctl("watch", "add", dir, "--to", "hub", "--delete", "--preview")
		hub.prints("card/fetched", "inbox", "--previews")
		hub.prints("card/unwanted", "inbox", "--previews")

		if hub.bin != bin {
			changed := filepath.Join(t.TempDir(), "changed")
			write(t, changed, []byte("changed"))
			if sent := cam.ctl("send", changed, "--to", "hub", "--wait", "--preview", "--originals", "changed"); sent[0]["status"] != "delivered" {
				t.Errorf("a changed original has not gone: %v", sent)
			}
			hub.bin = bin
			hub.restart()
			hub.prints("cam/changed", "inbox", "--from", "2000-01-01")
		}
		hub.prints("card/unwanted", "inbox", "--previews", "--from", "2000-01-01")
		hub.ctl("discard", "cam/card/unwanted")
		hub.ctl("fetch", "cam/card")
		eventually(t, "the fetched one is deleted", func() bool { return len(filesIn(dir)) < 2 })
		if cam.bin != bin {
			hub.prints("state:discarded", "inbox", "--previews")
			read(t, filepath.Join(dir, "unwanted"))
			cam.bin = bin
			cam.restart()
		}
		eventually(t, "the card is empty, and no preview is left", func() bool {
			return len(filesIn(dir)) == 0 && len(hub.ctl("inbox", "--previews")) == 0
		})
		read(t, hub.path("inbox/cam/card/fetched"))
	})
}
