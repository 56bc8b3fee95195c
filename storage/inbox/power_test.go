package inbox

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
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

// Nothing would ever list, hand on or delete such a file.
func TestADeletedFileDoesNotComeBackUnlisted(t *testing.T) {
	for how, remove := range map[string]func(*Inbox) error{
		"by name":     func(in *Inbox) error { _, err := in.Remove("cam"); return err },
		"as handled":  func(in *Inbox) error { return in.RemoveIf(0, 9, func(Arrival) bool { return true }) },
		"by a reader": func(in *Inbox) error { return errors.Join(in.fs.Remove(in.path("cam/a")), in.sweepIfStale()) },
		"by retention": func(in *Inbox) error {
			in.opts.MaxBytes = 1
			in.Tidy()
			return nil
		},
	} {
		t.Run(how, func(t *testing.T) {
			dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), 1)
			in := open(t, dir, disk.FS(), Options{})
			for i, name := range []string{"a", "day/hour/b", "c"} {
				check(t, receive(in, uint64(i), uint64(i), name, name))
			}
			check(t, remove(in))
			left := slices.Collect(maps.Values(files(t, in.dir)))
			check(t, errors.Join(in.db.Close(), disk.LoseAll()))
			if holds(t, open(t, dir, nil, Options{}), left...); len(left) == 3 {
				t.Error("nothing was deleted")
			}
		})
	}
}
