package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/storage/db"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDB(t *testing.T, fsys *durable.FS) *db.DB {
	t.Helper()
	d, err := db.Open(t.TempDir(), db.Options{FS: fsys})
	check(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func scan(d *db.DB) (s *Spool, entries []*Entry, err error) {
	if s, err = Open(d, slog.New(slog.DiscardHandler)); err == nil {
		err = s.Scan(func(_ string, intact []*Entry) error {
			entries = append(entries, intact...)
			return nil
		})
	}
	return s, entries, err
}

// reopen returns the spool and its originals by their records.
func reopen(t *testing.T, d *db.DB) (*Spool, map[string]string) {
	t.Helper()
	s, entries, err := scan(d)
	check(t, err)
	originals := map[string]string{}
	for _, e := range entries {
		original, err := readAll(s, e)
		check(t, err)
		originals[string(e.Record)] = string(original)
	}
	return s, originals
}

func readAll(s *Spool, e *Entry) ([]byte, error) {
	r, _, err := s.Read(e.Location)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func add(s *Spool, record, body string) (*Entry, error) {
	draft, err := s.Create(strings.NewReader(body), false)
	if err != nil {
		return nil, err
	}
	return draft.Commit([]byte(record), "")
}

var body = strings.Repeat("plain pixels ", 10_000)

func TestEntriesAreEncryptedAndSurviveARestart(t *testing.T) {
	d := openDB(t, nil)
	s, _ := reopen(t, d)
	e, err := add(s, "secret name", body)
	check(t, err)
	_, err = add(s, "empty", "")
	check(t, err)
	stored, err := os.ReadFile(s.path(e.File))
	check(t, err)
	key := e.key.Reveal()
	for _, secret := range []string{"plain pixels", "secret name", string(key[:])} {
		if bytes.Contains(stored, []byte(secret)) {
			t.Errorf("the entry shows %q", secret)
		}
	}
	if _, got := reopen(t, d); len(got) != 2 || got["secret name"] != body {
		t.Errorf("%d entries came back, or not the same", len(got))
	}
	check(t, s.Remove(e.File))
	if _, got := reopen(t, d); len(got) != 1 {
		t.Errorf("%d entries after removing one of two", len(got))
	}
}

func TestFailureAtEachWrite(t *testing.T) {
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		d := openDB(t, p.FS)
		s, _ := reopen(t, d)
		p.Arm()
		_, err := add(s, "a", body)
		p.Disarm()
		if errors.Is(err, durable.ErrFull) != (p.Lasting && p.Hit() != "") {
			t.Errorf("got %v", err)
		}
		_, got := reopen(t, d)
		files, _ := os.ReadDir(s.dir)
		// A refused file may stay only if the disk would not even let it be removed.
		if len(files) != len(got) || got["a"] != body && (err == nil || len(got) > 0) || err != nil && !p.Lasting && len(got) > 0 {
			t.Errorf("%d files and %d entries after %v", len(files), len(got), err)
		}
	})
}

