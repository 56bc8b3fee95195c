package durable_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

func TestWriteFileLeavesOldOrNew(t *testing.T) {
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		path := filepath.Join(t.TempDir(), "file")
		if err := p.FS.WriteFile(path, []byte("old")); err != nil {
			t.Fatal(err)
		}
		p.Arm()
		err := p.FS.WriteFile(path, []byte("new content"))
		got, _ := os.ReadFile(path)
		if string(got) != "new content" && (err == nil || string(got) != "old") {
			t.Errorf("the file holds %q after %v", got, err)
		}
		if failed := p.Hit() != ""; failed != (err != nil) || errors.Is(err, durable.ErrFull) != (failed && p.Lasting) {
			t.Errorf("got %v after a failure at %q", err, p.Hit())
		}
	})
}

func TestRenameNewNeverReplaces(t *testing.T) {
	var f durable.FS
	t.Chdir(t.TempDir())
	if err := errors.Join(f.WriteFile("a", []byte("a")), f.WriteFile("b", []byte("b"))); err != nil {
		t.Fatal(err)
	}
	if err := f.RenameNew("a", "b"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("renaming onto a file: %v", err)
	}
	if err := f.RenameNew("a", "c"); err != nil {
		t.Error(err)
	}
	if b, _ := os.ReadFile("b"); string(b) != "b" {
		t.Errorf("b holds %q", b)
	}
}

func TestCallersDuringASyncShareTheNextOne(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var syncs, returned atomic.Int32
		proceed := make(chan struct{})
		f := faults.New(func(durable.Op, string) error {
			syncs.Add(1)
			<-proceed
			return nil
		})
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				if err := f.SyncDir(dir); err != nil {
					t.Error(err)
				}
				returned.Add(1)
			})
			synctest.Wait()
		}
		proceed <- struct{}{}
		synctest.Wait()
		if n := returned.Load(); n != 1 {
			t.Errorf("%d callers returned after a sync that began before nine of them came", n)
		}
		close(proceed)
		wg.Wait()
		if n := syncs.Load(); n != 2 {
			t.Errorf("%d syncs, want 2", n)
		}
	})
}

func TestRoomKeepsMinFree(t *testing.T) {
	if err := new(durable.FS).Room(t.TempDir(), 1); err != nil {
		t.Error(err)
	}
	if err := (&durable.FS{MinFree: math.MaxInt64 / 2}).Room(t.TempDir(), 1); !errors.Is(err, durable.ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
}

func TestDiscardFreesItsRangeAndNoOther(t *testing.T) {
	const part = 1 << 20
	file, err := new(durable.FS).Create(filepath.Join(t.TempDir(), "file"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	want := bytes.Repeat([]byte{7}, 3*part)
	if _, err := file.Write(want); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(file.Sync(), file.Discard(part, part), file.Discard(0, 0)); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(file.Name())
	if bytes.Equal(got, want) {
		t.Skip("this file system has no holes")
	}
	clear(want[part : 2*part])
	info, _ := os.Stat(file.Name())
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; !bytes.Equal(got, want) || used > 2*part+part/2 {
		t.Errorf("the file takes %d bytes, or differs outside the range", used)
	}
}

func TestMkdirAllLastsThoughAnEarlierCallWasKilled(t *testing.T) {
	for n := 1; n <= 4; n++ {
		path, disk := filepath.Join(t.TempDir(), "a", "b"), faults.NewDisk(t.TempDir(), 1)
		disk.DieAt(n, func() {})
		_ = disk.FS().MkdirAll(path, 0o700)
		disk.Revive()
		err := errors.Join(disk.FS().MkdirAll(path, 0o700), disk.LoseAll())
		if _, gone := os.Stat(path); err != nil || gone != nil {
			t.Errorf("after a kill at change %d: %v, %v", n, err, gone)
		}
	}
}
