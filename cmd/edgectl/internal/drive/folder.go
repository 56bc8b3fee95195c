package drive

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
)

// top is the one name that edged takes on a drive.
const top = "edged-drive"

// A Kind is what an item on the drive holds. It begins the item's name.
type Kind string

// The kinds.
const (
	Key    Kind = "k" // the writer's sealing key
	File   Kind = "f" // an attempt at a transfer
	Answer Kind = "r" // the answer to the reader's File of the same name
)

// An Item is a run of messages on the drive.
type Item struct {
	Kind Kind
	Name string
}

func (it Item) String() string { return string(it.Kind) + it.Name }

// KeyItem is where a Folder has its writer's key.
var KeyItem = Item{Key, "ey"}

// A Folder holds what one node has written on a drive for another. All names in
// it are short, and of lower-case letters and digits, to suit FAT.
type Folder struct {
	drive    *os.Root // so that no link on a drive leads off it
	dir      string
	key      seal.Secret
	partSize int64
}

// NewFolder touches nothing yet. The folder's key follows from the two IDs, which are
// not on the drive. It finds damage, and hides who the nodes are from a stranger.
// It is no secret from those who know both: the messages have their own seals.
func NewFolder(drive *os.Root, from, to identity.ID) *Folder {
	key := seal.SecretFrom(sha256.Sum256(slices.Concat([]byte("edged drive v1"), from[:], to[:])))
	name := key.MAC("folder")
	return &Folder{drive: drive, dir: path.Join(top, hex.EncodeToString(name[:8])), key: key, partSize: 1 << 30}
}

// Path returns where an item begins, within the drive.
func (f *Folder) Path(it Item) string { return f.part(it, 0) }

func (f *Folder) part(it Item, n int) string { return fmt.Sprintf("%s/%s.%03d", f.dir, it, n) }

// FileItem names the item of a transfer. Items are imported in the order of their places.
func (f *Folder) FileItem(place int, id string) Item {
	return Item{File, fmt.Sprintf("%07d%s", place, f.mark(id))}
}

const markSize = 12

func (f *Folder) mark(id string) string {
	sum := f.key.MAC("transfer", []byte(id))
	return hex.EncodeToString(sum[:])[:markSize]
}

// Exists reports whether anything has been written here.
func (f *Folder) Exists() bool {
	_, err := f.drive.Stat(f.dir)
	return !errors.Is(err, fs.ErrNotExist)
}

// List returns the items of a kind, in order. It passes over what other systems leave on a drive.
func (f *Folder) List(kind Kind) (items []Item, err error) {
	entries, err := fs.ReadDir(f.drive.FS(), f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		stem, _, _ := strings.Cut(strings.ToLower(entry.Name()), ".")
		if name, ok := strings.CutPrefix(stem, string(kind)); ok && entry.Type().IsRegular() {
			items = append(items, Item{kind, name})
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(items), err
}

// Remove deletes an item, if it is there.
func (f *Folder) Remove(it Item) error {
	for n := 0; ; n++ {
		if err := f.drive.Remove(f.part(it, n)); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// KeepFiles deletes every File but those of some transfers.
func (f *Folder) KeepFiles(ids []string) error {
	keep := map[string]bool{}
	for _, id := range ids {
		keep[f.mark(id)] = true
	}
	items, err := f.List(File)
	for _, it := range items {
		if !keep[it.Name[max(0, len(it.Name)-markSize):]] {
			err = cmp.Or(err, f.Remove(it))
		}
	}
	return err
}

// Sync makes the names that were made and removed here last. Call it before the drive is pulled.
func (f *Folder) Sync() error {
	if !f.Exists() {
		return nil
	}
	for _, dir := range []string{f.dir, top, "."} {
		if err := new(durable.FS).SyncDir(path.Join(f.drive.Name(), dir)); err != nil {
			return err
		}
	}
	return nil
}