// No kill can show a missing sync, so their order is held here.
func TestEachStepIsSyncedBeforeTheNextReliesOnIt(t *testing.T) {
	var steps []durable.Op
	s, _ := reopen(t, openDB(t, faults.New(func(op durable.Op, _ string) error {
		steps = append(steps, op)
		return nil
	})))
	steps = nil
	e, err := add(s, "a", "a")
	check(t, err)
	check(t, s.Remove(e.File))
	if got, want := fmt.Sprintf("%q", steps), `["create" "write" "sync" "rename" "sync folder" "remove" "sync folder"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNearlyFullDiskIsLeftAlone(t *testing.T) {
	s, _ := reopen(t, openDB(t, &durable.FS{MinFree: math.MaxInt64 / 2}))
	for _, body := range []string{body, "small"} {
		if _, err := add(s, "a", body); !errors.Is(err, durable.ErrFull) {
			t.Errorf("%d bytes: got %v", len(body), err)
		}
	}
	if files, _ := os.ReadDir(s.dir); len(files) > 0 {
		t.Errorf("left %v", files)
	}
}

func TestDamagedEntryHoldsUpNoOther(t *testing.T) {
	d := openDB(t, nil)
	s, _ := reopen(t, d)
	e, err := add(s, "good", body)
	check(t, err)
	stored, err := os.ReadFile(s.path(e.File))
	check(t, err)
	for name, content := range map[string][]byte{"empty": nil, "cut": stored[:1000], "copied": stored, "footer": stored[len(stored)-footerSize:]} {
		check(t, os.WriteFile(s.path(name), content, 0o600))
		_, entries, err := scan(d)
		if _, statErr := os.Stat(s.path(name + damagedSuffix)); err != nil || statErr != nil || len(entries) != 1 {
			t.Errorf("%s: %d entries, %v, %v", name, len(entries), err, statErr)
		}
	}
	stored[70_000] ^= 1
	check(t, os.WriteFile(s.path(e.File), stored, 0o600))
	if _, err := readAll(s, e); !errors.Is(err, seal.ErrOpen) {
		t.Errorf("reading a flipped bit: %v", err)
	}
}

// burst commits a small entry for each of groups while the sync of each group's first is held up.
func burst(t *testing.T, groups ...string) (d *db.DB, entries []*Entry) {
	var hold atomic.Bool
	proceed := make(chan struct{})
	d = openDB(t, faults.New(func(op durable.Op, _ string) error {
		if op == durable.Sync && hold.Load() {
			<-proceed
		}
		return nil
	}))
	s, _ := reopen(t, d)
	hold.Store(true)
	entries = make([]*Entry, len(groups))
	var wg sync.WaitGroup
	for i, group := range groups {
		wg.Go(func() {
			draft, err := s.Create(strings.NewReader(body[:100*i]), false)
			if err == nil {
				entries[i], err = draft.Commit(fmt.Append(nil, i), group)
			}
			if err != nil {
				t.Error(err)
			}
		})
		synctest.Wait()
	}
	close(proceed)
	wg.Wait()
	return d, entries
}

func TestSmallEntriesOfOneGroupShareAFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, entries := burst(t, "a", "b", "a", "b", "a", "a")
		s, got := reopen(t, d)
		ids := map[string]bool{}
		for i, e := range entries {
			if want := []int{1, 1, 3, 1, 3, 3}[i]; e.Entries != want || ids[e.ID()] {
				t.Errorf("entry %d has the ID %s and is one of %d, want %d", i, e.ID(), e.Entries, want)
			}
			ids[e.ID()] = true
			if now, err := readAll(s, e); err != nil || string(now) != body[:100*i] || got[fmt.Sprint(i)] != string(now) {
				t.Errorf("entry %d is not its original, now or after a restart: %v", i, err)
			}
		}
		_, loaded, err := scan(d)
		check(t, err)
		for _, e := range loaded {
			delete(ids, e.ID())
		}
		if len(ids) > 0 {
			t.Errorf("a restart changed the IDs %v", ids)
		}
	})
}

func TestDamageInASharedFileCostsOneEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, entries := burst(t, "", "", "", "")
		s, _ := reopen(t, d)
		path := s.path(entries[1].File)
		stored, err := os.ReadFile(path)
		check(t, err)
		for at := range stored {
			damaged := bytes.Clone(stored)
			damaged[at] ^= 0x40
			check(t, os.WriteFile(path, damaged, 0o600))
			found, _ := s.load(entries[1].File)
			intact := slices.DeleteFunc(found, func(e *Entry) bool {
				_, err := readAll(s, e)
				return err != nil
			})
			if len(intact) != 2 {
				t.Fatalf("with byte %d of %d changed, %d of 3 entries can be read", at, len(stored), len(intact))
			}
		}
		if _, got := reopen(t, d); len(got) != 3 {
			t.Errorf("%d entries after a restart, want the first file's and two of the second's", len(got))
		}
	})
}

func TestScratchIsEncryptedAndLeavesNoFile(t *testing.T) {
	s, _ := reopen(t, openDB(t, nil))
	scratch, err := s.NewScratch()
	check(t, err)
	defer scratch.Close()
	blocks := []string{body, "", "plain"}
	for _, block := range blocks {
		check(t, scratch.Append([]byte(block)))
	}
	for i, want := range slices.Backward(blocks) {
		if got, err := scratch.Block(i); err != nil || string(got) != want {
			t.Errorf("block %d has %d bytes: %v", i, len(got), err)
		}
	}
	stored, err := io.ReadAll(io.NewSectionReader(scratch.file, 0, math.MaxInt64))
	if err != nil || len(stored) < len(body) || bytes.Contains(stored, []byte("plain")) {
		t.Errorf("the file has %d bytes, or shows its content: %v", len(stored), err)
	}
	if files, _ := os.ReadDir(s.dir); len(files) > 0 {
		t.Errorf("left %v", files)
	}
}
