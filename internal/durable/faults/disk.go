package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/edged/edged/internal/durable"
)

// A Disk is a file system that can lose power. It makes each change on the real
// one, and remembers how to undo it until it is synced.
//
// It promises what POSIX does and little more. A rename is atomic, and lasts
// once either of its folders is synced. The changes to one name last in their
// order. A Commit is atomic, and syncs its file's content but not its name.
type Disk struct {
	// Skip, if set, is told where each sync is called from, as "folder/file.go:line".
	// If it returns true, the sync does nothing.
	Skip func(site string) bool

	mu      sync.Mutex
	rng     *rand.Rand
	journal journal
	room    int // bytes that can still be written, or -1 for any number
	alarm   *alarm
	dead    bool
}

// An alarm makes a later change fail.
type alarm struct {
	left  int
	death func() // nil for a single error
}

// NewDisk returns a Disk that keeps removed files in the folder spare until
// their removal is synced. That must be on the same file system as they are.
func NewDisk(spare string, seed uint64) *Disk {
	return &Disk{rng: rand.New(rand.NewPCG(seed, 1)), room: -1, journal: journal{spare: spare, files: map[uint64]*content{}}}
}

// FS returns the file system for one run of a process.
func (d *Disk) FS() *durable.FS { return &durable.FS{Intercept: d.intercept} }

// FailAt makes the nth change from now give an I/O error.
func (d *Disk) FailAt(n int) { d.locked(func() { d.alarm = &alarm{left: n} }) }

// DieAt makes the nth change from now call death and fail, as do all later ones
// until Revive. death must not use the disk.
func (d *Disk) DieAt(n int, death func()) { d.locked(func() { d.alarm = &alarm{n, death} }) }

// Die makes all changes fail until Revive.
func (d *Disk) Die() { d.locked(func() { d.dead = true }) }

// Revive ends all failures but a lack of room. What was not synced still is not.
func (d *Disk) Revive() { d.locked(func() { d.dead, d.alarm = false, nil }) }

// SetRoom lets so many more bytes be written, or any number for -1.
func (d *Disk) SetRoom(bytes int) { d.locked(func() { d.room = bytes }) }

// PowerCut drops or tears each change that is not synced, or leaves it. No file may be open.
func (d *Disk) PowerCut() (err error) {
	d.locked(func() {
		// Some cuts lose nearly all, and some nearly nothing.
		share := d.rng.Float64()
		lost := func(int) bool { return d.rng.Float64() < share }
		err = d.journal.lose(d.rng, lost, lost)
	})
	return err
}

// LoseAll is a PowerCut that spares nothing.
func (d *Disk) LoseAll() (err error) {
	d.locked(func() { err = d.journal.lose(d.rng, all, all) })
	return err
}

// Unsynced counts the changes to folders that are not synced.
func (d *Disk) Unsynced() (n int) {
	d.locked(func() { n = len(d.journal.entries) })
	return n
}

// Lose is a PowerCut that takes the nth of those alone, with the later ones that need it.
func (d *Disk) Lose(n int) (err error) {
	d.locked(func() {
		entries := d.journal.entries
		lost := []*entry{entries[n]}
		for _, e := range entries[n+1:] {
			if slices.ContainsFunc(lost, e.meets) {
				lost = append(lost, e)
			}
		}
		err = d.journal.lose(d.rng, all, func(i int) bool { return slices.Contains(lost, entries[i]) })
	})
	return err
}

func all(int) bool { return true }

// SyncAll makes all changes last.
func (d *Disk) SyncAll() { d.locked(d.journal.keepAll) }

// Outside lets another program change the file at path, in a way that lasts.
func (d *Disk) Outside(path string, change func() error) (err error) {
	d.locked(func() {
		d.journal.keep(func(e *entry) bool { return e.names(path) })
		delete(d.journal.files, inodeAt(path))
		err = change()
	})
	return err
}

// Move lets another program move a folder. That lasts, but makes no change inside it last.
func (d *Disk) Move(from, to string) error {
	return d.Outside(from, func() error {
		d.journal.follow(from, to)
		return os.Rename(from, to)
	})
}

func (d *Disk) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

func (d *Disk) intercept(c *durable.Change, change func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	apply := func() error { return d.journal.apply(c, change) }
	if d.dead {
		return fail(c, func() error { return nil }, syscall.EIO)
	}
	if a := d.alarm; a != nil {
		if a.left--; a.left <= 0 {
			if d.alarm, d.dead = nil, a.death != nil; d.dead {
				a.death()
			}
			if c.Op == durable.Commit && d.rng.IntN(2) == 0 {
				return errors.Join(apply(), fail(c, apply, syscall.EIO))
			}
			return fail(c, apply, syscall.EIO)
		}
	}
	if d.room >= 0 && !d.spendLocked(c) {
		return fail(c, apply, syscall.ENOSPC)
	}
	if (c.Op == durable.Sync || c.Op == durable.SyncDir) && d.Skip != nil && d.Skip(syncSite()) {
		return nil
	}
	return apply()
}

// spendLocked reports whether there is room for a change. A commit often fits
// in its file's free pages.
func (d *Disk) spendLocked(c *durable.Change) bool {
	switch c.Op {
	case durable.Write:
		fits := len(c.Data) <= d.room
		d.room = max(d.room-len(c.Data), 0)
		return fits
	case durable.Mkdir, durable.Create, durable.Overwrite, durable.Commit:
		return d.room > 0 || d.rng.IntN(2) == 0
	}
	return true
}

// syncSite returns where File.Sync or FS.SyncDir was called.
func syncSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var f runtime.Frame
		if f, more = frames.Next(); strings.HasSuffix(f.Function, "(*File).Sync") || strings.HasSuffix(f.Function, "(*FS).SyncDir") {
			f, _ = frames.Next()
			return fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(f.File)), filepath.Base(f.File), f.Line)
		}
	}
	return ""
}

// inodeAt returns 0 if there is no such file.
func inodeAt(path string) uint64 { return inode(os.Lstat(path)) }

func inode(info os.FileInfo, err error) uint64 {
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}
