package references

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
)

// A role is what one of a source's files is for.
type role int

const (
	ahead    role = iota // the newest reference, which memory had no room for
	current              // empty if the source is only known to exist
	previous             // for a sender that was stopped before it could write the current one
	roles
)

// A file is the magic line, and the marshalled reference wrapped by the store
// key. Its name is PEER.SOURCE.ROLE.ID, and then .NAME for each scene that has a
// file of its own. Only Store.Sync syncs them: a torn one fails to open.
type file struct {
	id     codec.ReferenceID
	size   int64
	exists bool
	scenes []string
}

const magic = "edged references v1\n"

// A disk is a Store's folder. The Store's lock guards it.
type disk struct {
	dir         string
	fs          *durable.FS
	key         seal.Secret
	log         *slog.Logger
	used, limit int64
}

func newDisk(opt Options) disk {
	return disk{dir: filepath.Join(opt.DB.Dir(), opt.Folder), fs: opt.DB.FS(), key: opt.DB.StoreKey(), log: opt.Log, limit: opt.Limit}
}

func (d *disk) path(key Key, r role, f file) string {
	name := fmt.Sprintf("%s.%08x.%d.%s", key.Peer, key.Source, r, f.id)
	return filepath.Join(d.dir, strings.Join(append([]string{name}, f.scenes...), "."))
}

// label ties a file to its peer, so that no reference is ever shared between two.
func label(key Key) string { return fmt.Sprint(magic, key.Peer, key.Source) }

// list reads the folder, and deletes what has no place in it.
func (d *disk) list() map[Key]*source {
	all := map[Key]*source{}
	entries, _ := os.ReadDir(d.dir) // what cannot be read is not there
	for _, entry := range entries {
		key, rest, ok := parseName(entry.Name())
		info, err := entry.Info()
		src := cmp.Or(all[key], newSource(key))
		if !ok || err != nil || !src.adopt(rest, info.Size()) {
			_ = d.fs.Remove(filepath.Join(d.dir, entry.Name()))
			continue
		}
		all[key], d.used = src, d.used+info.Size()
	}
	return all
}

// parseName returns the two or more fields that follow the key.
func parseName(name string) (key Key, rest []string, ok bool) {
	fields := strings.Split(name, ".")
	if len(fields) < 4 {
		return key, nil, false
	}
	peer, idErr := identity.ParseID(fields[0])
	number, err := strconv.ParseUint(fields[1], 16, 32)
	return Key{peer, uint32(number)}, fields[2:], idErr == nil && err == nil
}

// adopt takes a file that an earlier run left, and reports whether it has a place.
func (src *source) adopt(fields []string, size int64) bool {
	if fields[0] == sceneRole {
		if len(fields) == 2 {
			src.scenes[fields[1]] = size
		}
		return len(fields) == 2
	}
	f := file{size: size, exists: true, scenes: fields[2:]}
	r, err := strconv.Atoi(fields[0])
	raw, hexErr := hex.DecodeString(fields[1])
	if err != nil || hexErr != nil || copy(f.id[:], raw) != len(f.id) || role(r) <= ahead || role(r) >= roles || src.files[r].exists {
		return false
	}
	src.files[r] = f
	return true
}

// overLimit also reports true if references take more than a tenth of the room
// that is left for files.
func (d *disk) overLimit() bool {
	return d.used > d.limit || d.used > 0 && d.fs.Room(d.dir, 9*d.used) != nil
}

// read returns nil for a damaged file, and deletes it.
func (d *disk) read(src *source, r role) *codec.Reference {
	f := src.files[r]
	content, err := os.ReadFile(d.path(src.key, r, f))
	if err == nil {
		content, err = d.key.Unwrap(label(src.key), bytes.TrimPrefix(content, []byte(magic)))
	}
	var ref *codec.Reference
	if err == nil {
		ref, err = codec.OpenReference(content, d.shelfOf(src))
	}
	if err != nil || ref.ID() != f.id {
		d.log.Debug("a reference is lost", "peer", src.key.Peer.Short(), "err", err)
		d.remove(src, r)
		return nil
	}
	if !slices.Equal(ref.Files(), f.scenes) { // Large scenes that lay inside it have been moved out.
		d.write(src, r, ref)
	}
	return ref
}

// write stores ref, or an empty file for nil. A failure costs only the reference.
func (d *disk) write(src *source, r role, ref *codec.Reference) {
	if d.remove(src, r); ref != nil && d.limit == 0 {
		return
	}
	f := file{exists: true}
	err := d.fs.MkdirAll(d.dir, 0o700)
	if ref != nil && err == nil {
		err = ref.Shelve(d.shelfOf(src))
		f.id, f.scenes = ref.ID(), ref.Files()
	}
	var out *durable.File
	if err == nil {
		out, err = d.fs.Create(d.path(src.key, r, f), 0o600)
	}
	if err == nil {
		f.size, err = d.fill(out.Limited(), src.key, ref)
		src.files[r], d.used, err = f, d.used+f.size, errors.Join(err, out.Close())
	}
	if err != nil {
		d.log.Debug("cannot store a reference", "peer", src.key.Peer.Short(), "err", err)
		d.remove(src, r)
	}
}

func (d *disk) fill(w io.Writer, key Key, ref *codec.Reference) (int64, error) {
	if ref == nil {
		return 0, nil
	}
	plain, err := ref.MarshalBinary()
	if err != nil {
		return 0, err
	}
	return io.Copy(w, io.MultiReader(strings.NewReader(magic), bytes.NewReader(d.key.Wrap(label(key), plain))))
}

// sync makes the content of a source's current reference last, and reports whether that is new.
func (d *disk) sync(src *source) bool {
	f := src.files[current]
	if f.size == 0 || f.id == src.synced.id {
		return false
	}
	paths := []string{d.path(src.key, current, f)}
	for _, name := range f.scenes {
		if !slices.Contains(src.synced.scenes, name) {
			paths = append(paths, d.scenePath(src.key, name))
		}
	}
	for _, path := range paths {
		if file, err := d.fs.Append(path); err == nil {
			_, _ = file.Sync(), file.Close() // a failure costs only the reference
		}
	}
	src.synced = f
	return true
}

// promote makes one of a source's files the current one.
func (d *disk) promote(src *source, r role) {
	if r == current || !src.files[r].exists {
		return
	}
	if r == previous {
		d.remove(src, current)
	}
	d.move(src, current, previous)
	d.move(src, r, current)
}

func (d *disk) move(src *source, from, to role) {
	f := src.files[from]
	if !f.exists {
		return
	}
	d.remove(src, to)
	if d.fs.Rename(d.path(src.key, from, f), d.path(src.key, to, f)) != nil {
		d.remove(src, from)
		return
	}
	src.files[to], src.files[from] = f, file{}
}

func (d *disk) remove(src *source, r role) {
	if f := src.files[r]; f.exists {
		_ = d.fs.Remove(d.path(src.key, r, f)) // else the next run finds it
		src.files[r], d.used = file{}, d.used-f.size
	}
}
