package model

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const excludedType, excludedFolder = ".THM", "MISC"

var (
	excluded       = []string{"*.thm", "misc"}
	excludedStayed = newEffect("a watch that deletes left an excluded file alone")
)

// writeExcluded writes a file that is not among the model's, so that any inbox which gets it fails the episode.
func (m *machine) writeExcluded(dir *folder) {
	number := fmt.Sprint("x", len(dir.leftAlone))
	path := filepath.Join(dir.path, pick(m.world, number+excludedType, excludedFolder+"/"+number+".bin"))
	m.tell("%s writes %s, which is excluded", m.name, path)
	m.must(m.disk.Outside(path, func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(path), 0o600))
	}))
	dir.leftAlone = append(dir.leftAlone, path)
}

// checkExcluded requires that no excluded file has been deleted.
func (m *machine) checkExcluded() {
	for _, dir := range m.folders {
		for _, path := range dir.leftAlone {
			if _, err := os.Stat(path); err != nil {
				m.Errorf("an excluded file has gone: %v", err)
			} else if dir.delete {
				m.done.saw(excludedStayed)
			}
		}
	}
}
