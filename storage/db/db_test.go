package db

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

var peers, history = Vital("peers"), Plain("history")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts Options) *DB {
	t.Helper()
	d, err := Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func put(d *DB, b Bucket, key, value string) error {
	return d.Update(func(tx *Tx) error {
		tx.Put(b, []byte(key), []byte(value))
		return nil
	})
}

func contents(t *testing.T, d *DB, b Bucket) map[string]string {
	t.Helper()
	all := map[string]string{}
	check(t, d.View(func(tx *Tx) error {
		for key, value := range tx.Scan(b, nil) {
			all[string(key)] = string(value)
		}
		return nil
	}))
	return all
}

func TestSecondDaemonIsRefused(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, Options{})
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), "--dir") {
		t.Errorf("got %v", err)
	}
	check(t, d.Close())
	if err := put(d, peers, "a", "b"); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	again := open(t, dir, Options{})
	if again.Identity().ID() != d.Identity().ID() || again.Epoch() != d.Epoch() || again.Run() != d.Run()+1 {
		t.Error("a restart must keep the identity and the epoch, and count the run")
	}
}

// Random changes, some undone by an error, with restarts and losses of the database in between.
func TestAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	d := open(t, dir, Options{})
	model := map[Bucket]map[string]string{peers: {}, history: {}}
	errUndo := errors.New("undo")
	for step := range 150 {
		b := []Bucket{peers, history}[random.IntN(2)]
		next, undo := maps.Clone(model[b]), random.IntN(5) == 0
		err := d.Update(func(tx *Tx) error {
			for range random.IntN(60) {
				key, value := fmt.Sprintf("%03d", random.IntN(400)), strings.Repeat("v", random.IntN(4)*500)
				tx.Put(b, []byte(key), []byte(value))
				next[key] = value
			}
			for range random.IntN(20) {
				key, value := fmt.Sprintf("%03d", random.IntN(400)), strings.Repeat("v", random.IntN(4)*500)
				if tx.DeleteIf(b, []byte(key), []byte(value)); next[key] == value {
					delete(next, key)
				}
			}
			for key := range tx.Scan(b, fmt.Appendf(nil, "%d", random.IntN(10))) {
				tx.Delete(b, key)
				delete(next, string(key))
			}
			var forward, backward []string
			for key := range tx.From(b, nil) {
				forward = append(forward, string(key))
			}
			for key := range tx.Backward(b) {
				backward = append(backward, string(key))
			}
			slices.Reverse(backward)
			if want := slices.Sorted(maps.Keys(next)); !slices.Equal(forward, want) || !slices.Equal(backward, want) {
				t.Errorf("step %d: walked %d keys and %d back, want %d", step, len(forward), len(backward), len(want))
			}
			if undo {
				return errUndo
			}
			return nil
		})
		if !undo {
			check(t, err)
			model[b] = next
		} else if !errors.Is(err, errUndo) {
			t.Fatal(err)
		}
		if n := random.IntN(30); n < 2 {
			check(t, d.Close())
			if n == 0 {
				check(t, os.Remove(filepath.Join(dir, dbFile)))
				clear(model[history])
			}
			d = open(t, dir, Options{})
		}
		if !maps.Equal(contents(t, d, b), model[b]) {
			t.Fatalf("step %d: %s differs from the model", step, b.name)
		}
	}
}

func TestWaitingUpdatesShareACommitButNotAFailure(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var commits atomic.Int32
		d := open(t, dir, Options{FS: faults.New(func(op durable.Op, path string) error {
			if op == durable.Sync && filepath.Base(path) == dbFile {
				commits.Add(1)
			}
			return nil
		})})
		commits.Store(0)
		var wg sync.WaitGroup
		proceed := make(chan struct{})
		wg.Go(func() { _ = d.Update(func(*Tx) error { <-proceed; return nil }) })
		synctest.Wait()
		for i := range 50 {
			wg.Go(func() {
				// An empty key is bbolt's error, and must undo the Put before it.
				err := d.Update(func(tx *Tx) error {
					tx.Put(peers, []byte{byte(i)}, nil)
					tx.Put(history, make([]byte, i%2), nil)
					return nil
				})
				if (err != nil) != (i%2 == 0) {
					t.Errorf("update %d: %v", i, err)
				}
			})
		}
		synctest.Wait()
		close(proceed)
		wg.Wait()
		if n, kept := commits.Load(), len(contents(t, d, peers)); n != 1 || kept != 25 {
			t.Errorf("%d commits kept %d records, want 1 and 25", n, kept)
		}
	})
}

func TestSecondCopyStaysSmall(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, Options{})
	for i := range 50 {
		check(t, put(d, peers, "a", strings.Repeat("x", 100_000+i)))
	}
	info, err := os.Stat(filepath.Join(dir, copyFile))
	check(t, err)
	if info.Size() > copySlack+500_000 {
		t.Errorf("the copy of 100 kB takes %d bytes", info.Size())
	}
}

func TestFailureAtEachWrite(t *testing.T) {
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		dir := filepath.Join(t.TempDir(), "data")
		p.Arm()
		first, err := Open(dir, Options{FS: p.FS})
		var stored []string
		if err == nil {
			for _, key := range []string{"a", "b"} {
				if put(first, peers, key, key) == nil {
					stored = append(stored, key)
				}
			}
			_, _ = first.Rotate()
			check(t, first.Close())
		}
		p.Disarm()

		// Once from the database, and once from the second copy.
		for range 2 {
			d := open(t, dir, Options{})
			if first != nil && (d.Identity().ID() != first.Identity().ID() || d.SealKey().Public().Counter() < first.SealKey().Public().Counter()) {
				t.Error("keys that were in use are gone")
			}
			for _, key := range stored {
				if contents(t, d, peers)[key] != key {
					t.Errorf("%s was stored and is gone", key)
				}
			}
			check(t, d.Close())
			check(t, os.Remove(filepath.Join(dir, dbFile)))
		}
	})
}

func TestRotateKeepsCurrentAndPrevious(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, Options{})
	for range 2 {
		_, err := d.Rotate()
		check(t, err)
	}
	check(t, d.Close())
	again := open(t, dir, Options{})
	if again.SealKeyFor(1) != nil || again.SealKey() != again.SealKeyFor(3) || again.StoreKey().Reveal() != d.StoreKey().Reveal() {
		t.Error("key 1 must be gone, key 3 current, and the store key the same")
	}
	if !bytes.Equal(again.SealKeyFor(2).Public().Bytes(), d.SealKeyFor(2).Public().Bytes()) {
		t.Error("the previous key changed")
	}
}
