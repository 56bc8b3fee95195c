package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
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

// Available is Free for the disk that f stands for, or 0 if that is not known.
func (f *FS) Available(dir string) int64 {
	if f.Free != nil {
		return f.Free()
	}
	free, _ := Free(dir)
	return free
}

// Capacity returns the size of the disk that holds dir, or the largest number if that is not known.
func (f *FS) Capacity(dir string) int64 {
	if f.Size > 0 {
		return f.Size
	}
	var st syscall.Statfs_t
	if syscall.Statfs(dir, &st) != nil || st.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(st.Blocks) * int64(st.Bsize) //nolint:unconvert // The types differ between systems.
}

// Allocate makes a file at least size bytes long, and gives it disk blocks for all of them.
// Writing there needs no free space, unless the file system copies on write. It makes the file if need be.
func (f *FS) Allocate(path string, size int64) error { return f.allocate(path, size, false) }

// AllocateAhead is Allocate for a file that grows by itself, and leaves its length alone.
func (f *FS) AllocateAhead(path string, size int64) error { return f.allocate(path, size, true) }

func (f *FS) allocate(path string, size int64, keepLength bool) error {
	return f.do(&Change{Op: Allocate, Path: path}, func() error {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(os.NewSyscallError("allocate", allocate(file, size, keepLength)), file.Close())
	})
}

// Allocated returns a file's length if it has disk blocks for all of it, and else 0.
func Allocated(path string) int64 {
	info, err := os.Stat(path)
	if err != nil || info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() {
		return 0
	}
	return info.Size()
}

// SameDisk reports whether two files are on one file system, as a rename requires.
func SameDisk(a, b fs.FileInfo) bool {
	return a.Sys().(*syscall.Stat_t).Dev == b.Sys().(*syscall.Stat_t).Dev
}
