package inbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/storage/db"
)

// A reader follows the inbox as `edgectl inbox --since` does.
type reader struct {
	since uint64
	names map[uint64]string // all that it has been shown
}

func (r *reader) expect(t *testing.T, in *Inbox, want ...string) {
	t.Helper()
	var got []string
	for a, err := range in.Arrivals(r.since) {
		check(t, err)
		if old := r.names[a.Seq]; old != "" && old != a.Name {
			t.Errorf("number %d was %s and is now %s", a.Seq, old, a.Name)
		}
		got, r.since, r.names[a.Seq] = append(got, a.Name), a.Seq, a.Name
	}
	for _, name := range want {
		if !slices.Contains(got, name) {
			t.Errorf("missed %s, and got %v", name, got)
		}
	}
	for a := range in.Arrivals(r.since) {
		t.Errorf("%s is listed again", a.Name)
	}
}

// The clock stands still throughout.
func TestReaderMissesNothingWhenTheFolderGoesBack(t *testing.T) {
	for _, how := range []string{"restore", "copy"} {
		synctest.Test(t, func(t *testing.T) {
			in, r := open(t, t.TempDir(), nil, Options{}), &reader{names: map[uint64]string{}}
			counter := uint64(0)
			arrive := func(n int) (names []string) {
				for range n {
					counter++
					names = append(names, fmt.Sprint("f", counter))
					check(t, receive(in, counter, counter, names[len(names)-1], "x"))
				}
				return names
			}
			r.expect(t, in, arrive(1)...)
			var backup bytes.Buffer
			saved := t.TempDir()
			check(t, errors.Join(in.db.Backup(&backup), os.CopyFS(saved, os.DirFS(in.db.Dir()))))
			r.expect(t, in, arrive(2)...)
			for round := range 12 {
				dir := t.TempDir()
				if how == "copy" {
					check(t, os.CopyFS(dir, os.DirFS(saved)))
				} else {
					_, err := db.Restore(dir, bytes.NewReader(backup.Bytes()), db.Options{})
					check(t, err)
				}
				in = open(t, dir, nil, Options{})
				names := arrive(3)
				if round%2 == 1 { // a second jump before the reader looks
					in = restart(t, in, false)
					check(t, errors.Join(in.db.Close(), os.Truncate(filepath.Join(dir, "id"), 0)))
					in = open(t, dir, nil, Options{})
					names = append(names, arrive(1)...)
				}
				r.expect(t, in, names...)
			}
		})
	}
}

func TestNumbersGoOnAfterARestart(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	check(t, receive(in, 1, 1, "a", "a"))
	in = restart(t, in, false)
	if check(t, receive(in, 2, 2, "b", "b")); in.Last() <= minSkip || in.Last() > 2+minSkip+skipSpread {
		t.Errorf("the second file has number %d", in.Last())
	}
	if in.Resume(1) != 1 || in.Resume(in.Last()) != in.Last() {
		t.Error("a reader's place is lost")
	}
	(&reader{since: in.Last() + 50, names: map[uint64]string{}}).expect(t, in, "a", "b")
}

func TestIndexIsConsistentAfterAPartialSalvage(t *testing.T) {
	faults.Each(t, func(t *testing.T, p *faults.Plan) {
		in := open(t, t.TempDir(), nil, Options{})
		for i, name := range []string{"a", "damaged", "c"} {
			check(t, receive(in, uint64(i), uint64(i), name, name))
		}
		check(t, in.db.Close())
		file := filepath.Join(in.db.Dir(), "edged.db")
		content, err := os.ReadFile(file)
		check(t, errors.Join(err, os.WriteFile(file, bytes.ReplaceAll(content, []byte(`"damaged"`), []byte(`"dam ged"`)), 0o600)))
		d, err := db.Open(in.db.Dir(), db.Options{FS: p.FS})
		check(t, err)
		p.Arm()
		_, _ = Open(d, Options{})
		p.Disarm()
		check(t, d.Close())

		in = open(t, d.Dir(), nil, Options{})
		holds(t, in, "a", "damaged", "c")
		if a, err := in.Get(3); err != nil || a.Name != "c" || a.Peer != cam {
			t.Errorf("an intact arrival is now %+v, %v", a, err)
		}
		if used, err := in.used(cam); used != 2 || err != nil {
			t.Errorf("%d bytes count against the quota, %v", used, err)
		}
	})
}

func TestRebuildListsManyFilesOldestFirst(t *testing.T) {
	dir := t.TempDir()
	const count = smallInbox + 100
	check(t, os.MkdirAll(filepath.Join(dir, "inbox/cam"), 0o700))
	for i := range count {
		file := filepath.Join(dir, "inbox/cam", fmt.Sprint(i))
		check(t, errors.Join(os.WriteFile(file, nil, 0o600), os.Chtimes(file, modified, time.Unix(int64(i-5), 0))))
	}
	in, n := open(t, dir, nil, Options{}), 0
	for a, err := range in.Arrivals(0) {
		if check(t, err); a.Name != fmt.Sprint(n) {
			t.Fatalf("%s is in place %d", a.Name, n)
		}
		n++
	}
	before, _, _ := in.Totals()
	removed, err := in.Remove("cam")
	if after, _, _ := in.Totals(); n != count || before != count || removed != count || after != 0 || err != nil {
		t.Errorf("listed %d, counted %d, removed %d and left %d: %v", n, before, removed, after, err)
	}
}

func TestTotalsLeaveOutFilesThatWereMovedAway(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	check(t, errors.Join(receive(in, 1, 1, "a", "1"), receive(in, 2, 2, "b", "22")))
	here, away := in.path("cam/a"), filepath.Join(t.TempDir(), "a")
	for _, want := range []int64{2, 1, 2} {
		if files, bytes, err := in.Totals(); files != want || bytes != want+1 || err != nil {
			t.Errorf("%d files of %d bytes, want %d: %v", files, bytes, want, err)
		}
		check(t, os.Rename(here, away))
		here, away = away, here
	}
}
