package model

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/edged/edged/internal/durable"
)

const block = 4096

var cardEmptied = newEffect("a card that was full to the last byte emptied")

// fill lets another program take the disk's last bytes, or only its reserve, or give them back.
func (m *machine) fill() {
	switch {
	case m.full || m.lowSpace:
		m.makeRoom()
	case m.chance(0.5):
		m.full, m.faulted = true, true
		m.disk.SetRoom(m.rng.IntN(pick(m.world, 1, 5000, 200_000)))
	default:
		m.halt()
		m.lowSpace = true
	}
}

func (m *machine) makeRoom() {
	if m.lowSpace {
		m.halt()
	}
	m.full, m.lowSpace = false, false
	m.disk.SetRoom(-1)
}

// fillCard has a camera write until no byte is left, while its hub is away. The
// card must then empty, with nobody to make room.
func (m *machine) fillCard() {
	hub := m.others(m)[0]
	if m.revoked || hub.revoked || hub.removed || len(m.denied) > 0 || m.sleeps() {
		return
	}
	if m.calm(); m.has[fleet] {
		m.awaitRoster(m, hub)
	}
	m.halt() // a start may take a reserve that an earlier mishap has spent
	m.bootSafely()
	heal := m.isolate()
	dir := m.newFolder()
	dir.target, dir.options, dir.delete, dir.everDeletes = byName(hub), options{}, true, true
	m.addWatches()
	files := []*file{m.writePicture(dir), m.writePicture(dir)}
	time.Sleep(5 * time.Second)
	files = append(files, m.writePicture(dir), m.writePicture(dir))
	m.tell("%s has no byte left", m.name)
	m.faulted = true
	m.capacity.Store(m.used())
	defer m.capacity.Store(0)
	time.Sleep(5 * time.Second)
	heal()
	if !within(10*time.Minute, func() bool { return !slices.ContainsFunc(files, (*file).hasSource) }) {
		m.Fatalf("the full card of %s does not empty: %v %v", m.name, m.watches(), m.queue())
	}
	m.done.saw(cardEmptied)
}

// used returns what the data folder and the watched folders take of the card.
func (m *machine) used() (total int64) {
	for _, path := range append(m.list("data"), m.list("cards")...) {
		if info, err := os.Lstat(path); err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return total
}

func (m *machine) free() int64 {
	if capacity := m.capacity.Load(); capacity > 0 {
		return max(0, capacity-m.used())
	}
	return 1 << 40
}

// checkRoom refuses a change that a full card has no room for.
func (m *machine) checkRoom(c *durable.Change) error {
	if m.capacity.Load() == 0 {
		return nil
	}
	var need int64
	switch c.Op {
	case durable.Write:
		need = int64(len(c.Data))
	case durable.Mkdir:
		need = block
	case durable.Commit:
		need = 4*block - setAside(c.Path)
	}
	if need > m.free() {
		return &fs.PathError{Op: string(c.Op), Path: c.Path, Err: syscall.ENOSPC}
	}
	return nil
}

// setAside returns the bytes in a file's disk blocks that it has yet to write to.
func setAside(path string) int64 {
	content, _ := os.ReadFile(path)
	var st syscall.Stat_t
	_ = syscall.Stat(path, &st) // a new file has none
	return max(0, st.Blocks*512-int64(len(bytes.TrimRight(content, "\x00"))))
}
