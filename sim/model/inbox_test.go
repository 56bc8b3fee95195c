package model

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// fileNamed returns the file whose number begins the last part of a name, or nil.
func (w *world) fileNamed(name string) *file {
	var number int
	if _, err := fmt.Sscanf(filepath.Base(name), "%d", &number); err != nil || number < 0 || number >= len(w.files) {
		return nil
	}
	return w.files[number]
}

// identify returns the transfer that a file in the inbox came by.
func (m *machine) identify(path string) *transfer {
	data, err := os.ReadFile(path)
	m.must(err)
	return m.identifyContent(path, data)
}

// identifyContent requires that a file is what was sent, that it was sent here, and that it lies in its sender's folder.
func (m *machine) identifyContent(path string, data []byte) *transfer {
	f, exact := m.contents[string(data)]
	if !exact {
		if f = m.fileNamed(path); f == nil || !f.mayBeCopiedAs(data) {
			m.Fatalf("%s has %d bytes that nobody sent", path, len(data))
		}
	}
	sender, _, _ := strings.Cut(strings.TrimPrefix(path, m.path("data", "inbox")+"/"), "/")
	for _, first := range f.transfers {
		for t := first; t != nil; t = t.next {
			if t.to == m && t.from.isCalled(sender) {
				t.cameExactly, t.cameLossy = t.cameExactly || exact, t.cameLossy || !exact
				m.checkFolder(t, sender)
				return t
			}
		}
	}
	m.Fatalf("%s holds %v, which was not sent that way", path, f.transfers)
	return nil
}

// isCalled allows for any name that the machine has had, and for the start of an ID, which a member gets if another peer has its name.
func (m *machine) isCalled(name string) bool {
	return name == m.name || strings.HasPrefix(name, m.name+"-")
}

// copies counts how often each file has reached the machine's inbox.
func (m *machine) copies() map[*transfer]int {
	synctest.Wait()
	m.noteDeletions()
	copies := map[*transfer]int{}
	for _, t := range m.transfers {
		if t.to == m {
			copies[t] = t.taken
		}
	}
	for _, path := range m.list("data", "inbox") {
		copies[m.identify(path)]++
	}
	return copies
}

// arrived returns the files that have reached the inbox, or are staged and may have a receipt.
func (m *machine) arrived() map[*transfer]bool {
	arrived := map[*transfer]bool{}
	for t, n := range m.copies() {
		arrived[t] = n > 0
	}
	for _, path := range m.list("data", "staging") {
		data, _ := os.ReadFile(path)
		for t := range arrived {
			exact := string(t.data) == string(data)
			arrived[t] = arrived[t] || exact || t.first().mayBeCopiedAs(data)
			t.cameExactly = t.cameExactly || exact
		}
	}
	return arrived
}

// takeFiles takes files out of the inbox, behind the node's back or through it.
func (m *machine) takeFiles() {
	share, asks := m.rng.Float64(), m.chance(0.3)
	for _, path := range m.list("data", "inbox") {
		synctest.Wait()
		if _, err := os.Stat(path); err == nil && m.chance(share) {
			m.take(path, asks)
		}
	}
}

func (m *machine) take(path string, asks bool) {
	t := m.identify(path)
	m.tell("%s takes %v from %s", m.name, t, path)
	if asks {
		m.deletions.ignore(path, func() {
			_, _ = m.api.RemoveArrival(m.ctx, &adminv1.RemoveArrivalRequest{Target: &adminv1.RemoveArrivalRequest_Path{Path: path}}) // the line below makes sure
		})
	}
	_ = m.disk.Outside(path, func() error { return os.Remove(path) })
	t.taken, t.takenByHand = t.taken+1, true
}

// takeFolder moves a folder out of the inbox between a file's rename and the sync of that.
func (m *machine) takeFolder() {
	from := m.others(m)[0]
	if from.removed {
		return
	}
	from.boot()
	if synctest.Wait(); m.down() {
		return
	}
	m.disk.Revive() // a reader that takes a file which a death then leaves unsynced may get it twice
	f := from.newFile(byName(m))
	folder, taken := m.path("data", "inbox", m.nameOf(from), "sent"), fmt.Sprint("taken", f.number)
	var once sync.Once
	take := func(synced string) {
		if synced == folder {
			once.Do(func() { _ = m.disk.Move(folder, m.path(taken)) }) // or else nothing is taken
		}
	}
	m.beforeSync.Store(&take)
	from.submit(f)
	time.Sleep(2 * time.Second)
	synctest.Wait()
	m.beforeSync.Store(nil)
	for _, path := range m.list(taken) {
		data, err := os.ReadFile(path)
		m.must(err)
		t := m.identifyContent(filepath.Join(folder, filepath.Base(path)), data)
		t.taken, t.takenByHand = t.taken+1, true
	}
	if m.chance(0.5) {
		m.cutPower()
	}
}

// A reader is a program that stores the last number which "inbox --since" has listed. It never goes back.
type reader struct {
	since uint64
	seen  []*transfer
}

// listNewArrivals requires that the reader has by then been told of each file in the inbox.
func (m *machine) listNewArrivals() {
	if synctest.Wait(); m.troubled() {
		return
	}
	arrivals, err := m.arrivals(&adminv1.ListArrivalsRequest{Since: m.reader.since})
	if synctest.Wait(); m.troubled() {
		return
	}
	m.must(err)
	for _, a := range arrivals {
		t := m.identify(a.Path)
		m.checkLabels(t, a)
		m.reader.since, m.reader.seen = a.Seq, append(m.reader.seen, t)
	}
	m.tell("%s has listed its arrivals up to %d", m.name, m.reader.since)
}

// checkArrivals requires that each file in the inbox is listed, also for the reader.
func (m *machine) checkArrivals() {
	m.listNewArrivals()
	arrivals, err := m.arrivals(&adminv1.ListArrivalsRequest{})
	m.must(err)
	for _, path := range m.list("data", "inbox") {
		if !slices.ContainsFunc(arrivals, func(a *adminv1.Arrival) bool { return a.Path == path }) {
			m.Errorf("%s is not among the arrivals", path)
		} else if !slices.Contains(m.reader.seen, m.identify(path)) {
			m.Errorf("a reader that asks for what is new has never been told of %s", path)
		}
	}
}
