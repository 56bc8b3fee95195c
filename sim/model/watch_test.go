package model

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var sourceDeleted = newEffect("a watch deleted a source that had arrived")

// A folder is what a watch is on: mostly where a camera writes, but also the inbox or a camera's URL.
type folder struct {
	path string
	kind folderKind
	target
	options
	exclude   []string
	leftAlone []string // the files in it that are excluded
	pin       string
	delete    bool
	managed   bool // the fleet's owner sets the watch

	everLossy, everDeletes bool // under any of the owner's settings
	watched                bool // the node has said so, and must remember it
}

type folderKind int

const (
	card folderKind = iota
	inboxFolder
	cameraURL
	slot // in which two cards take turns
)

func (f *folder) is(w *adminv1.Watch) bool {
	dir, _, _ := strings.Cut(w.Dir, "#") // a camera's URL ends in a code
	return dir == f.path
}

func (m *machine) newFolder() *folder {
	// The folders have one name, as those of cameras' cards do.
	f := &folder{path: m.path("cards", fmt.Sprint(len(m.files), "-", len(m.folders)), "DCIM"), target: m.chooseTarget()}
	chosen := m.chooseOptions()
	f.options, f.exclude = chosen, excluded
	f.fidelity, f.priority = "", ""
	m.must(os.MkdirAll(f.path, 0o700))
	m.folders = append(m.folders, f)
	return f
}

// addWatches requires that the node has the watches that it has confirmed, and gives it the others.
func (m *machine) addWatches() {
	watches := m.watches()
	for _, f := range m.folders {
		if f.managed || slices.ContainsFunc(watches, f.is) {
			f.watched = f.watched || !f.managed && !m.troubled()
			continue
		}
		if f.watched {
			m.Fatalf("%s has forgotten its watch on %s", m.name, f.path)
		}
		synctest.Wait() // for a start to give the peers their latest names
		watch := &adminv1.Watch{
			Dir: f.path, To: f.namesBy(m.nameOf), Delete: f.delete, Fidelity: f.fidelity, Priority: f.priority, Tags: f.tags(),
			Preview: f.preview, PreviewSize: f.previewSize, Originals: f.originals(), Exclude: f.exclude, Pin: f.pin,
		}
		if f.kind == cameraURL {
			watch.EverySeconds = snapshotEvery.Seconds()
		}
		err := errorOf(m.api.AddWatch(m.ctx, &adminv1.AddWatchRequest{Watch: watch}))
		m.tell("%s watches %v: %v", m.name, watch, err)
		f.watched = err == nil && !m.dead.Load()
	}
}

func (m *machine) takePicture() {
	cards := slices.DeleteFunc(slices.Clone(m.folders), func(f *folder) bool { return f.kind != card })
	if len(cards) == 0 || len(cards) < 3 && m.chance(0.2) {
		f := m.newFolder()
		f.options = m.chooseOptions()
		f.delete = f.fidelity == "" && m.chance(0.5)
		f.everDeletes = f.delete
		m.addWatches()
		cards = append(cards, f)
	}
	dir := pick(m.world, cards...)
	if m.chance(0.2) {
		m.writeExcluded(dir)
	}
	m.writePicture(dir)
}

// writePicture writes a file into a watched folder, perhaps over an earlier one.
func (m *machine) writePicture(dir *folder) *file {
	f := m.newFile(dir.target)
	if f.folder, f.options = dir, dir.options; !dir.managed {
		m.perhapsReuseName(f)
	}
	path, temp := filepath.Join(dir.path, f.name), m.path("picture")
	f.modified = time.Now()
	m.tell("%s writes %v to %s, delete=%v", m.name, f.transfers, path, dir.delete)
	m.must(m.disk.Outside(path, func() error {
		if old, err := os.ReadFile(path); err == nil {
			m.contents[string(old)].overwrite()
		}
		return errors.Join(os.WriteFile(temp, f.data, 0o600), os.Chtimes(temp, f.modified, f.modified), os.Rename(temp, path))
	}))
	for _, t := range f.transfers {
		t.promised = true
	}
	return f
}

func (m *machine) chmod() {
	m.checkCancels()
	for _, t := range m.transfers {
		t.touched = t.touched || t.from == m
	}
	for _, path := range m.list("cards") {
		_ = os.Chmod(path, pick[os.FileMode](m.world, 0o600, 0o640)) // it may have been deleted just now
	}
}

// hasSource reports whether the file still lies in its watched folder, under any name.
func (f *file) hasSource() bool {
	if f.folder == nil {
		return false
	}
	dir, _ := filepath.Rel(f.from.home, f.folder.path)
	return slices.ContainsFunc(f.from.list(dir), func(path string) bool {
		data, _ := os.ReadFile(path)
		return string(data) == string(f.data)
	})
}

// checkSources requires that each file which a watch has deleted had first arrived, exactly, wherever it was owed.
func (m *machine) checkSources() {
	for _, f := range m.files {
		if f.from != m || f.folder == nil || f.sourceGone || f.transfers[0].abandoned {
			continue
		}
		if _, err := os.Lstat(filepath.Join(f.folder.path, f.name)); err == nil || f.hasSource() {
			continue
		}
		if f.sourceGone = true; !f.folder.everDeletes {
			m.Fatalf("%v was deleted by a watch that is to delete nothing", f.transfers)
		}
		for _, t := range f.transfers {
			t.to.arrived()
		}
		for _, t := range f.transfers {
			if !t.isReleased() && (t.isOwed() || !slices.ContainsFunc(f.transfers, (*transfer).isReleased)) {
				m.Fatalf("the source of %v was deleted, and no exact copy has arrived", t)
			}
			if t.discarded && !t.cameExactly {
				m.done.saw(discardedSourceDeleted)
			}
		}
		m.done.saw(sourceDeleted)
	}
}

// unfinishedWatch describes a watch that has something left to do, if there is one.
func (m *machine) unfinishedWatch() string {
	m.addWatches()
	for _, f := range m.folders {
		if !f.watched && !f.managed {
			return "it cannot watch " + f.path
		}
	}
	for _, w := range m.watches() {
		var left []os.DirEntry
		if w.Delete {
			left, _ = os.ReadDir(w.Dir)
		}
		left = slices.DeleteFunc(left, func(e os.DirEntry) bool {
			data, _ := os.ReadFile(filepath.Join(w.Dir, e.Name()))
			f := m.contents[string(data)]
			cancelled := f != nil && slices.ContainsFunc(f.transfers, func(t *transfer) bool { return t.everCancelled })
			return cancelled || e.Name() == excludedFolder || filepath.Ext(e.Name()) == excludedType
		})
		if (m.fetching || !w.Preview) && (w.Waiting > 0 || len(left) > 0) {
			return fmt.Sprintf("%v holds %v", w, left)
		}
	}
	return m.unappliedSettings()
}
