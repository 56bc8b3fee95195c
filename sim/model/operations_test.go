package model

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/queue"
)

// An operation is done to a machine whose node is running.
type operation struct {
	name     string
	weight   int
	episodes float64 // the share of episodes that have it
	do       func(*machine)
}

var operations = []operation{
	{"send", 16, 1, (*machine).send},
	{"send again", 3, 0.5, (*machine).sendAgain},
	{"take a picture", 16, 0.7, (*machine).takePicture},
	{"chmod", 1, 0.5, (*machine).chmod},
	{"delete from the inbox", 6, 0.8, (*machine).consume},
	{"take a folder as a file lands", 2, 0.3, (*machine).takeFolder},
	{"cancel", 4, 0.4, (*machine).cancel},
	{"change records", 5, 0.4, (*machine).changeRecords},
	{"cut links", 5, 0.7, func(m *machine) { m.net.Cut(m.name) }},
	{"part links", 2, 0.5, (*machine).part},
	{"restart", 2, 0.7, func(m *machine) { m.halt(); m.boot() }},
	{"cut the power now", 3, 1, (*machine).cutPowerAtRest},
	{"cut the power soon", 8, 1, func(m *machine) { m.doom(pick(m.world, 6, 15, 40), true) }},
	{"kill soon", 5, 0.5, func(m *machine) { m.doom(pick(m.world, 6, 15, 40), false) }},
	{"kill at the sync of a folder", 4, 0.4, (*machine).killAtSync},
	{"fail one write", 4, 0.4, func(m *machine) { m.faulted = true; m.disk.FailAt(1 + m.rng.IntN(20)) }},
	{"fill or empty the disk", 3, 0.4, (*machine).fill},
	{"damage the spool", 3, 0.3, func(m *machine) { m.damageSpool() }},
	{"damage partials and caches", 2, 0.5, (*machine).damageCaches},
	{"damage the database", 3, 0.3, func(m *machine) { m.damageRecords(true, false) }},
	{"damage its copy", 2, 0.3, func(m *machine) { m.damageRecords(false, true) }},
	{"damage both", 1, 0.2, func(m *machine) { m.damageRecords(true, true) }},
	{"copy the folder or put it back", 4, 0.3, (*machine).copyOrPutBack},
	{"back up or restore", 4, 0.3, (*machine).backUpOrRestore},
	{"rotate keys", 2, 0.5, (*machine).rotate},
	{"set the clock", 1, 0.5, func(m *machine) { m.clock.Store(int64(time.Duration(m.rng.IntN(80)-35) * 365 * 24 * time.Hour)) }},
}

// receivers picks one other machine, or all.
func (m *machine) receivers() []*machine {
	others := m.others(m)
	return others[:pick(m.world, 1, 1, len(others))]
}

func ids(machines []*machine) (ids []identity.ID) {
	for _, m := range machines {
		ids = append(ids, m.id)
	}
	return ids
}

// send queues a few files at once, which may then share a spool file.
func (m *machine) send() {
	var all sync.WaitGroup
	var files []*file
	for to, n := m.receivers(), pick(m.world, 1, 1, 2, 4); n > 0; n-- {
		files = append(files, m.newFile(to))
	}
	for _, f := range files {
		all.Go(func() { m.add(f) })
	}
	all.Wait()
}

// sendAgain repeats a command, as a script does that is not sure it ran.
func (m *machine) sendAgain() {
	for range 10 {
		if len(m.transfers) == 0 {
			return
		}
		if f := pick(m.world, m.transfers[len(m.transfers)*2/3:]...).file; f.from == m && f.folder == nil {
			for _, t := range f.transfers {
				t.repeated = true
			}
			m.add(f)
			return
		}
	}
}

func (m *machine) add(f *file) {
	request := queue.Request{Name: "sent/" + f.name, Body: bytes.NewReader(f.data), Size: int64(len(f.data))}
	for _, t := range f.transfers {
		request.To = append(request.To, t.to.id)
	}
	jobs, err := m.node.Queue().Add(m.Context(), request)
	m.tell("%s adds %v: %v", m.name, f.transfers, err)
	for i, job := range jobs {
		// The word of a node that has just died reaches nobody.
		if job.Status().State != queue.Failed && !m.dead.Load() {
			f.transfers[i].promised, f.transfers[i].job = true, job
		}
	}
}

