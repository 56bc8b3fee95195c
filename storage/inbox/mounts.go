package inbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// checkMounts refuses an inbox, or a peer's folder in it, that no file can be
// renamed into. A bind mount is such a place, though it is on the same disk.
func (in *Inbox) checkMounts() error {
	folders := []string{in.dir}
	entries, _ := os.ReadDir(in.dir) // landing reports an inbox that cannot be read
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, in.path(entry.Name()))
		}
	}
	for _, folder := range folders {
		// Linux compares the mounts before it looks for the file, so nothing need be written.
		const absent = "no such file"
		if err := syscall.Rename(filepath.Join(in.staging, absent), filepath.Join(folder, absent)); errors.Is(err, syscall.EXDEV) {
			return fmt.Errorf("%s is on another mount than %s, so files cannot be renamed into it: mount the whole data folder instead, or bind the inbox to the other place", folder, in.staging)
		}
	}
	return nil
}
