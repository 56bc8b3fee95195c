package model

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/db"
)

// saved is what goes back with a machine's data folder.
type saved struct {
	backup  backup
	damaged bool // its database may have needed a repair
	doubted bool // it may have lost peers, or evicted them for safety
	promises
	places
}

type backup struct {
	data []byte
	places
}

func (m *machine) backUpOrRestore() {
	if m.chance(0.6) {
		if m.has["run a consumer"] { // so that the backup has a place to keep
			m.runConsumer()
			m.boot()
		}
		m.takeBackup()
		if m.chance(0.7) {
			return
		}
	}
	m.stop()
	m.restore()
}

func (m *machine) takeBackup() {
	stream, err := m.api.Backup(m.ctx, &adminv1.BackupRequest{})
	chunks, err := collect(stream, err, (*adminv1.BackupResponse).GetChunk)
	if m.must(err); !m.doubted {
		m.tell("%s is backed up", m.name)
		m.backup = backup{bytes.Join(chunks, nil), m.places}
	}
}

// restore tries until the command succeeds. The machine may then lose power before the node starts.
func (m *machine) restore() {
	m.tell("%s is restored", m.name)
	m.makeRoom()
	m.forgetHistory()
	m.forgetVital()
	m.evicted = false
	if m.has[previews] && m.chance(0.5) { // as on a new card, since a backup has no pictures
		m.disk.SyncAll()
		m.must(os.RemoveAll(m.path("data", "previews")))
	}
	for {
		full := m.chance(0.4)
		if full {
			m.disk.SetRoom(0)
		} else if m.chance(0.7) {
			m.doom(12, m.chance(0.8))
		}
		_, err := db.Restore(m.path("data"), bytes.NewReader(m.backup.data), db.Options{FS: m.disk.FS()})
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
	if m.doubted, m.places = false, m.backup.places; m.chance(0.6) {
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
	m.deletions.unsynced = nil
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
	if image {
		m.commands.forget()
	}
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
	if m.has["send again"] && m.chance(0.5) {
		m.sendLostFileAgain()
	}
}