// takePicture writes a file into a watched folder, perhaps over an earlier one.
func (m *machine) takePicture() {
	if len(m.folders) == 0 || len(m.folders) < 3 && m.chance(0.2) {
		f := &folder{to: m.receivers()}
		// The folders have one name, as those of cameras' cards do.
		f.Path, f.To, f.Delete = m.path(fmt.Sprint("card", len(m.folders)), "DCIM"), ids(f.to), m.chance(0.5)
		m.must(os.MkdirAll(f.Path, 0o700))
		m.folders = append(m.folders, f)
		f.watched = m.node.Watcher().Add(f.Folder) == nil && !m.dead.Load()
	}
	dir := pick(m.world, m.folders...)
	f := m.newFile(dir.to)
	f.folder = dir
	path, temp := filepath.Join(dir.Path, f.name), m.path("picture")
	m.tell("%s writes %v to %s, delete=%v", m.name, f.transfers, path, dir.Delete)
	m.must(m.disk.Outside(path, func() error {
		if _, err := os.Lstat(path); err == nil {
			old, _ := os.ReadFile(path)
			for _, t := range m.files[string(old)].transfers {
				t.promised = false
			}
		}
		return errors.Join(os.WriteFile(temp, f.data, 0o600), os.Chtimes(temp, time.Now(), time.Now()), os.Rename(temp, path))
	}))
	for _, t := range f.transfers {
		t.promised = true
	}
}

func (m *machine) chmod() {
	for _, f := range m.folders {
		entries, _ := os.ReadDir(f.Path)
		for _, entry := range entries {
			_ = os.Chmod(filepath.Join(f.Path, entry.Name()), pick[os.FileMode](m.world, 0o600, 0o640)) // it may have been deleted just now
		}
	}
}

// consume takes files out of the inbox, behind the node's back or through it.
func (m *machine) consume() {
	share, asks := m.rng.Float64(), m.chance(0.3)
	for _, path := range m.list("data", "inbox") {
		if !m.chance(share) {
			continue
		}
		t := m.identify(path)
		m.tell("%s takes %v from %s", m.name, t, path)
		if asks {
			_, _ = m.node.Inbox().Remove(path) // the lines below make sure
		}
		_ = m.disk.Outside(path, func() error { return os.Remove(path) })
		t.taken++
	}
}

// takeFolder moves a folder out of the inbox between a file's rename and the sync of that.
func (m *machine) takeFolder() {
	from := m.others(m)[0]
	from.boot()
	if synctest.Wait(); m.down() {
		return
	}
	m.disk.Revive() // a reader that takes a file which a death then leaves unsynced may get it twice
	f := from.newFile([]*machine{m})
	folder, taken := m.path("data", "inbox", from.name, "sent"), fmt.Sprint("taken", f.number)
	var once sync.Once
	take := func(synced string) {
		if synced == folder {
			once.Do(func() { _ = m.disk.Move(folder, m.path(taken)) }) // or else nothing is taken
		}
	}
	m.beforeSync.Store(&take)
	from.add(f)
	time.Sleep(2 * time.Second)
	synctest.Wait()
	m.beforeSync.Store(nil)
	for _, path := range m.list(taken) {
		m.identify(path).taken++
	}
	if m.chance(0.5) {
		m.cutPower()
	}
}

// killAtSync passes a file to or from the machine, which dies with a rename made and not synced.
func (m *machine) killAtSync() {
	other := m.others(m)[0]
	other.boot()
	var left atomic.Int32
	left.Store(1 + m.rng.Int32N(3))
	kill := func(string) {
		if left.Add(-1) == 0 {
			m.disk.Die()
			m.die()
		}
	}
	m.powerOff = false
	m.beforeSync.Store(&kill)
	if m.chance(0.5) {
		m.add(m.newFile([]*machine{other}))
	} else {
		other.add(other.newFile([]*machine{m}))
	}
	time.Sleep(time.Second)
	synctest.Wait()
	m.beforeSync.Store(nil)
	m.boot()
}

func (m *machine) part() {
	time.AfterFunc(time.Duration(m.rng.IntN(30))*time.Second, m.net.Partition(m.name))
}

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

func (m *machine) rotate() {
	if key, err := m.node.RotateKey(); err == nil && !m.dead.Load() {
		m.key = key
	}
}
