package drive

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/edged/edged/crypto/identity"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var messages = [][]byte{[]byte("first"), bytes.Repeat([]byte("second"), 20), []byte("third")}

// written returns a folder with an item in several parts.
func written(t *testing.T) (*Folder, Item) {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() { root.Close() })
	f := NewFolder(root, identity.ID{1}, identity.ID{2})
	f.partSize = 150
	it := f.FileItem(0, "job")
	_, err = f.Write(it, func(put func([]byte) error) error {
		return errors.Join(put(messages[0]), put(messages[1]), put(messages[2]))
	})
	must(t, err)
	return f, it
}

func read(f *Folder, it Item) (got [][]byte, err error) {
	err = f.Read(it, func(m []byte) error { got = append(got, m); return nil })
	return got, err
}

func TestEveryCutAndEveryChangedByteIsFound(t *testing.T) {
	f, it := written(t)
	if got, err := read(f, it); err != nil || !slices.EqualFunc(got, messages, bytes.Equal) {
		t.Fatalf("got %q, %v", got, err)
	}
	for n := range 2 {
		whole, err := f.drive.ReadFile(f.part(it, n))
		must(t, err)
		for i := range whole {
			changed := slices.Clone(whole)
			changed[i] ^= 0x40
			for _, content := range [][]byte{whole[:i], changed} {
				must(t, f.drive.WriteFile(f.part(it, n), content, 0o666))
				got, err := read(f, it)
				if !errors.Is(err, ErrDamaged) || !slices.EqualFunc(got, messages[:len(got)], bytes.Equal) {
					t.Fatalf("part %d, byte %d of %d: got %q, %v", n, i, len(content), got, err)
				}
			}
		}
		must(t, f.drive.WriteFile(f.part(it, n), whole, 0o666))
	}
}

func TestKeepFilesRemovesAllPartsOfTheOthers(t *testing.T) {
	f, it := written(t)
	for _, keep := range []string{"job", "other"} {
		must(t, f.KeepFiles([]string{keep}))
		if items, err := f.List(File); err != nil || slices.Contains(items, it) != (keep == "job") {
			t.Errorf("keeping %s left %v, %v", keep, items, err)
		}
	}
}
