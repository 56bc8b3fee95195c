package db

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Incarnation changes with the epoch, and also when the data folder is copied or put
// back file by file: no copy keeps a file's ctime. An image of the whole disk does.
func (d *DB) Incarnation() (uint64, error) {
	var id unix.Stat_t
	if err := unix.Stat(d.path(idFile), &id); err != nil {
		return 0, fmt.Errorf("stat %s: %w", d.path(idFile), err)
	}
	return d.epoch ^ uint64(id.Ctim.Nano()), nil
}
