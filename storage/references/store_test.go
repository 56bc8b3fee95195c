package references

import (
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/storage/db"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, limit int64) Options {
	d, err := db.Open(t.TempDir(), db.Options{})
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return Options{DB: d, Folder: "references", Budget: codec.NewBudget(64 << 20), Limit: limit, Log: slog.New(slog.DiscardHandler)}
}

// learn codes a picture whose scene is large enough for a file of its own.
func learn(t *testing.T, from *codec.Reference, shelf codec.Shelf) *codec.Result {
	file := fmt.Appendf(nil, "P5 600 500 255\n")
	for i := range 600 * 500 {
		file = append(file, byte(i%600/3+i*i>>9%7))
	}
	opt := codec.EncodeOptions{Reference: from, Learn: true, Disk: codec.Disk{Shelf: shelf}}
	result, err := codec.EncodeImage(t.Context(), container.InMemory(file), opt, func(codec.Frame) error { return nil })
	must(t, err)
	result.Close()
	return result
}

func TestALargeReferenceOfVersion1IsMovedOnceAndStillServes(t *testing.T) {
	opt, key, ref := options(t, 1<<30), Key{Source: 1}, learn(t, nil, nil).Next
	d := newDisk(opt)
	must(t, os.MkdirAll(d.dir, 0o700))
	out, err := os.Create(d.path(key, current, file{id: ref.ID()}))
	must(t, err)
	_, err = d.fill(out, key, ref) // With its scene in memory, that is version 1.
	must(t, err)
	must(t, out.Close())

	var names string
	for run := range 2 {
		use := Open(opt).Use(key)
		got := use.Get(ref.ID())
		if got == nil || len(got.Files()) != 1 || !learn(t, got, use.Shelf()).Referenced {
			t.Fatalf("in run %d it gives %v", run, got)
		}
		use.End()
		entries, _ := os.ReadDir(d.dir)
		if len(entries) != 2 || run > 0 && fmt.Sprint(entries) != names {
			t.Fatalf("after run %d the folder has %v, and before it %s", run, entries, names)
		}
		names = fmt.Sprint(entries)
	}
}

func TestScenesThatNoReferenceNamesGoAtTheNextStart(t *testing.T) {
	opt := options(t, 1<<30)
	s := Open(opt)
	must(t, learn(t, nil, nil).Next.Shelve(s.Use(Key{Source: 1}).Shelf())) // and then the power goes
	before, _ := os.ReadDir(s.dir)
	after := Open(opt)
	if left, _ := os.ReadDir(s.dir); len(before) != 1 || len(left) != 0 || after.used != 0 {
		t.Errorf("of %v, %v are left, and %d bytes are counted", before, left, after.used)
	}
}

func TestASourceWhoseScenesPassTheLimitIsDeclined(t *testing.T) {
	ref, key := learn(t, nil, nil).Next, Key{Source: 1}
	s := Open(options(t, 1<<30))
	s.Put(key, ref, true)
	s.Save()
	s.limit = s.used - 1
	use := s.Use(key)
	must(t, learn(t, nil, nil).Next.Shelve(use.Shelf()))
	use.End()
	if left, _ := os.ReadDir(s.dir); s.Wanted(key, false) || len(left) > 0 {
		t.Errorf("it is still wanted, or has left %v", left)
	}
}
