package faults

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/edged/edged/internal/durable"
)

// sector is the unit in which a write is torn.
const sector = 512

// A journal is the changes that are not synced.
type journal struct {
	spare   string
	spared  int
	entries []*entry
	files   map[uint64]*content // by inode
}

// An entry is a change to a folder.
type entry struct {
	op         durable.Op
	path, from string
	old        string // where the file is kept that had the name before
}

func (e *entry) names(path string) bool { return path != "" && (e.path == path || e.from == path) }

// meets reports whether two changes last only in their order.
func (e *entry) meets(other *entry) bool {
	return e.names(other.path) || e.names(other.from) || e.removesFolderOf(other) || other.removesFolderOf(e)
}

// removesFolderOf matters since a folder can only be removed once it is empty.
func (e *entry) removesFolderOf(other *entry) bool {
	return e.op == durable.Remove && (e.path == filepath.Dir(other.path) || e.path == filepath.Dir(other.from))
}

// A content says what a file held at its last sync.
type content struct {
	path  string // where it is now
	dirty bool
	size  int64
	old   []byte // nil while its first size bytes are unchanged
}

// apply makes a change, and notes how to undo it.
func (j *journal) apply(c *durable.Change, change func() error) error {
	switch c.Op {
	case durable.Sync:
		if f, info := j.contentOf(c.File); f != nil {
			f.dirty, f.size, f.old = false, info.Size(), nil
		}
		return nil
	case durable.SyncDir:
		_, err := os.Stat(c.Path)
		if dir := filepath.Clean(c.Path); err == nil {
			j.keep(func(e *entry) bool { return filepath.Dir(e.path) == dir || filepath.Dir(e.from) == dir })
		}
		return err
	case durable.Write, durable.Overwrite, durable.Truncate, durable.Discard:
		if f, _ := j.contentOf(c.File); f != nil {
			if f.dirty = true; c.Op != durable.Write {
				f.remember()
			}
		}
	case durable.Create:
		return j.open(c, change)
	case durable.Commit, durable.Mkdir:
		existed, err := inodeAt(c.Path) != 0, change()
		if !existed && inodeAt(c.Path) != 0 {
			j.entries = append(j.entries, &entry{op: durable.Create, path: c.Path})
		}
		return err
	case durable.Rename, durable.Remove:
		return j.unlink(c, change)
	}
	return change()
}

func (j *journal) contentOf(file *os.File) (*content, fs.FileInfo) {
	info, err := file.Stat()
	return j.files[inode(info, err)], info
}

func (f *content) remember() {
	if f.old == nil {
		data, _ := os.ReadFile(f.path)
		f.old = append([]byte{}, data[:min(f.size, int64(len(data)))]...)
	}
}

func (j *journal) open(c *durable.Change, change func() error) error {
	before, _ := os.ReadFile(c.Path)
	existed := inodeAt(c.Path) != 0
	if err := change(); err != nil {
		return err
	}
	f, info := j.contentOf(c.File)
	if f == nil || !existed {
		f = &content{path: c.Path, size: int64(len(before))}
		j.files[inode(info, nil)] = f
	}
	if !existed {
		j.entries = append(j.entries, &entry{op: durable.Create, path: c.Path})
	} else if info.Size() < int64(len(before)) && f.old == nil {
		f.dirty, f.old = true, before[:min(f.size, int64(len(before)))]
	}
	return nil
}

// unlink makes a change that may take a name from a file.
func (j *journal) unlink(c *durable.Change, change func() error) error {
	e := &entry{op: c.Op, path: c.Path, from: c.From}
	info, err := os.Lstat(c.Path)
	if err == nil {
		j.spared++
		if e.old = filepath.Join(j.spare, strconv.Itoa(j.spared)); info.IsDir() {
			err = os.Mkdir(e.old, info.Mode())
		} else {
			err = os.Link(c.Path, e.old)
		}
		if err != nil {
			return err
		}
	}
	if err := change(); err != nil {
		os.Remove(e.old)
		return err
	}
	for _, path := range []string{e.old, e.path} {
		if f := j.files[inodeAt(path)]; f != nil {
			f.path = path
		}
	}
	j.entries = append(j.entries, e)
	return nil
}

// keep makes the chosen entries last, and those before them that have a name in common.
func (j *journal) keep(chosen func(*entry) bool) {
	var kept []*entry
	for _, e := range slices.Backward(j.entries) {
		if chosen(e) || slices.ContainsFunc(kept, e.meets) {
			kept = append(kept, e)
			if e.old != "" {
				delete(j.files, inodeAt(e.old))
				os.Remove(e.old)
			}
		}
	}
	j.entries = slices.DeleteFunc(j.entries, func(e *entry) bool { return slices.Contains(kept, e) })
}

// follow points the entries at a folder that has moved.
func (j *journal) follow(from, to string) {
	for _, e := range j.entries {
		if rest, ok := strings.CutPrefix(e.path, from+"/"); ok {
			e.path = filepath.Join(to, rest)
		}
	}
}

func (j *journal) keepAll() {
	j.keep(func(*entry) bool { return true })
	clear(j.files)
}

// lose leaves the files as a power cut may that tears some of them and drops some entries.
func (j *journal) lose(rng *rand.Rand, torn, dropped func(i int) bool) (err error) {
	defer j.keepAll()
	for i, f := range slices.SortedFunc(maps.Values(j.files), func(a, b *content) int { return strings.Compare(a.path, b.path) }) {
		if f.dirty && torn(i) {
			err = errors.Join(err, f.tear(rng))
		}
	}
	j.keep(func(e *entry) bool { return !dropped(slices.Index(j.entries, e)) })
	for _, e := range slices.Backward(j.entries) {
		err = errors.Join(err, e.undo())
	}
	j.entries = nil
	return err
}

// tear gives the file its old size, its new one or one between, and takes each
// sector from the old content or the new.
func (f *content) tear(rng *rand.Rand) error {
	now, err := os.ReadFile(f.path)
	if err != nil {
		return ignoreGone(err)
	}
	f.remember()
	low, high := min(len(f.old), len(now)), max(len(f.old), len(now))
	old, torn := make([]byte, high), make([]byte, high)
	copy(old, f.old)
	copy(torn, now)
	share := []float64{0, 0.3, 1}[rng.IntN(3)]
	for at := 0; at < high; at += sector {
		if rng.Float64() < share {
			copy(torn[at:min(at+sector, high)], old[at:])
		}
	}
	return os.WriteFile(f.path, torn[:[]int{low, high, low + rng.IntN(high-low+1)}[rng.IntN(3)]], 0)
}

// undo passes over a change whose folder has gone with a later one.
func (e *entry) undo() error {
	switch e.op {
	case durable.Create:
		return os.RemoveAll(e.path)
	case durable.Rename:
		if err := ignoreGone(os.Rename(e.path, e.from)); err != nil {
			return err
		}
	}
	if e.old == "" {
		return nil
	}
	return errors.Join(ignoreGone(os.Rename(e.old, e.path)), ignoreGone(os.Remove(e.old)))
}

func ignoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
