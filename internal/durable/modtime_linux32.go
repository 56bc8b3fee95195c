//go:build linux && (386 || arm)

package durable

import (
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// On 32 bits, package os makes system calls whose seconds wrap in 2038.

// ModTime returns the modification time of the file at path, which info describes.
func ModTime(path string, info fs.FileInfo) time.Time {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MTIME, &st) != nil || int32(st.Mtime.Sec) != int32(info.ModTime().Unix()) {
		return info.ModTime() // the kernel is older than 4.11, or the file has changed
	}
	return time.Unix(st.Mtime.Sec, int64(info.ModTime().Nanosecond()))
}

func setModTime(path string, t time.Time) error {
	if t.Unix() == int64(int32(t.Unix())) {
		return os.Chtimes(path, time.Time{}, t)
	}
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return err
	}
	dir, times := unix.AT_FDCWD, [4]int64{0, unix.UTIME_OMIT, t.Unix(), int64(t.Nanosecond())}
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT_TIME64, uintptr(dir), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno == unix.ENOSYS {
		errno = unix.ERANGE // a kernel older than 5.1 cannot hold this time
	}
	if errno != 0 {
		return &fs.PathError{Op: "utimensat", Path: path, Err: errno}
	}
	return nil
}
