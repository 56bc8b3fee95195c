// Package health is where every part of a node reports what is wrong and what
// to do about it. The status, the page, the metrics and the reports that travel
// to other nodes all read it.
package health

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/internal/wake"
)

// A Problem is something that needs a person.
type Problem struct {
	// Key is a kind, such as "disk", or a kind and a subject, as in "watch:/srv/camera".
	Key    string
	Text   string // what is wrong
	Advice string // what to do
}

// Kind returns the key without its subject.
func (p Problem) Kind() string {
	kind, _, _ := strings.Cut(p.Key, ":")
	return kind
}

// A Tracker holds a node's current problems. The zero value is ready for use,
// and a nil one drops what it is told. It calls nothing, so any lock may be held.
type Tracker struct {
	mu       sync.Mutex
	problems map[string]Problem
	changed  wake.Broadcast
}

// Set reports a problem, in place of any with the same key. A changed text is
// sent to other nodes, so it should hold no count or time that keeps changing.
func (t *Tracker) Set(key, text, advice string) {
	if t == nil {
		return
	}
	valid := func(s string) string { return strings.ToValidUTF8(s, "\ufffd") } // a file's name need not be
	p := Problem{valid(key), valid(text), valid(advice)}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.problems[key] == p {
		return
	}
	if t.problems == nil {
		t.problems = map[string]Problem{}
	}
	t.problems[key] = p
	t.changed.Raise()
}

// Clear withdraws a problem, if there is one with that key.
func (t *Tracker) Clear(key string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := t.problems[key]; ok {
		delete(t.problems, key)
		t.changed.Raise()
	}
}

// List returns the problems in the order of their keys.
func (t *Tracker) List() []Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.problems), func(a, b Problem) int { return strings.Compare(a.Key, b.Key) })
}

// Changed returns a channel that the next change closes. Call it before List.
func (t *Tracker) Changed() <-chan struct{} { return t.changed.Next() }
