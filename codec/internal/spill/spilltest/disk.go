// Package spilltest stands in for a disk in the codec's tests.
package spilltest

import (
	"bytes"
	"errors"
	"strconv"
	"sync"

	"github.com/edged/edged/codec/internal/spill"
)

// A Disk keeps files in memory, and counts what is done to them. The zero value is empty.
type Disk struct {
	// Room, if not zero, is how many bytes may be written in all.
	Room int

	mu      sync.Mutex
	files   [][][]byte
	written int
	open    int
	read    map[string]bool
}

// Counts returns how many bytes have been written, and how many files are open.
func (d *Disk) Counts() (written, open int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.written, d.open
}

// TakeRead returns the names of the files that have been opened since the last call.
func (d *Disk) TakeRead() (names map[string]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	names, d.read = d.read, nil
	return names
}

// Lose empties all files.
func (d *Disk) Lose() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.files)
}

// Scratch returns an empty file.
func (d *Disk) Scratch() (spill.File, error) {
	_, f, err := d.Create()
	return f, err
}

// Create returns an empty file, and its name.
func (d *Disk) Create() (string, spill.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files, d.open = append(d.files, nil), d.open+1
	return strconv.Itoa(len(d.files) - 1), file{d, len(d.files) - 1}, nil
}

// Open finds a file by its name.
func (d *Disk) Open(name string) (spill.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := strconv.Atoi(name)
	if err != nil || n >= len(d.files) {
		return nil, errors.New("no such file")
	}
	if d.open++; d.read == nil {
		d.read = map[string]bool{}
	}
	d.read[name] = true
	return file{d, n}, nil
}

type file struct {
	*Disk
	n int
}

func (f file) Append(block []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.written += len(block); f.Room > 0 && f.written > f.Room {
		return errors.New("no room")
	}
	f.files[f.n] = append(f.files[f.n], bytes.Clone(block))
	return nil
}

func (f file) Block(i int) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i >= len(f.files[f.n]) {
		return nil, errors.New("no such block")
	}
	return f.files[f.n][i], nil
}

func (f file) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open--
	return nil
}
