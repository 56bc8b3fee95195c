package watch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
)

// SetManaged replaces the folders that a fleet's owner has asked for, and returns
// why the first is refused, if any is. They are not stored, so that each start checks them
// against Options.Managed anew. One that is missing is watched when it appears.
func (w *Watcher) SetManaged(folders []Folder) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.folders == nil {
		return outbox.ErrClosed
	}
	wanted := map[string]Folder{}
	var paths []string
	var errs []error
	for _, f := range folders {
		f, err := w.admitLocked(f)
		if errs = append(errs, err); err == nil {
			wanted[f.Path], paths = f, append(paths, f.Path)
		}
	}
	for path, f := range w.folders {
		switch next, stays := wanted[path]; {
		case !f.Managed:
		case !stays:
			errs = append(errs, w.removeLocked(f))
		case reflect.DeepEqual(next, f.given):
			delete(wanted, path)
		default: // it keeps its records of what was sent, and its holds until its successor has started
			f.stop()
			delete(w.folders, path)
			w.opt.Health.Clear(health.Watch, f.Path)
			defer func() {
				if w.folders[path] == nil {
					w.dropLocked(f)
				}
			}()
		}
	}
	// A start waits for this, so it gives up soon. Each scan checks the folder again.
	deadline := time.Now().Add(stopGrace)
	for _, path := range paths {
		f, isNew := wanted[path]
		if !isNew {
			continue
		}
		root, err := path, error(nil)
		if f.Camera == nil {
			root, err = w.locate(f, deadline, func() error { return confine(w.opt.Managed, w.data, path) })
		}
		if err == nil || errors.Is(err, errHung) {
			err = w.checkOverlapLocked(f, root)
		}
		if errs = append(errs, err); err == nil {
			w.folders[path] = w.start(f, &root)
		}
	}
	return cmp.Or(errs...)
}

// admitLocked turns what the owner has asked for into a watch.
func (w *Watcher) admitLocked(f Folder) (Folder, error) {
	if err := f.validate(); err != nil {
		return f, err
	}
	if f.Managed = true; f.Camera == nil {
		f.Path = filepath.Clean(f.Path)
		return f, nil
	}
	if shown := snapshot.Shown(f.Path); !slices.Contains(w.opt.Managed, shown) {
		return f, fmt.Errorf("%w: `managed` in this node's edged.toml does not list %s", ErrInvalid, shown)
	}
	f, err := w.HideURL(f)
	// Wrapping never gives the same bytes twice, and a camera that seems changed would be asked again at once.
	if old := w.folders[f.Path]; err == nil && old != nil && w.sameURL(old.Camera, f.Camera) {
		f.Camera.URL = old.Camera.URL
	}
	return f, err
}

// confine returns an error unless path, without its links, lies in one of the
// managed folders and not in the data folder.
func confine(managed []string, data, path string) error {
	target := resolvedPart(path)
	// Those that plainly hold the path come first, since another may lie on a share that hangs.
	managed = slices.Concat(slices.DeleteFunc(slices.Clone(managed), func(root string) bool { return !within(path, root) && !within(target, root) }), managed)
	switch {
	case within(target, data):
		return fmt.Errorf("%w: %s belongs to the data folder", ErrInvalid, path)
	case !slices.ContainsFunc(managed, func(root string) bool { return filepath.IsAbs(root) && within(target, resolvedPart(root)) }):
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
	path := f.path(rel)
	return f.share.do(func() error {
		target := resolvedPart(path)
		opened, openedErr := file.Stat()
		there, thereErr := os.Lstat(target)
		if openedErr != nil || thereErr != nil || !os.SameFile(opened, there) {
			return errOver
		}
		return confine(f.opt.Managed, f.data, target)
	})
}
