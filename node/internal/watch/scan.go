package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/internal/durable"
)

// scan refills the window, and forgets the files that have gone. Until the first regular
// rescan it is quick: in a large folder, it passes over most of the files on the checklist.
func (f *folder) scan(ctx context.Context) {
	root, err := call(f.share, func() (string, error) { return rootOf(f.given, f.inbox), nil })
	if err != nil {
		return
	}
	if root != f.root {
		f.unwatch(".")
		f.setRoot(root)
		f.opt.Holds.Release()
	}
	f.skipped, f.ready = skipList{}, nil
	if f.Managed { // not even the names of files outside may be shown
		if f.problem = f.share.do(func() error { return confine(f.opt.Managed, f.data, root) }); f.problem != nil {
			f.unwatch(".")
			f.files, f.backlog, f.newFrom = map[string]*file{}, backlog{}, 0
			return
		}
	}
	window, chosen := map[string]*file{}, selection{limit: f.limit}
	mounted, volumes := map[uint32]bool{}, volumes{}
	list := f.readChecklist(!f.lookAtAll && time.Since(f.clock.started) < f.opt.Rescan)
	present, lastDir := make([]uint64, 0, len(list.index)+batchSize), ""
	meet := func(dir string, key recordKey) {
		present = append(present, key.short())
		if dir != lastDir {
			mounted[f.volume(volumes, dir)], lastDir = true, dir
		}
	}
	f.problem = f.walk(ctx, ".", visitor{
		passOver: func(dir, rel string, inode uint64) bool {
			if f.files[rel] != nil {
				return false
			}
			key := f.key(rel)
			state := list.passesOver(key, inode)
			if state == doneLooped {
				f.skip(rel, skipLoop)
			}
			if state != unmarked {
				meet(dir, key)
			}
			return state != unmarked
		},
		found: func(rel string, current inode) error {
			key := f.key(rel)
			meet(filepath.Dir(rel), key)
			file, state, err := f.observe(rel, current.stamp)
			list.note(key, current, state)
			if file != nil && len(file.jobs) > 0 {
				window[rel] = file
			} else if file != nil {
				chosen.add(ranked{file, f.rank(file, f.clock.now())})
			}
			return err
		},
	})
	chosen.trim()
	for _, file := range chosen.files {
		window[file.rel] = file.file
	}
	f.files, f.backlog, f.limit = window, chosen.leftOut, max(minWindow, len(present)/maxRefills)
	if f.problem == nil { // else what could not be read may still be there
		f.problem = f.forgetAllBut(present, mounted, list)
	}
	f.lookAtAll = list.quick && list.differ > maxDiffering
	if f.lookAtAll {
		f.scan(ctx)
	}
	f.newFrom = 0
}

// A visitor is told of the regular files that a walk finds.
type visitor struct {
	// passOver, if set, is asked first about each name in dir, and spares the look at it.
	passOver func(dir, rel string, inode uint64) bool
	found    func(rel string, current inode) error
}

// walk visits the files in and below dir. It goes on after an error, and returns the first.
func (f *folder) walk(ctx context.Context, dir string, v visitor) (first error) {
	if f.path(dir) == f.data {
		f.skip(dir, skipData)
		return nil
	}
	f.watch(dir) // before reading, so that no file falls between
	path := f.path(dir)
	handle, err := call(f.share, func() (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0) })
	switch {
	case isGone(err) && dir == ".":
		return fmt.Errorf("%s is missing; it is watched again as soon as it is back", f.Path)
	case isGone(err):
		return nil
	case err != nil:
		return err
	}
	defer f.share.close(handle)
	above := strings.TrimPrefix(dir+"/", "./") // far quicker than filepath.Join
	for ctx.Err() == nil {
		names, err := call(f.share, func() ([]listed, error) { return readNames(handle) })
		for _, entry := range names {
			rel := above + entry.name
			if v.passOver != nil && !entry.folder && v.passOver(dir, rel, entry.inode) {
				continue
			}
			if original, aside := strings.CutPrefix(entry.name, asidePrefix); aside { // a crash left it there, perhaps under other settings
				var err error
				if rel, err = f.putBack(rel, original); err != nil {
					first = cmp.Or(first, err)
					continue
				}
			}
			first = cmp.Or(first, f.visit(ctx, rel, v))
		}
		if errors.Is(err, io.EOF) || isGone(err) {
			return first
		} else if err != nil {
			return cmp.Or(first, err)
		}
	}
	return ctx.Err()
}

// visit is walk for one name, which may be of any kind.
func (f *folder) visit(ctx context.Context, rel string, v visitor) error {
	switch node, err := f.share.lstat(f.path(rel)); {
	case isGone(err):
	case f.leftAlone(rel) != "":
		f.skip(rel, f.leftAlone(rel))
	case err != nil:
		return &fs.PathError{Op: "stat", Path: f.path(rel), Err: err}
	case node.kind == unix.S_IFREG:
		return v.found(rel, node)
	case node.kind == unix.S_IFDIR:
		return f.walk(ctx, rel, v)
	case node.kind == unix.S_IFLNK:
		f.skip(rel, skipLink)
	default:
		f.skip(rel, skipSpecial)
	}
	return nil
}

// observe returns the state of a file that has this stamp, or nil and its mark's state if it needs no work.
func (f *folder) observe(rel string, current stamp) (*file, mark, error) {
	now := f.clock.now()
	if known := f.files[rel]; known != nil {
		if known.current != current {
			known.change(current, now, f.opt.Settle)
		}
		return known, unmarked, nil
	}
	r, stored, err := f.loadRecord(rel)
	if err != nil {
		return nil, unmarked, err
	}
	found := file{
		rel: rel, current: current, changed: now, since: now, due: now + f.opt.Settle,
		stale: r.unhashed || r.stamp != current.digest(), record: r, stored: stored, newFrom: f.newFrom,
	}
	if !found.stale {
		found.changed, found.due = min(r.seen, now), now
	}
	if !f.isDone(&found) {
		return new(found), unmarked, nil
	}
	f.letGo(&found)
	return nil, r.markState(), nil
}

// volumes remembers answers of folder.volume.
type volumes map[string]uint32

// volume stands for the mount point that dir lies under. It is 0 for the watched folder's own file system.
func (f *folder) volume(known volumes, dir string) uint32 {
	volume, ok := known[dir]
	if ok || dir == "." {
		return volume
	}
	path := f.path(dir)
	mounted, _ := call(f.share, func() (bool, error) {
		self, selfErr := os.Lstat(path)
		above, aboveErr := os.Lstat(filepath.Dir(path))
		return selfErr == nil && aboveErr == nil && !durable.SameDisk(self, above), nil
	})
	if mounted {
		volume = crc32.ChecksumIEEE([]byte(dir))
	} else {
		volume = f.volume(known, filepath.Dir(dir))
	}
	known[dir] = volume
	return volume
}
