package db

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/edged/edged/internal/durable"
)

// lockFolder returns a DB that holds the folder's lock and nothing else yet.
func lockFolder(dir string, opts Options) (*DB, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	d := &DB{dir: dir, fs: opts.FS, log: opts.Log, failed: make(chan struct{})}
	d.headroom.Store(headroom)
	d.later.records = map[recordKey][]byte{}
	if d.fs == nil {
		d.fs = new(durable.FS)
	}
	if d.log == nil {
		d.log = slog.New(slog.DiscardHandler)
	}
	d.second = secondCopy{fs: d.fs, path: d.path(copyFile)}
	if err := d.fs.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder: %w", err)
	}
	if d.lock, err = os.OpenFile(d.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, fmt.Errorf("opening the data folder: %w", err)
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = fmt.Errorf("%w (%s): stop it, or choose another folder with --dir", ErrLocked, dir)
		}
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

// The lock file's length tells the next start how this run has ended. Setting
// it needs no room on the disk, and no sound database.
const (
	killed    = iota // or it is still running
	suspected        // damage has shown
	closed           // with all its commits synced
)

func (d *DB) ending() int64 {
	info, err := d.lock.Stat()
	if err != nil {
		return suspected
	}
	return info.Size()
}

// recordEnding sets an ending that must outlast a power cut.
func (d *DB) recordEnding(ending int64) error {
	file, err := d.fs.Reuse(d.path(lockFile))
	if err != nil {
		return err
	}
	return errors.Join(cmp.Or(file.Truncate(ending), file.Sync()), file.Close())
}

// takeOver syncs the database and its copy, unless the last run was closed. That run may have
// written a commit and died before the sync, and this one is about to rely on the commit.
func (d *DB) takeOver() error {
	switch d.ending() {
	case closed:
		return d.lock.Truncate(killed) // a power cut may undo this, since it leaves nothing to sync
	case suspected:
		if err := d.recordEnding(killed); err != nil {
			return err
		}
	}
	if d.second.file != nil && d.second.file.Sync() != nil {
		d.second.abandon() // so the start rewrites it
	}
	return d.fs.Commit(d.path(dbFile), d.file.Sync)
}

// markClosed spares the next start those syncs, unless a write has failed.
func (d *DB) markClosed() {
	if d.second.file != nil && d.ending() == killed {
		_ = d.lock.Truncate(closed) // at worst the next start syncs
	}
}

func (d *DB) release() error {
	d.swapFile(nil)
	d.closing.Wait()
	d.second.abandon()
	// Closing alone leaves the lock with a child process that is just being started.
	return errors.Join(syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN), d.lock.Close())
}
