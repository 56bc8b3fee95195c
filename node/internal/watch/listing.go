package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A listed is what a folder says of a name in it. Unlike stat, that reads no inode from the disk.
type listed struct {
	name   string
	inode  uint64
	folder bool // if the file system tells
}

// readNames returns the next names in a folder, or io.EOF. Package os would drop their inodes' numbers.
func readNames(dir *os.File) (names []listed, err error) {
	var d unix.Dirent
	b := make([]byte, 32<<10)
	n, err := unix.ReadDirent(int(dir.Fd()), b)
	switch {
	case errors.Is(err, unix.EINTR):
		return nil, nil
	case err != nil:
		return nil, &fs.PathError{Op: "readdirent", Path: dir.Name(), Err: err}
	case n == 0:
		return nil, io.EOF
	}
	names = make([]listed, 0, n/32)
	for b = b[:n]; len(b) > 0; {
		entry := b[:binary.NativeEndian.Uint16(b[unsafe.Offsetof(d.Reclen):])]
		name, _, _ := bytes.Cut(entry[unsafe.Offsetof(d.Name):], []byte{0})
		b = b[len(entry):]
		if string(name) != "." && string(name) != ".." {
			names = append(names, listed{string(name), binary.NativeEndian.Uint64(entry[unsafe.Offsetof(d.Ino):]), entry[unsafe.Offsetof(d.Type)] == unix.DT_DIR})
		}
	}
	return names, nil
}
