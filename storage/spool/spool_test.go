package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"
	"testing"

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

// reopen returns the spool and its originals by their records.
func reopen(t *testing.T, d *db.DB) (*Spool, map[string]string) {
	t.Helper()
	s, entries, err := Open(d, slog.New(slog.DiscardHandler))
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
	r, err := s.Read(e)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func add(s *Spool, record, body string) (*Entry, error) {
	draft, err := s.Create(strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return draft.Commit([]byte(record))
}

var body = strings.Repeat("plain pixels ", 10_000)

func TestEntriesAreEncryptedAndSurviveARestart(t *testing.T) {
	d := openDB(t, nil)
	s, _ := reopen(t, d)
	e, err := add(s, "secret name", body)
	check(t, err)
	_, err = add(s, "empty", "")
	check(t, err)
	stored, err := os.ReadFile(s.path(e.ID))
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
	check(t, s.Remove(e.ID))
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
	s, _ := reopen(t, openDB(t, &durable.FS{Fault: func(op durable.Op, _ string) error {
		steps = append(steps, op)
		return nil
	}}))
	steps = nil
	e, err := add(s, "a", "a")
	check(t, err)
	check(t, s.Remove(e.ID))
	if got, want := fmt.Sprintf("%q", steps), `["create" "write" "write" "sync" "rename" "sync folder" "remove" "sync folder"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNearlyFullDiskIsLeftAlone(t *testing.T) {
	s, _ := reopen(t, openDB(t, &durable.FS{MinFree: math.MaxInt64 / 2}))
	if _, err := add(s, "a", body); !errors.Is(err, durable.ErrFull) {
		t.Errorf("got %v", err)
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
	stored, err := os.ReadFile(s.path(e.ID))
	check(t, err)
	for name, content := range map[string][]byte{"empty": nil, "cut": stored[:1000], "copied": stored, "footer": stored[len(stored)-footerSize:]} {
		check(t, os.WriteFile(s.path(name), content, 0o600))
		_, entries, err := Open(d, slog.New(slog.DiscardHandler))
		if _, statErr := os.Stat(s.path(name + damagedSuffix)); err != nil || statErr != nil || len(entries) != 1 {
			t.Errorf("%s: %d entries, %v, %v", name, len(entries), err, statErr)
		}
	}
	stored[70_000] ^= 1
	check(t, os.WriteFile(s.path(e.ID), stored, 0o600))
	if _, err := readAll(s, e); !errors.Is(err, seal.ErrOpen) {
		t.Errorf("reading a flipped bit: %v", err)
	}
}
