package spool

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/edged/edged/internal/durable"
)

// A reserve is a file that holds room for one entry, so that a disk which another
// program has filled can still be emptied, one file at a time.
//
// Its blocks are never freed: a camera would take them first, and on ext4 only root
// may have the last ones at all. So a draft is written over its start, the file moves
// into the spool, and it moves back when the entry is removed.
type reserve struct {
	fs   *durable.FS
	path string

	// lock is held while the disk works, so it is not a mutex: simulated time would stand still for one.
	lock   chan struct{}
	wanted int64
	size   int64 // of the file at path
	lent   bool  // a draft is being written to it
}

const (
	minReserve, maxReserve = 8 << 20, 64 << 20

	// A reserve that holds an entry ends in the offset of that entry's end, and this line.
	reserveMagic      = "edged reserve v1\n"
	reserveFooterSize = int64(8 + len(reserveMagic))
)

func openReserve(fs *durable.FS, dataDir string) *reserve {
	r := &reserve{fs: fs, path: filepath.Join(dataDir, "reserve"), lock: make(chan struct{}, 1)}
	r.size = durable.Allocated(r.path)
	return r
}

func (r *reserve) enter() (leave func()) {
	r.lock <- struct{}{}
	return func() { <-r.lock }
}

// KeepReserve holds room for one file from now on, for a source that frees the disk by sending.
func (s *Spool) KeepReserve() {
	r := s.reserve
	defer r.enter()()
	r.wanted = min(max(s.fs.MinFree, minReserve), maxReserve, s.fs.Capacity(s.dir)/8)
	r.growLocked()
}

// growLocked takes half of what is free at most. Each removal from the spool is another chance.
func (r *reserve) growLocked() {
	if r.lent || r.size >= r.wanted {
		return
	}
	size := min(r.wanted, r.size+r.fs.Available(filepath.Dir(r.path))/2)
	if size <= max(r.size, maxHeld) {
		return
	}
	if r.size == 0 {
		_ = r.fs.Remove(r.path) // a copy of the folder may have holes in it
	}
	if errors.Is(r.fs.Allocate(r.path, size), errors.ErrUnsupported) {
		r.wanted = 0
	}
	r.size = durable.Allocated(r.path)
}

func (r *reserve) fits(size int64) bool {
	defer r.enter()()
	return !r.lent && r.size > 0 && size <= r.size-reserveFooterSize
}

// lend returns the file and its size, or nil. The borrower calls returned.
func (r *reserve) lend() (*durable.File, int64) {
	defer r.enter()()
	if r.lent || r.size <= reserveFooterSize {
		return nil, 0
	}
	file, err := r.fs.Reuse(r.path)
	if err != nil {
		return nil, 0
	}
	r.lent = true
	return file, r.size
}

// returned ends a loan, whether or not the file has moved into the spool.
func (r *reserve) returned() {
	defer r.enter()()
	r.lent, r.size = false, durable.Allocated(r.path)
}

// remove takes a file out of the spool for good. One that was the reserve becomes that again.
func (r *reserve) remove(path string) error {
	end, isReserve := reserveEnd(path)
	if isReserve {
		defer r.enter()()
		if size := durable.Allocated(path); !r.lent && size > r.size {
			return r.takeBackLocked(path, size, end)
		}
	}
	if err := r.fs.Remove(path); err != nil {
		return err
	}
	return r.fs.SyncDir(filepath.Dir(path))
}

func (r *reserve) takeBackLocked(path string, size, end int64) error {
	if err := r.fs.Rename(path, r.path); err != nil {
		return err
	}
	r.size = size
	if err := r.fs.SyncDir(filepath.Dir(path)); err != nil {
		return err
	}
	// Without the key in its trailer, the original cannot be read any more.
	file, err := r.fs.Reuse(r.path)
	if err != nil {
		return err
	}
	from := max(0, end-maxHeld)
	return errors.Join(file.WriteAt(make([]byte, end-from), from), file.Close())
}

func (r *reserve) grow() {
	defer r.enter()()
	r.growLocked()
}

func reserveFooter(end int64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(end)), reserveMagic...)
}

func reserveEnd(path string) (end int64, isReserve bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, false
	}
	end = lastEnd(file, info.Size())
	return end, end != info.Size()
}

// lastEnd returns where a file's last entry ends.
func lastEnd(file io.ReaderAt, size int64) int64 {
	var footer [reserveFooterSize]byte
	if _, err := file.ReadAt(footer[:], size-reserveFooterSize); err != nil || string(footer[8:]) != reserveMagic {
		return size
	}
	return int64(min(binary.BigEndian.Uint64(footer[:]), uint64(size)))
}
