package db

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

// cutEverywhere cuts the power at each change that work makes, and after the
// last. It loses each one of the unsynced changes to the folder in turn, and all.
func cutEverywhere(t *testing.T, prepare func(dir string), work func(dir string, disk *durable.FS), then func(dir string)) {
	for n, died := 1, true; died; n++ {
		for lose, more := 0, true; more; lose++ {
			dir, disk := filepath.Join(t.TempDir(), "data"), faults.NewDisk(t.TempDir(), 1)
			prepare(dir)
			died = false
			disk.DieAt(n, func() { died = true })
			work(dir, disk.FS())
			if more = lose < disk.Unsynced(); more {
				check(t, disk.Lose(lose))
			} else {
				check(t, disk.LoseAll())
			}
			if then(dir); t.Failed() {
				t.Fatalf("after a power cut at change %d that lost entry %d", n, lose)
			}
		}
	}
}

func openAndClose(dir string, disk *durable.FS) {
	if d, err := Open(dir, Options{FS: disk}); err == nil {
		d.Close()
	}
}

func TestAPowerCutInTheFirstStartNeedsNoRepair(t *testing.T) {
	cutEverywhere(t, func(string) {}, openAndClose, func(dir string) {
		if d := open(t, dir, Options{}); d.Repaired() != "" || d.Close() != nil {
			t.Error("the database was repaired")
		}
	})
}

// withoutRoomForACopy refuses to rewrite the second copy.
func withoutRoomForACopy(disk *durable.FS) *durable.FS {
	return &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
		if c.Op == durable.Write && strings.Contains(c.Path, copyFile) {
			return syscall.ENOSPC
		}
		return disk.Intercept(c, apply)
	}}
}

func TestAPowerCutInARestoreLeavesTheOldRecordsOrTheNew(t *testing.T) {
	var backup bytes.Buffer
	d := open(t, t.TempDir(), Options{})
	check(t, put(d, peers, "a", "backed up"))
	check(t, d.Backup(&backup))
	check(t, put(d, peers, "a", "later"))
	check(t, put(d, history, "a", "later"))
	check(t, d.Close())
	for _, full := range []bool{false, true} {
		var restored error
		cutEverywhere(t, func(dir string) { check(t, os.CopyFS(dir, os.DirFS(d.dir))) }, func(dir string, disk *durable.FS) {
			if full {
				disk = withoutRoomForACopy(disk)
			}
			_, restored = Restore(dir, bytes.NewReader(backup.Bytes()), Options{FS: disk})
		}, func(dir string) {
			d := open(t, dir, Options{})
			defer d.Close()
			got := contents(t, d, peers)["a"] + "," + contents(t, d, history)["a"]
			if got != "backed up," && (restored == nil || got != "later,later") || d.Repaired() != "" {
				t.Errorf("full %v: got %q after %v, and the report %q", full, got, restored, d.Repaired())
			}
		})
	}
}

func TestACommitAfterACompactionSurvivesAPowerCut(t *testing.T) {
	dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), 1)
	// A new copy would sync the folder too.
	d := open(t, dir, Options{FS: withoutRoomForACopy(disk.FS())})
	grow(t, d, 100, 60_000)
	check(t, shrink(d, 2))
	check(t, put(d, history, "a", "b"))
	check(t, d.Close())
	check(t, disk.LoseAll())
	if contents(t, open(t, dir, Options{}), history)["a"] != "b" {
		t.Error("the commit is lost")
	}
}

func TestACopyIsKnownToBeBehindAfterAPowerCut(t *testing.T) {
	dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), 1)
	d := open(t, dir, Options{})
	check(t, put(d, grants, "a", "trusted"))
	check(t, d.Close())
	d = open(t, dir, Options{FS: withoutRoomForACopy(disk.FS())})
	check(t, put(d, grants, "a", "evicted"))
	check(t, d.Close())
	check(t, disk.LoseAll())
	check(t, os.Remove(d.path(dbFile)))
	if contents(t, open(t, dir, Options{}), grants)["a"] == "trusted" {
		t.Error("the repair trusts an outdated record")
	}
}

func TestAGuardedChangeThatOnlyOneFileKnowsOfIsNotReportedAsMade(t *testing.T) {
	var refuse atomic.Bool
	d := open(t, t.TempDir(), Options{FS: faults.New(func(_ durable.Op, path string) error {
		if refuse.Load() && strings.Contains(path, copyFile) {
			return syscall.ENOSPC
		}
		return nil
	})})
	check(t, put(d, grants, "a", "trusted"))
	refuse.Store(true)
	for try := range 2 {
		if err := put(d, grants, "a", "evicted"); !errors.Is(err, durable.ErrFull) {
			t.Errorf("a repair could undo the change, and try %d gives %v", try, err)
		}
	}
	check(t, put(d, peers, "a", "not guarded"))
}

func TestWhatAStartFindsAfterAKillSurvivesAPowerCutAndTheLossOfTheDatabase(t *testing.T) {
	for n, died := 1, true; died; n++ {
		dir, disk := t.TempDir(), faults.NewDisk(t.TempDir(), 1)
		d := open(t, dir, Options{FS: disk.FS()})
		check(t, put(d, grants, "a", "trusted"))
		died = false
		disk.DieAt(n, func() { died = true })
		_ = errors.Join(put(d, grants, "a", "evicted"), d.Close()) // they fail if it dies
		disk.Revive()

		d = open(t, dir, Options{FS: disk.FS()})
		found := contents(t, d, grants)["a"]
		disk.Die()
		_ = d.Close() // likewise
		check(t, disk.LoseAll())
		check(t, os.Remove(d.path(dbFile)))
		if got := contents(t, open(t, dir, Options{}), grants)["a"]; got != found {
			t.Errorf("after a kill at change %d, a start found %q, and the repair gives %q", n, found, got)
		}
	}
}
