package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// temporarySuffixes end the names that programs write under before they rename.
var temporarySuffixes = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".swp", "~"}

// ignored reports whether a file or folder is hidden, temporary or the file system's own.
func ignored(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || name == "lost+found" ||
		slices.ContainsFunc(temporarySuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// scan looks at every file, and forgets those that have gone.
func (f *folder) scan(ctx context.Context) {
	f.root = resolved(f.Path)
	present := map[takenKey]bool{}
	f.problem = f.walk(ctx, ".", func(rel string) { present[f.key(rel)] = true })
	if f.problem != nil {
		return // what could not be read may still be there
	}
	for rel := range f.files {
		if !present[f.key(rel)] {
			delete(f.files, rel)
		}
	}
	// An empty folder may be a card that is not mounted just now.
	if len(present) > 0 {
		f.problem = f.forgetAllBut(present)
	}
}

// walk observes the files in and below dir, and passes their paths to found.
// It goes on after an error, and returns the first.
func (f *folder) walk(ctx context.Context, dir string, found func(rel string)) (first error) {
	if f.path(dir) == f.data || ctx.Err() != nil {
		return ctx.Err()
	}
	if f.events != nil {
		// Before reading, so that no file falls between. Without events, a rescan finds them.
		_ = f.events.Add(f.path(dir))
	}
	entries, first := os.ReadDir(f.path(dir))
	if errors.Is(first, fs.ErrNotExist) {
		if dir != "." {
			return nil
		}
		return fmt.Errorf("%s is missing; it is watched again as soon as it is back", f.Path)
	}
	for _, entry := range entries {
		rel := filepath.Join(dir, entry.Name())
		var err error
		switch {
		case f.Delete && strings.HasPrefix(entry.Name(), asidePrefix):
			// A crash left it there.
			if rel, err = f.putBack(rel, strings.TrimPrefix(entry.Name(), asidePrefix)); err == nil {
				found(rel)
				err = f.observe(rel)
			}
		case ignored(entry.Name()):
		case entry.IsDir():
			err = f.walk(ctx, rel, found)
		case entry.Type().IsRegular():
			found(rel)
			err = f.observe(rel)
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// notice follows a hint that something happened to path. What goes wrong here, a scan reports.
func (f *folder) notice(ctx context.Context, path string) {
	rel, err := filepath.Rel(f.root, path)
	if err != nil || !filepath.IsLocal(rel) || ignored(filepath.Base(rel)) {
		return
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		_ = f.walk(ctx, rel, func(string) {})
	} else {
		_ = f.observe(rel)
	}
}

// observe starts the wait of a file that is new or has changed.
func (f *folder) observe(rel string) error {
	stamp, err := stampOf(f.path(rel))
	if known := f.files[rel]; err == nil && known != nil && known.stamp == stamp {
		return nil
	}
	delete(f.files, rel)
	if err != nil {
		if errors.Is(err, errOver) {
			return nil
		}
		return err
	}
	now := time.Now()
	file := &file{rel: rel, stamp: stamp, seen: now, due: now.Add(f.opt.Settle), unqueued: f.To}
	taken, err := f.wasTaken(file)
	if err == nil && !taken {
		f.files[rel] = file
	}
	return err
}
