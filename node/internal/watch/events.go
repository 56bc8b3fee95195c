package watch

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// watch asks for the events of one folder. Without them, a rescan finds its files.
func (f *folder) watch(dir string) {
	if f.events == nil {
		return
	}
	path := f.path(dir)
	if err := f.share.do(func() error { return f.events.Add(path) }); err == nil {
		f.watched[dir] = true
	} else if !isGone(err) && !errors.Is(err, errAbandoned) {
		f.warnOnce("new files in some folders will be found by rescans alone", "err", err)
	}
}

// unwatch ends the events of dir and all below it. A watch follows its folder
// through a rename, and would go on reporting under the old path.
func (f *folder) unwatch(dir string) {
	for rel := range f.watched {
		if dir == "." || rel == dir || strings.HasPrefix(rel, dir+"/") {
			path := f.path(rel)
			_ = f.share.do(func() error { return f.events.Remove(path) }) // it may have ended by itself
			delete(f.watched, rel)
		}
	}
}

// handle follows an event, which is only a hint of where to look.
func (f *folder) handle(ctx context.Context, event fsnotify.Event) {
	rel, err := filepath.Rel(f.root, event.Name)
	if err != nil || !filepath.IsLocal(rel) || strings.HasPrefix(filepath.Base(rel), asidePrefix) {
		return
	}
	switch {
	case !f.watched[rel]:
	case event.Has(fsnotify.Rename):
		f.unwatch(rel)
	case event.Has(fsnotify.Remove):
		delete(f.watched, rel)
	}
	if rel == "." {
		f.scanSoon()
	} else {
		f.notice(ctx, rel)
	}
}

// notice looks at one name, and below it. What goes wrong here, a scan reports.
func (f *folder) notice(ctx context.Context, rel string) {
	delete(f.skipped.reasons, rel)
	present := false
	_ = f.visit(ctx, rel, visitor{found: func(found string, current inode) error {
		present = present || found == rel
		switch file, _, _ := f.observe(found, current.stamp); {
		case file == nil, f.files[found] != nil:
		case len(f.files) < f.limit+maxJobs:
			f.files[found] = file
		default:
			f.backlog.add(f.rank(file, f.clock.now()))
			f.lookAtAll = f.lookAtAll || file.stored
		}
		return nil
	}})
	if !present {
		delete(f.files, rel)
	}
}
