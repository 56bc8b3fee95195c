package watch

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/queue"
)

// SetManaged replaces the folders that a fleet's owner has asked for, and returns
// why the first is refused, if any is. They are not stored, so that each start checks them
// against Options.Managed anew. One that is missing is watched when it appears.
func (w *Watcher) SetManaged(folders []Folder) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.folders == nil {
		return queue.ErrClosed
	}
	wanted := map[string]Folder{}
	for _, f := range folders {
		f.Path, f.Managed = filepath.Clean(f.Path), true
		wanted[f.Path] = f
	}
	var errs []error
	for path, f := range w.folders {
		switch next, stays := wanted[path]; {
		case !f.Managed:
		case !stays:
			errs = append(errs, w.removeLocked(f))
		case reflect.DeepEqual(next, f.given):
			delete(wanted, path)
		default: // it keeps its records of what was sent
			f.stop()
			delete(w.folders, path)
			w.opt.Health.Clear(f.healthKey())
		}
	}
	for _, f := range folders {
		f, isNew := wanted[filepath.Clean(f.Path)]
		if !isNew {
			continue
		}
		err := cmp.Or(f.CheckManaged(), confine(w.opt.Managed, w.data, f.Path))
		if err == nil {
			err = w.checkOverlapLocked(f)
		}
		if errs = append(errs, err); err == nil {
			w.folders[f.Path] = w.start(f)
		}
	}
	return cmp.Or(errs...)
}

// CheckManaged says what is wrong with a folder whatever the node that is to watch it.
func (f Folder) CheckManaged() error {
	switch {
	case !filepath.IsAbs(f.Path):
		return fmt.Errorf("%w: give the absolute path of %q", ErrInvalid, f.Path)
	case len(f.Targets) == 0:
		return fmt.Errorf("%w: say with `to` where the files of %s go", ErrInvalid, f.Path)
	case f.Delete && f.Fidelity != codec.Exact:
		return fmt.Errorf("%w: delete needs the fidelity exact, or the originals in %s would be lost", ErrInvalid, f.Path)
	}
	return f.Check()
}

// confine returns an error unless path, without its links, lies in one of the
// managed folders and not in the data folder.
func confine(managed []string, data, path string) error {
	target := resolvedPart(path)
	switch {
	case within(target, data):
		return fmt.Errorf("%w: %s belongs to the data folder", ErrInvalid, path)
	case !slices.ContainsFunc(managed, func(root string) bool { return within(target, resolvedPart(root)) }):
		return fmt.Errorf("%w: %s is outside what `managed` lists in this node's edged.toml", ErrInvalid, path)
	}
	return nil
}

// resolvedPart takes the links out of as much of a path as exists.
func resolvedPart(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(resolvedPart(dir), filepath.Base(path))
	}
	return path
}

// checkConfined makes sure of a file that is open already, since any folder on
// the way to it may have become a link since the last scan.
func (f *folder) checkConfined(rel string, file *os.File) error {
	if !f.Managed {
		return nil
	}
	target := resolvedPart(f.path(rel))
	opened, openedErr := file.Stat()
	there, thereErr := os.Lstat(target)
	if openedErr != nil || thereErr != nil || !os.SameFile(opened, there) {
		return errOver
	}
	return confine(f.opt.Managed, f.data, target)
}
