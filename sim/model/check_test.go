package model

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/edged/edged/node/queue"
)

// finish ends all mishaps, lets the nodes settle, and compares their files with the model.
func (w *world) finish() {
	w.tell("all is well from here on")
	for _, m := range w.machines {
		m.makeRoom()
		m.halt()
		for m.down() {
			m.tryStart()
		}
	}
	// A sender learns what a peer has lost when they next talk.
	for _, m := range w.machines {
		m.add(m.newFile(w.others(m)))
	}
	w.settle()
	for _, m := range w.machines {
		m.cutPower()
	}
	for _, m := range w.machines {
		m.tryStart()
	}
	w.settle()
	for _, m := range w.machines {
		m.checkInbox()
		for _, other := range w.others(m) {
			m.checkPeer(other)
		}
	}
}

// settle waits until no node has had anything to do for a while.
func (w *world) settle() {
	for start, quiet := time.Now(), 0; quiet < 3; quiet++ {
		time.Sleep(4 * time.Second)
		for _, m := range w.machines {
			if work := m.unfinished(); work != "" && time.Since(start) > 20*time.Minute {
				w.Fatalf("%s is stuck: %s", m.name, work)
			} else if work != "" {
				quiet = -1
			}
		}
	}
}

// unfinished describes something that the node has yet to do, if there is any.
func (m *machine) unfinished() string {
	lost, err := m.node.Queue().Lost()
	m.must(err)
	for _, s := range m.node.Queue().List() {
		if !slices.ContainsFunc(lost, func(l queue.Status) bool { return l.ID == s.ID }) {
			return fmt.Sprintf("%s for %s is %v: %s", s.Name, s.PeerName, s.State, s.Err)
		}
	}
	for _, s := range m.node.Watcher().List() {
		if left, _ := os.ReadDir(s.Path); s.Waiting > 0 || s.Delete && len(left) > 0 {
			return fmt.Sprintf("%+v holds %v", s, left)
		}
	}
	return ""
}

func (t *transfer) is(s queue.Status) bool {
	return s.Peer == t.to.id && s.SHA256 == sha256.Sum256(t.data)
}

// hasSource reports whether the file still lies in its watched folder.
func (f *file) hasSource() bool {
	if f.folder == nil {
		return false
	}
	data, _ := os.ReadFile(filepath.Join(f.folder.Path, f.name))
	return string(data) == string(f.data)
}

func (m *machine) checkInbox() {
	for t, n := range m.copies() {
		lost, err := t.from.node.Queue().Lost()
		m.must(err)
		if slices.ContainsFunc(lost, t.is) && !t.destroyed && !t.spoiled && !t.senderForgot && !t.cancelled && t.receiptsLost == 0 {
			m.Errorf("%v is named as lost, though no mishap took it", t)
		}
		switch {
		case n == 1:
			m.done.add("files: arrived once")
		case n > 1+t.spareCopies():
			m.Errorf("%v arrived %d times", t, n)
		case n > 1:
			m.done.add("files: arrived again, after the receiver lost its records")
		case !t.promised:
			m.done.add("files: refused, cancelled, overwritten, or queued after the copy that was put back")
		case !t.destroyed:
			m.Errorf("%v is lost", t)
		case t.senderForgot:
			m.done.add("files: destroyed, and the sender lost its records too")
		case t.unnoticed:
			m.done.add("files: destroyed by a copy that is newer than a restored backup")
		case t.hasSource():
			m.Errorf("%v is not sent again", t)
		case !slices.ContainsFunc(lost, t.is):
			m.Errorf("%v is lost, and its sender does not say so", t)
		default:
			m.done.add("files: destroyed, and named as lost")
		}
	}
	var listed []string
	for a, err := range m.node.Inbox().Arrivals(0) {
		m.must(err)
		listed = append(listed, m.path("data", "inbox", a.Path))
	}
	for _, path := range m.list("data", "inbox") {
		if !slices.Contains(listed, path) {
			m.Errorf("%s is not among the arrivals", path)
		}
	}
}
