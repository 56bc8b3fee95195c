package inbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

// A run may find what a killed one made and never synced.
func TestAFileSurvivesAKillAndThenAPowerCut(t *testing.T) {
	for n, died := 1, true; died; n++ {
		dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), uint64(n))
		in := open(t, dir, disk.FS(), Options{})
		died = false
		disk.DieAt(n, func() { died = true })
		_ = receive(in, 1, 1, "day/a.jpg", "a")
		disk.Revive()
		in = restart(t, in, false)
		check(t, receive(in, 1, 1, "day/a.jpg", "a"))
		check(t, in.db.Close())
		check(t, disk.LoseAll())
		if data, err := os.ReadFile(filepath.Join(dir, "inbox/cam/day/a.jpg")); string(data) != "a" {
			t.Errorf("after a kill at change %d: %v", n, err)
		}
	}
}

// If the rename were undone, the file would land a second time.
func TestALandingIsSyncedThoughAReaderTakesItsFolder(t *testing.T) {
	dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), 1)
	folder, inner := filepath.Join(dir, "inbox/cam/day"), disk.FS()
	in := open(t, dir, &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
		if c.Op == durable.SyncDir && c.Path == folder {
			check(t, os.Rename(folder, filepath.Join(dir, "taken")))
		}
		return inner.Intercept(c, apply)
	}}, Options{})
	check(t, receive(in, 1, 1, "day/a.jpg", "a"))
	if _, err := os.Stat(filepath.Join(dir, "taken/a.jpg")); err != nil || disk.Unsynced() > 0 {
		t.Errorf("%d changes are not synced: %v", disk.Unsynced(), err)
	}
}
