package spool

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/storage/db"
)

const testReserve = 400 << 10

// withReserve returns a spool with a small reserve, on a disk that has been filled since.
func withReserve(t *testing.T, fsys *durable.FS) (d *db.DB, s *Spool, free *atomic.Int64) {
	free = new(atomic.Int64)
	free.Store(2 * testReserve)
	fsys.Free = free.Load
	d = openDB(t, fsys)
	s, _ = reopen(t, d)
	s.KeepReserve()
	free.Store(0)
	return d, s, free
}

func borrow(s *Spool, body string) (*Entry, error) {
	draft, err := s.Create(strings.NewReader(body), true)
	if err != nil {
		return nil, err
	}
	return draft.Commit([]byte("name"), "")
}

func TestReserveTakesOneFileAtATimeOnAFullDisk(t *testing.T) {
	d, s, _ := withReserve(t, new(durable.FS))
	if _, err := add(s, "name", "pixels"); !errors.Is(err, durable.ErrFull) {
		t.Errorf("a file that frees nothing: %v", err)
	}
	if _, err := borrow(s, strings.Repeat("x", testReserve)); !errors.Is(err, durable.ErrFull) || s.Room(testReserve, true) == nil {
		t.Errorf("a file that does not fit: %v", err)
	}
	for _, size := range []int{300_000, 0, 70_000, 5} {
		body := strings.Repeat("x", size)
		check(t, s.Room(int64(size), true))
		e, err := borrow(s, body)
		check(t, err)
		var found map[string]string
		if s, found = reopen(t, d); len(found) != 1 || found["name"] != body {
			t.Errorf("the entry of %d bytes is not found whole", size)
		}
		if _, err := borrow(s, "second"); !errors.Is(err, durable.ErrFull) || s.Room(1, true) == nil {
			t.Errorf("a second file: %v", err)
		}
		check(t, s.Remove(e.File))
		reserve, err := os.Open(s.reserve.path)
		check(t, err)
		if _, err := s.entryBefore(reserve, e.File, e.End); !IsDamage(err) {
			t.Errorf("a removed entry can still be opened: %v", err)
		}
		reserve.Close()
	}
}

func TestCopyMovesToTheReserveWhenTheDiskFillsUnderIt(t *testing.T) {
	body := strings.Repeat("0123456", 40_000)
	var free *atomic.Int64
	var writes atomic.Int64
	d, s, free := withReserve(t, faults.New(func(op durable.Op, path string) error {
		if op == durable.Write && strings.Contains(path, "/spool/") && writes.Add(1) == 2 {
			free.Store(0)
		}
		return nil
	}))
	free.Store(1 << 30)
	_, err := borrow(s, body)
	check(t, err)
	files, err := os.ReadDir(s.dir)
	check(t, err)
	if _, found := reopen(t, d); found["name"] != body || len(files) != 1 || writes.Load() != 2 {
		t.Errorf("after %d appends, the spool has %v", writes.Load(), files)
	}
}

func TestPowerCutLosesNeitherTheReserveNorItsEntry(t *testing.T) {
	body := strings.Repeat("x", 100_000)
	for n, died := 1, true; died; n++ {
		disk := faults.NewDisk(t.TempDir(), uint64(n))
		d, s, _ := withReserve(t, disk.FS())
		died = false
		disk.DieAt(n, func() { died = true })
		first, addErr := borrow(s, "first")
		removed := addErr == nil && s.Remove(first.File) == nil
		var second *Entry
		if removed {
			second, _ = borrow(s, body)
		}
		disk.Revive()
		check(t, disk.PowerCut())

		s, entries, err := scan(d)
		check(t, err)
		_, found := reopen(t, d)
		if second != nil && found["name"] != body || removed && found["name"] == "first" {
			t.Errorf("after a cut at change %d, %d entries are left", n, len(found))
		}
		for _, e := range entries {
			check(t, s.Remove(e.File))
		}
		if err := s.Room(300_000, true); err != nil {
			t.Errorf("after a cut at change %d: %v", n, err)
		}
	}
}
