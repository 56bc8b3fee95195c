package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A File is open for appending and for reading at any offset.
type File struct {
	fs   *FS
	file *os.File
}

// Create makes an empty file, in place of any that has the name.
func (f *FS) Create(path string, perm fs.FileMode) (*File, error) {
	return f.open(path, os.O_CREATE|os.O_TRUNC|os.O_APPEND, perm)
}

// Append opens a file that exists.
func (f *FS) Append(path string) (*File, error) { return f.open(path, os.O_APPEND, 0) }

// Reuse opens a file that exists, for WriteAt in place of Write.
func (f *FS) Reuse(path string) (*File, error) { return f.open(path, 0, 0) }

// Overwrite writes data over the start of a file, for its owner alone, and syncs it.
// Unlike Replace it reuses the file's blocks, so a power cut can tear it.
func (f *FS) Overwrite(path string, data []byte) error {
	file, err := f.open(path, os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (f *FS) open(path string, flag int, perm fs.FileMode) (*File, error) {
	c := &Change{Op: Create, Path: path}
	err := f.do(c, func() (err error) {
		c.File, err = os.OpenFile(path, flag|os.O_RDWR, perm)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &File{fs: f, file: c.File}, nil
}

func (f *File) change(op Op) *Change { return &Change{Op: op, Path: f.Name(), File: f.file} }

// Name returns the path that the file was opened by.
func (f *File) Name() string { return f.file.Name() }

// Write appends p.
func (f *File) Write(p []byte) (n int, err error) {
	c := f.change(Write)
	c.Data = p
	err = f.fs.do(c, func() (err error) {
		n, err = f.file.Write(c.Data)
		return err
	})
	return n, err
}

// WriteAt writes p over what is at an offset.
func (f *File) WriteAt(p []byte, offset int64) error {
	return f.fs.do(f.change(Overwrite), func() error {
		_, err := f.file.WriteAt(p, offset)
		return err
	})
}

// Limited returns a writer that appends to f only while the disk has Room.
func (f *File) Limited() io.Writer { return limited{f} }

type limited struct{ file *File }

func (w limited) Write(p []byte) (int, error) {
	if err := w.file.fs.Room(filepath.Dir(w.file.Name()), int64(len(p))); err != nil {
		return 0, err
	}
	return w.file.Write(p)
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, off int64) (int, error) { return f.file.ReadAt(p, off) }

// Truncate cuts the file to size.
func (f *File) Truncate(size int64) error {
	return f.fs.do(f.change(Truncate), func() error { return f.file.Truncate(size) })
}

// Discard gives the disk back the room of a range that will not be read again,
// where the file system can punch holes. The file keeps its size.
func (f *File) Discard(offset, length int64) error {
	err := f.fs.do(f.change(Discard), func() error {
		if length <= 0 {
			return nil
		}
		return os.NewSyscallError("punch hole", punchHole(f.file, offset, length))
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// Sync makes the content last. A new file's name lasts once its folder is synced.
func (f *File) Sync() error { return f.fs.do(f.change(Sync), f.file.Sync) }

// Close closes the file without syncing it.
func (f *File) Close() error { return f.file.Close() }
