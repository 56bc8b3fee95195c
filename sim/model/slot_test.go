package model

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

var cardCameBack = newEffect("a card whose files had arrived came back into its slot")

// swapCards has two cards with the same names and times take turns in a watched slot.
func (m *machine) swapCards() {
	i := slices.IndexFunc(m.folders, func(f *folder) bool { return f.kind == slot })
	if i < 0 {
		i = len(m.folders)
		f := m.newFolder()
		f.kind, f.options = slot, options{} // the model knows previews and lossy copies by their names
	}
	dir := m.folders[i]
	for range 1 + m.rng.IntN(3) {
		m.swapOnce(dir)
		m.addWatches()
		time.Sleep(pick(m.world, 0, 4*time.Second, 4*time.Second))
	}
}

func (m *machine) filesOn(dir *folder) (files []*file) {
	names, err := os.ReadDir(dir.path)
	m.must(err)
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir.path, name.Name()))
		m.must(err)
		files = append(files, m.contents[string(data)])
	}
	return files
}

func (m *machine) swapOnce(dir *folder) {
	for _, f := range m.filesOn(dir) {
		f.overwrite() // the watch may not have got to it
	}
	drawer := m.path("drawer")
	m.must(errors.Join(os.MkdirAll(drawer, 0o700), m.disk.Move(dir.path, drawer+"-next"), m.disk.Move(drawer, dir.path), m.disk.Move(drawer+"-next", drawer)))
	earlier := m.filesOn(dir)
	m.tell("%s swaps the cards in %s, and this one has %d files", m.name, dir.path, len(earlier))
	for _, f := range earlier {
		for _, t := range f.transfers {
			if m.has["chmod"] { // that counts as writing it again
				t.resent++
			}
			if t.cameExactly {
				m.done.saw(cardCameBack)
			}
		}
	}
	// The camera has added a picture.
	f := m.newFileOf("jpg", dir.target)
	f.folder, f.options, f.name = dir, dir.options, fmt.Sprintf("IMG_%d.jpg", len(earlier))
	path, temp, noClock := filepath.Join(dir.path, f.name), m.path("picture"), time.Unix(315532800, 0)
	f.modified = noClock
	m.tell("it has %v as %s", f.transfers, f.name)
	m.must(m.disk.Outside(path, func() error {
		return errors.Join(os.WriteFile(temp, f.data, 0o600), os.Chtimes(temp, noClock, noClock), os.Rename(temp, path))
	}))
	for _, t := range f.transfers {
		t.promised = true
	}
}
