// Package durable changes files so that the change survives a power cut. Every
// write to the data folder goes through an FS, where a test can make it fail.
package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// An Op is a kind of change to the file system.
type Op string

// The changes that an FS makes.
const (
	Create    Op = "create"
	Write     Op = "write"
	Overwrite Op = "overwrite"
	Sync      Op = "sync"
	SyncDir   Op = "sync folder"
	Mkdir     Op = "mkdir"
	Rename    Op = "rename"
	Remove    Op = "remove"
	Truncate  Op = "truncate"
	Discard   Op = "discard"
	Allocate  Op = "allocate"
	SetTime   Op = "set time"
	SetMode   Op = "set mode"
	Commit    Op = "commit"
)

// A Change is one step that an FS is about to take.
type Change struct {
	Op   Op
	Path string
	From string // of a Rename
	// File is the open file, if the change is made through one. A Create has it once it is applied.
	File *os.File
	Data []byte // what a Write stores
}

// An FS is the machine's file system. The zero value is ready for use.
type FS struct {
	// MinFree is the space that Room keeps back.
	MinFree int64
	// Free, if set, stands in for the free space of the disk.
	Free func() int64
	// Size, if not 0, stands in for its size.
	Size int64

	// Intercept, if set, is called for each change, from any goroutine, and its
	// result is the change's. The change is made only if it calls apply.
	Intercept func(c *Change, apply func() error) error

	dirSyncs GroupCommit[struct{}]
	synced   sync.Map // the folders that SyncOnce has synced
	unsynced sync.Map // the folders that MkdirAll has made, until their entries are synced
}

func (f *FS) do(c *Change, apply func() error) error {
	if f.Intercept != nil {
		return markFull(f.Intercept(c, apply))
	}
	return markFull(apply())
}

// Commit calls a library that writes and syncs path by itself. As when a sync
// fails, the change may have been made in spite of an error.
func (f *FS) Commit(path string, commit func() error) error {
	return f.do(&Change{Op: Commit, Path: path}, commit)
}

// MkdirAll makes a folder and its missing parents, and syncs their entries.
func (f *FS) MkdirAll(path string, perm fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		// Whoever made an empty one may have died before the sync. A parent that
		// we cannot read is not one that we have written to.
		if _, ours := f.unsynced.Load(path); ours {
			err = f.syncEntry(path)
		} else if isEmpty(path) {
			err = f.SyncOnce(filepath.Dir(path))
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil
		}
		return err
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := f.MkdirAll(parent, perm); err != nil {
			return err
		}
	}
	f.unsynced.Store(path, true)
	if err := f.Mkdir(path, perm); err != nil {
		if info, statErr := os.Stat(path); statErr != nil || !info.IsDir() {
			return err
		}
	}
	return f.syncEntry(path)
}

func (f *FS) syncEntry(path string) error {
	err := f.SyncDir(filepath.Dir(path))
	if err == nil {
		f.unsynced.Delete(path)
	}
	return err
}

// SyncOnce makes last what an earlier process has done to a folder's entries. Only the first call for a folder syncs.
func (f *FS) SyncOnce(path string) error {
	if _, done := f.synced.Load(path); done {
		return nil
	}
	err := f.SyncDir(path)
	if err == nil {
		f.synced.Store(path, true)
	}
	return err
}

func isEmpty(path string) bool {
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// Mkdir makes a folder. It lasts once its parent is synced.
func (f *FS) Mkdir(path string, perm fs.FileMode) error {
	return f.do(&Change{Op: Mkdir, Path: path}, func() error { return os.Mkdir(path, perm) })
}

// SyncDir makes all changes to a folder's entries so far last. Concurrent
// callers share one sync.
func (f *FS) SyncDir(path string) error {
	return f.dirSyncs.Join(path, struct{}{}, func([]struct{}) error {
		return f.do(&Change{Op: SyncDir, Path: path}, func() error {
			dir, err := os.Open(path)
			if err != nil {
				return err
			}
			return errors.Join(dir.Sync(), dir.Close())
		})
	})
}

// Remove removes a file or an empty folder, if it is there.
func (f *FS) Remove(path string) error {
	err := f.do(&Change{Op: Remove, Path: path}, func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Rename moves a file, in place of any that has the new name.
func (f *FS) Rename(from, to string) error {
	return f.do(&Change{Op: Rename, Path: to, From: from}, func() error { return os.Rename(from, to) })
}

// RenameNew moves a file, or returns fs.ErrExist if the new name is taken.
func (f *FS) RenameNew(from, to string) error {
	return f.do(&Change{Op: Rename, Path: to, From: from}, func() error {
		err := renameExclusive(from, to)
		if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
			// NFS and FUSE cannot do it in one step.
			if _, err = os.Lstat(to); err == nil {
				err = fs.ErrExist
			} else if errors.Is(err, fs.ErrNotExist) {
				err = syscall.Rename(from, to)
			}
		}
		if err != nil {
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
		return nil
	})
}

// SetModTime sets a file's modification time.
func (f *FS) SetModTime(path string, t time.Time) error {
	return f.do(&Change{Op: SetTime, Path: path}, func() error { return setModTime(path, t) })
}

// SetMode sets a file's permissions.
func (f *FS) SetMode(path string, mode fs.FileMode) error {
	return f.do(&Change{Op: SetMode, Path: path}, func() error { return os.Chmod(path, mode) })
}

// TempSuffix ends the name of a file that is not whole yet.
const TempSuffix = ".tmp"

// Replace gives path, for its owner alone, the content that write produces.
// After a crash it has the old content or the new.
func (f *FS) Replace(path string, write func(io.Writer) error) error {
	temp := path + TempSuffix
	file, err := f.Create(temp, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.Rename(temp, path)
	}
	if err != nil {
		_ = f.Remove(temp) // or else the next try overwrites it
		return err
	}
	return f.SyncDir(filepath.Dir(path))
}

// WriteFile is Replace for content that is at hand.
func (f *FS) WriteFile(path string, content []byte) error {
	return f.Replace(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
