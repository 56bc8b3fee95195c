package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"syscall"
)

// ErrFull says that a disk or a quota is full. The same work may succeed later.
var ErrFull = errors.New("out of space")

func markFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// Free returns how many bytes are left on the disk that holds dir.
func Free(dir string) (int64, error) {
	var st syscall.Statfs_t
	if err := syscall.Statfs(dir, &st); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if st.Blocks == 0 { // a file system that does not know its size
		return math.MaxInt64, nil
	}
	return int64(st.Bavail) * int64(st.Bsize), nil //nolint:unconvert // The types differ between systems.
}

// Room returns ErrFull unless the disk that holds dir can spare size bytes.
func (f *FS) Room(dir string, size int64) error {
	free, err := Free(dir)
	if f.Free != nil {
		free = f.Free()
	}
	if err == nil && free-f.MinFree < size {
		return fmt.Errorf("%w: the disk that holds %s has %d MiB left; free some of it", ErrFull, dir, free>>20)
	}
	return err
}

// SameDisk reports whether two files are on one file system, as a rename requires.
func SameDisk(a, b fs.FileInfo) bool {
	return a.Sys().(*syscall.Stat_t).Dev == b.Sys().(*syscall.Stat_t).Dev
}
