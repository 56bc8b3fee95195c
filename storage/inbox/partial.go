package inbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
)

// partials is the folder of unfinished transfers.
type partials struct {
	fs    *durable.FS
	dir   string
	quota int64

	mu    sync.Mutex
	files map[Transfer]*Partial
	used  map[identity.ID]int64
}

// A Partial holds what has come of a transfer so far, so that it can resume. It
// is never synced: after a power cut its end may be missing or wrong. ReadAt
// and Size may be called while another goroutine appends.
type Partial struct {
	all      *partials
	transfer Transfer

	// These change under all.mu.
	file *durable.File // nil while closed
	size int64
	age  int // files of another epoch that have come from its sender since it was closed
}

func openPartials(fsys *durable.FS, dir string, quota int64) (*partials, error) {
	ps := &partials{fs: fsys, dir: dir, quota: quota, files: map[Transfer]*Partial{}, used: map[identity.ID]int64{}}
	if err := fsys.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if t, ok := parseFileName(entry.Name()); ok && err == nil {
			p := &Partial{all: ps, transfer: t}
			p.resizeLocked(info.Size())
			ps.files[t] = p
		}
	}
	return ps, nil
}

// Partial opens a transfer's partial file, which is empty if it is new.
func (in *Inbox) Partial(t Transfer) (*Partial, error) {
	ps := in.partials
	ps.mu.Lock()
	defer ps.mu.Unlock()
	old := ps.files[t]
	if old != nil && old.file != nil {
		return nil, errors.New("the transfer is already under way")
	}
	// Each opening gets its own Partial, so a late Close of the last one is harmless.
	p := &Partial{all: ps, transfer: t}
	var err error
	if p.file, err = ps.fs.Append(p.path()); errors.Is(err, fs.ErrNotExist) {
		p.file, err = ps.fs.Create(p.path(), 0o600)
	}
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(p.path())
	if err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	if old != nil {
		old.resizeLocked(0)
	}
	p.resizeLocked(info.Size())
	ps.files[t] = p
	return p, nil
}

// size returns how much a transfer's file holds already.
func (ps *partials) size(t Transfer) int64 {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.files[t]; p != nil {
		return p.size
	}
	return 0
}

func (p *Partial) path() string { return filepath.Join(p.all.dir, p.transfer.fileName()) }

func (p *Partial) resizeLocked(size int64) {
	p.all.used[p.transfer.Peer] += size - p.size
	p.size = size
}

// Size returns how many bytes the file holds.
func (p *Partial) Size() int64 {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	return p.size
}

// open returns the file, once the peer's quota has room for more bytes.
func (p *Partial) open(more int64) (*durable.File, error) {
	ps, peer := p.all, p.transfer.Peer
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p.file == nil {
		return nil, fs.ErrClosed
	}
	over := func() bool { return more > 0 && ps.quota > 0 && ps.used[peer]+more > ps.quota }
	if over() {
		// Drop the files of waiting transfers, which can start again. Without room, this one could never end.
		ps.dropClosedLocked(func(t Transfer) bool { return t.Peer == peer && over() })
	}
	if over() {
		return nil, fmt.Errorf("%w: the sender's unfinished files fill its quota of %d bytes; raise it if one file needs more", durable.ErrFull, ps.quota)
	}
	return p.file, nil
}

// Append adds all of b or, as far as Size tells, none. A full disk or quota gives durable.ErrFull.
func (p *Partial) Append(b []byte) error {
	file, err := p.open(int64(len(b)))
	if err != nil {
		return err
	}
	if _, err := file.Limited().Write(b); err != nil {
		return errors.Join(err, file.Truncate(p.Size()))
	}
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.resizeLocked(p.size + int64(len(b)))
	return nil
}

// ReadAt implements io.ReaderAt.
func (p *Partial) ReadAt(b []byte, off int64) (int, error) {
	file, err := p.open(0)
	if err != nil {
		return 0, err
	}
	return file.ReadAt(b, off)
}

// Discard gives the room of the first n bytes back to the disk. They then read as zeros.
func (p *Partial) Discard(n int64) error {
	file, err := p.open(0)
	if err != nil {
		return err
	}
	return file.Discard(0, n)
}

// Truncate cuts the file to size.
func (p *Partial) Truncate(size int64) error {
	file, err := p.open(0)
	if err != nil {
		return err
	}
	if err := file.Truncate(size); err != nil {
		return err
	}
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.resizeLocked(size)
	return nil
}

// Close keeps the file for a later attempt, unless it is empty.
func (p *Partial) Close() error {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	if p.size == 0 {
		return p.removeLocked()
	}
	return p.closeLocked()
}

// Remove closes and deletes the file.
func (p *Partial) Remove() error {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	return p.removeLocked()
}

func (p *Partial) closeLocked() (err error) {
	if p.file != nil {
		err = p.file.Close()
		p.file = nil
	}
	return err
}

func (p *Partial) removeLocked() error {
	if p.all.files[p.transfer] != p {
		return nil
	}
	if err := errors.Join(p.closeLocked(), p.all.fs.Remove(p.path())); err != nil {
		return err
	}
	p.resizeLocked(0)
	delete(p.all.files, p.transfer)
	return nil
}

// dropClosedLocked removes the closed files that unwanted picks.
func (ps *partials) dropClosedLocked(unwanted func(Transfer) bool) {
	for t, p := range ps.files {
		if p.file == nil && unwanted(t) {
			_ = p.removeLocked() // it stays listed, for the next time
		}
	}
}

// dropSettled removes the files of transfers that their sender has given up.
func (ps *partials) dropSettled(series Transfer, r Range) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.dropClosedLocked(func(t Transfer) bool { return t.within(series, r) })
}

// maxAge is how long a file of another epoch is kept. Nothing may ever settle
// it, but its sender, or a clone of that, may also come back for it.
const maxAge = 64

// age counts an arrival against its sender's files of other epochs.
func (ps *partials) age(arrived Transfer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.dropClosedLocked(func(t Transfer) bool {
		if t.Peer == arrived.Peer && t.Epoch != arrived.Epoch {
			ps.files[t].age++
		}
		return ps.files[t].age > maxAge
	})
}

// usedBy returns how much a peer's files hold.
func (ps *partials) usedBy(peer identity.ID) int64 {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.used[peer]
}

// DropPartials removes a peer's unfinished transfers, but for those under way.
func (in *Inbox) DropPartials(peer identity.ID) {
	ps := in.partials
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.dropClosedLocked(func(t Transfer) bool { return t.Peer == peer })
}
