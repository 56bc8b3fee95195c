package model

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/internal/durable"
)

var (
	deletedForConsumer  = newEffect("files were deleted once a consumer had had them")
	deletedForRetention = newEffect("files were deleted for retention")
)

// deletions are the files that a node has itself deleted from its inbox.
type deletions struct {
	mu      sync.Mutex
	ignored string
	links   int
	fresh   []*deletion

	unsynced []*deletion // a power cut may bring these back
}

type deletion struct {
	path     string
	link     string // keeps the file, and so its inode
	transfer *transfer
}

// recordingDeletion wraps a change, so that it is recorded if it deletes a file from the inbox.
func (m *machine) recordingDeletion(c *durable.Change, apply func() error) func() error {
	if c.Op != durable.Remove || !strings.HasPrefix(c.Path, m.path("data", "inbox")+"/") {
		return apply
	}
	return func() error {
		d := &m.deletions
		d.mu.Lock()
		defer d.mu.Unlock()
		d.links++
		link := m.path("spare", fmt.Sprint("deleted", d.links))
		isFile := c.Path != d.ignored && os.Link(c.Path, link) == nil
		err := apply()
		if isFile && err == nil {
			d.fresh = append(d.fresh, &deletion{path: c.Path, link: link})
		}
		return err
	}
}

// ignore runs the operator's own command to delete a file.
func (d *deletions) ignore(path string, command func()) {
	set := func(path string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.ignored = path
	}
	set(path)
	command()
	set("")
}

// noteDeletions counts the deleted files as taken, and requires that nobody needed them.
func (m *machine) noteDeletions() {
	m.deletions.mu.Lock()
	fresh := m.deletions.fresh
	m.deletions.fresh = nil
	m.deletions.mu.Unlock()
	for _, d := range fresh {
		data, err := os.ReadFile(d.link)
		m.must(err)
		t := m.identifyContent(d.path, data)
		m.tell("%s has deleted %v from %s", m.name, t, d.path)
		d.transfer = t
		t.taken++
		m.deletions.unsynced = append(m.deletions.unsynced, d)
		m.checkDeletion(t)
	}
}

func (m *machine) checkDeletion(t *transfer) {
	switch {
	case slices.ContainsFunc(m.consumers, func(c *consumer) bool { return c.deletes && (c.had[t] || c.batches && t.isBroken()) }):
		m.done.saw(deletedForConsumer)
	case m.has[retention]:
		m.done.saw(deletedForRetention)
	default:
		m.Fatalf("%v was deleted from the inbox, though nobody asked for that", t)
	}
	for _, c := range m.known {
		if c.needs(t) {
			m.Fatalf("%v was deleted from the inbox before the consumer %s had had it", t, c.name)
		}
	}
	t.knownAtDeletions = append(t.knownAtDeletions, m.known)
	t.deletedUnclaimed = t.deletedUnclaimed || !slices.ContainsFunc(m.known, func(c *consumer) bool { return c.batches })
	t.deletedUnwatched = t.deletedUnwatched || !slices.ContainsFunc(m.folders, func(f *folder) bool { return f.kind == inboxFolder && f.watched })
}

// noteUndoneDeletions follows a power cut.
func (m *machine) noteUndoneDeletions() {
	for _, d := range m.deletions.unsynced {
		kept, err := os.Stat(d.link)
		m.must(err)
		if slices.ContainsFunc(append(m.list("data", "staging"), d.path), func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && os.SameFile(info, kept)
		}) {
			m.tell("%v is back in %s", d.transfer, d.path)
			d.transfer.taken--
		}
	}
	m.deletions.unsynced = nil
}
