package faults_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
)

// outcomes returns each state that power cuts after change leave a folder in,
// which starts with the file "old". Runs of a byte are shown as one.
func outcomes(t *testing.T, skip func(string) bool, change func(f *durable.FS) error) []string {
	seen, root := map[string]bool{}, t.TempDir()
	for seed := range uint64(50) {
		dir := filepath.Join(root, fmt.Sprint(seed))
		if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "old"), []byte("o"), 0o600)); err != nil {
			t.Fatal(err)
		}
		t.Chdir(dir)
		disk := faults.NewDisk(root+"/..", seed)
		disk.Skip = skip
		if err := errors.Join(change(disk.FS()), disk.PowerCut()); err != nil {
			t.Fatal(err)
		}
		var state []string
		_ = fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, _ error) error {
			if data, _ := os.ReadFile(path); !entry.IsDir() {
				state = append(state, path+"="+strings.ReplaceAll(string(slices.Compact(data)), "\x00", "_"))
			}
			return nil
		})
		seen[strings.Join(state, " ")] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func write(f *durable.FS, path, text string, sync bool) error {
	file, err := f.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.Write([]byte(text)); err == nil && sync {
		err = file.Sync()
	}
	return err
}

func TestAPowerCutLosesWhatIsNotSyncedAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		change func(f *durable.FS) error
		want   []string
	}{
		"replace": {func(f *durable.FS) error { return f.WriteFile("old", []byte("n")) }, []string{"old=n"}},
		"name":    {func(f *durable.FS) error { return write(f, "a", "n", true) }, []string{"a=n old=o", "old=o"}},
		"content": {
			func(f *durable.FS) error { return errors.Join(write(f, "a", "n", false), f.SyncDir(".")) },
			[]string{"a= old=o", "a=_ old=o", "a=n old=o"},
		},
		"overwrite": {func(f *durable.FS) error { return write(f, "old", "n", false) }, []string{"old=n", "old=o"}},
		"rename": {
			func(f *durable.FS) error { return errors.Join(write(f, "a", "n", true), f.Rename("a", "old")) },
			[]string{"a=n old=o", "old=n", "old=o"},
		},
		"two names": {
			func(f *durable.FS) error { return errors.Join(write(f, "a", "n", true), f.Remove("old")) },
			[]string{"", "a=n", "a=n old=o", "old=o"},
		},
		"folder": {
			func(f *durable.FS) error {
				return errors.Join(f.Mkdir("d", 0o700), f.Rename("old", "d/a"), f.SyncDir("d"))
			},
			[]string{"", "d/a=o"},
		},
		"a folder that is removed and made again": {
			func(f *durable.FS) error {
				return errors.Join(os.MkdirAll("p/d", 0o700), os.Rename("old", "p/d/a"), f.Remove("p/d/a"), f.Remove("p/d"), f.SyncDir("p"), f.Mkdir("p/d", 0o700))
			},
			[]string{""},
		},
	} {
		if got := outcomes(t, nil, c.change); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPowerCutTearsAWrite(t *testing.T) {
	got := outcomes(t, nil, func(f *durable.FS) error {
		return errors.Join(write(f, "a", strings.Repeat("n", 3000), false), f.SyncDir("."))
	})
	if !slices.ContainsFunc(got, regexp.MustCompile("n_n").MatchString) {
		t.Errorf("no hole in %q", got)
	}
}

func TestReplaceNeedsBothItsSyncs(t *testing.T) {
	replace := func(f *durable.FS) error { return f.WriteFile("old", []byte("n")) }
	sites := map[string]bool{}
	outcomes(t, func(site string) bool { sites[site] = true; return false }, replace)
	if len(sites) != 2 {
		t.Fatalf("the sites are %v", sites)
	}
	for skipped := range sites {
		if got := outcomes(t, func(site string) bool { return site == skipped }, replace); len(got) < 2 {
			t.Errorf("without %s there is only %q", skipped, got)
		}
	}
}
