package peers

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/storage/db"
)

func openOn(t *testing.T, dir string, fsys *durable.FS) *Store {
	t.Helper()
	d, err := db.Open(dir, db.Options{FS: fsys})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	s, err := Open(d, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestLostEvictionLeavesThePeerUntrusted(t *testing.T) {
	dir, liar, later, listed := t.TempDir(), identity.ID{1}, identity.ID{2}, identity.ID{3}
	s := openOn(t, dir, nil)
	err := errors.Join(s.Add(Peer{Name: "liar", ID: liar}), s.Evict(liar, "it lied"), s.Add(Peer{Name: "later", ID: later}), s.db.Close())
	for _, name := range []string{"edged.db", "edged.copy"} {
		content, readErr := os.ReadFile(filepath.Join(dir, name))
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll(content, []byte("it lied"), []byte("it died")), 0o600))
	}
	s = openOn(t, dir, nil)
	if err := errors.Join(err, s.Add(Peer{Name: "listed", ID: listed, Listing: Listing{Paired: true}})); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[identity.ID]error{liar: ErrEvicted, later: nil, listed: ErrEvicted} {
		if _, err := s.Trusted(id); !errors.Is(err, want) {
			t.Errorf("peer %d: got %v, want %v", id[0], err, want)
		}
	}
	if said := s.db.Repaired(); !strings.Contains(said, "reinstate liar") {
		t.Errorf("the report is %q", said)
	}
}

func TestFailedSaveOfCountersIsRepeated(t *testing.T) {
	dir, id, full := t.TempDir(), identity.ID{1}, false
	s := openOn(t, dir, faults.New(func(durable.Op, string) error {
		if full {
			return syscall.ENOSPC
		}
		return nil
	}))
	if err := s.Add(Peer{Name: "a", ID: id}); err != nil {
		t.Fatal(err)
	}
	s.Meter(id).In.Add(500)
	if full = true; s.SaveStats(0) == nil {
		t.Fatal("the save did not fail")
	}
	full = false
	if err := errors.Join(s.SaveStats(0), s.db.Close()); err != nil {
		t.Fatal(err)
	}
	if got := openOn(t, dir, nil).Stats(id).BytesIn; got != 500 {
		t.Errorf("%d bytes were saved", got)
	}
}
