package model

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/synctest"

	"github.com/edged/edged/storage/db"
)

// spoil changes a byte or a sector of a file, cuts it short or deletes it.
func (m *machine) spoil(path string) {
	how := pick(m.world, "flips a byte of", "flips a byte of", "zeroes a sector of", "cuts", "deletes")
	m.tell("damage %s %s", how, path)
	// The node may remove the file first.
	_ = m.disk.Outside(path, func() error {
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 || how == "deletes" {
			return os.Remove(path)
		}
		// Most of a database is unused.
		at := m.rng.IntN(len(data))
		for range 1000 {
			if data[at] == 0 {
				at = m.rng.IntN(len(data))
			}
		}
		switch how {
		case "flips a byte of":
			data[at] ^= 1 << m.rng.IntN(8)
		case "zeroes a sector of":
			clear(data[at/512*512 : min(at/512*512+512, len(data))])
		default:
			data = data[:at]
		}
		return os.WriteFile(path, data, 0o600)
	})
}

func (m *machine) damageSpool() {
	if m.chance(0.5) {
		m.stop()
	}
	if paths := m.list("data", "spool"); paths != nil {
		m.spoil(pick(m.world, paths...))
		m.spoolDamaged()
	}
}

// damageCaches spoils a file in any folder that a node can do without.
func (m *machine) damageCaches() {
	paths := slices.DeleteFunc(m.list("data"), func(path string) bool {
		folder, _, inFolder := strings.Cut(strings.TrimPrefix(path, m.path("data")+"/"), "/")
		return !inFolder || folder == "inbox" || folder == "staging" || folder == "spool"
	})
	if len(paths) > 0 {
		m.spoil(pick(m.world, paths...))
	}
}

// stop halts the machine, by a power cut or in good order.
func (m *machine) stop() {
	if m.chance(0.6) {
		m.cutPower()
	} else {
		m.halt()
	}
}

func (m *machine) damageRecords(database, copy bool) {
	// A write that fails or is cut may leave the copy behind or torn, until the next start.
	synctest.Wait()
	both := database && (copy || m.faulted || m.dead.Load())
	if !m.dead.Load() {
		m.disk.Revive()
	}
	m.stop()
	if m.damaged = true; database {
		m.spoil(m.path("data", "edged.db"))
		m.forgetHistory()
	}
	if copy {
		m.spoil(m.path("data", "edged.copy"))
	}
	if both {
		m.doubted = true
		m.forgetVital()
	}
}

func (m *machine) backUpOrRestore() {
	if m.chance(0.5) {
		m.takeBackup()
	} else {
		m.stop()
		m.restore()
	}
}

func (m *machine) takeBackup() {
	var b bytes.Buffer
	if m.must(m.node.DB().Backup(&b)); !m.doubted {
		m.backup = b.Bytes()
	}
}

// restore tries until the command succeeds. The machine may then lose power before the node starts.
func (m *machine) restore() {
	m.tell("%s is restored", m.name)
	m.makeRoom()
	m.forgetHistory()
	m.forgetVital()
	m.evicted = false
	for {
		full := m.chance(0.4)
		if full {
			m.disk.SetRoom(0)
		} else if m.chance(0.7) {
			m.doom(12, m.chance(0.8))
		}
		_, err := db.Restore(m.path("data"), bytes.NewReader(m.backup), db.Options{FS: m.disk.FS()})
		died := m.dead.Load()
		m.disk.SetRoom(-1)
		if m.halt(); !died && (err == nil || !full) {
			m.must(err)
			break
		}
		if !m.doubted && m.chance(0.6) {
			return // the operator gives up, and the node must start as it was or as restored
		}
	}
	if m.doubted = false; m.chance(0.6) {
		m.cutPower()
	}
}

// A snapshot is a copy of a data folder, and of what the model knew of it.
type snapshot struct {
	saved
	states map[*transfer]state
	forked bool // the node has since gone back to records older than these
}

func (m *machine) copyOrPutBack() {
	m.stop()
	m.disk.SyncAll()
	data, copied := m.path("data"), m.path("copy")
	if m.copy == nil || m.chance(0.3) {
		m.tell("%s is copied", m.name)
		m.must(errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(data))))
		m.copy = &snapshot{saved: m.saved, states: m.states()}
		return
	}
	// A disk image keeps the inodes and times by which a node can tell a copy.
	image := m.chance(0.5)
	m.tell("%s is put back, image=%v", m.name, image)
	m.goBack(m.copy)
	m.saved = m.copy.saved
	entries, err := os.ReadDir(data)
	m.must(err)
	for _, entry := range entries {
		if name := entry.Name(); !image || name != "id" && name != "edged.db" {
			m.must(os.RemoveAll(filepath.Join(data, name)))
		}
	}
	m.must(fs.WalkDir(os.DirFS(copied), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(filepath.Join(data, name), 0o700))
		}
		content, err := os.ReadFile(filepath.Join(copied, name))
		if err != nil || image && name == "id" {
			return err
		}
		return os.WriteFile(filepath.Join(data, name), content, 0o600)
	}))
}
