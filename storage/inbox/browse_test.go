package inbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/storage/db"
)

func TestBrowsing(t *testing.T) {
	in := open(t, t.TempDir(), new(durable.FS), Options{})
	folders := []string{"a", "a/<b>", "a/<b>/c", "a/<b>.d", "a/z", "a-b", "ab", "e/a"}
	var present []Arrival
	check(t, in.db.Update(func(tx *db.Tx) error {
		// Most are in one folder, and have been taken away.
		for i := range db.PageSize + 500 {
			a := Arrival{Seq: uint64(3*i + 1), Name: "a/", Path: fmt.Sprint("a/f", i), Time: modified.Add(time.Duration(i) * time.Hour)}
			if i < 20 || i > db.PageSize+480 {
				a.Path = fmt.Sprint(folders[i%len(folders)], "/f", i)
				check(t, os.MkdirAll(filepath.Dir(in.path(a.Path)), 0o700))
				check(t, os.WriteFile(in.path(a.Path), nil, 0o600))
				present = append(present, a)
			}
			check(t, index(tx, a))
			in.lastSeq = a.Seq
		}
		return nil
	}))

	for _, s := range []Selection{{}, {Oldest: true}, {Folder: "a"}, {Folder: "a/<b>"}, {Folder: "e", Oldest: true}, {Folder: "none"}} {
		var got, want []string
		for _, a := range present {
			if s.Folder == "" || strings.HasPrefix(a.Path, s.Folder+"/") {
				want = append(want, a.Path)
			}
		}
		for s.Limit = 7; ; {
			found, err := in.Select(s)
			check(t, err)
			if len(found) == 0 || len(found) > s.Limit {
				break
			}
			for _, a := range found {
				if got = append(got, a.Path); s.Oldest {
					s.After = a.Seq
				} else {
					s.Before = a.Seq
				}
			}
		}
		if !s.Oldest {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: paged through %q, want %q", s, got, want)
		}
	}

	for _, c := range []struct{ folder, from, want string }{
		{"", "", "a-b a ab"}, {"", "a", "a ab e"}, {"a", "", "<b>.d <b> z"}, {"a/<b>", "", "c"}, {"ab", "", ""},
	} {
		names, err := in.Folders(c.folder, c.from, 3)
		if check(t, err); strings.Join(names, " ") != c.want {
			t.Errorf("the folders in %q from %q are %q, want %s", c.folder, c.from, names, c.want)
		}
	}
}
