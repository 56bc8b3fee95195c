// Package consumer keeps the place of each program that handles the inbox's
// arrivals. It runs nothing itself.
package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/hold"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// Errors that callers may want to tell apart.
var (
	ErrInvalid  = errors.New("invalid consumer")
	ErrNotFound = errors.New("no such consumer")
	ErrIdle     = errors.New("nothing was done")
	ErrRunning  = errors.New("the consumer is running already")
)

// bucket holds each Consumer under its name. Without it, retention would delete what is still wanted.
var bucket = db.Vital("consumers v1")

// A Consumer is a place in the inbox, with a name.
type Consumer struct {
	Name string `json:"-"`
	// After is the last arrival that it has handled.
	After uint64 `json:"after"`
	// Batches says that it handles complete batches, and nothing else.
	Batches bool `json:"batches,omitzero"`
	// Delete asks for what it handles after DeleteAfter to be deleted, once no other consumer needs it.
	Delete      bool   `json:"delete,omitzero"`
	DeleteAfter uint64 `json:"delete_after,omitzero"`
	// Failure is why its next arrival has not been handled.
	Failure string `json:"failure,omitzero"`
	// Failures counts the tries of that arrival, up to patience.
	Failures int `json:"failures,omitzero"`
	// Ahead is an arrival after After that it has handled, which shows that the fault lies with those before.
	Ahead uint64 `json:"ahead,omitzero"`
	// Aside are the arrivals up to After that it has not handled, in order. They share a record with
	// After, so that no damage can make them count as handled.
	Aside []aside `json:"aside,omitempty"`

	Running       bool `json:"-"`
	overRetention bool // retention has had to spare a file for it
	retries       int  // counts the calls of Retry
}

// Handles reports whether c is given an arrival.
func (c Consumer) Handles(a inbox.Arrival) bool { return !c.Batches || a.Batch == inbox.Manifest }

// covers is Handles, but with the members of the batches.
func (c Consumer) covers(a inbox.Arrival) bool { return !c.Batches || a.Batch != 0 }

func (c Consumer) needs(a inbox.Arrival) bool {
	if c.Batches && a.Batch == inbox.Member {
		return a.CompletedBy == 0 || a.CompletedBy > c.After || slices.ContainsFunc(c.Aside, func(batch aside) bool { return batch.mayList(a) })
	}
	return c.covers(a) && a.Seq > c.After || c.hasAside(a.Seq)
}

// A Store is a node's consumers. It is safe for concurrent use.
type Store struct {
	db     *db.DB
	health *health.Tracker
	holds  *hold.Set
	config config.Config
	inbox  *inbox.Inbox

	asked wake.Broadcast // raised by Skip and Retry

	mu  sync.Mutex // never held while the inbox is called
	all map[string]Consumer
}

// Open reads the stored places.
func Open(d *db.DB, h *health.Tracker, holds *hold.Set, cfg config.Config) (*Store, error) {
	s := &Store{db: d, health: h, holds: holds, config: cfg, all: map[string]Consumer{}}
	return s, d.View(func(tx *db.Tx) error {
		for name, value := range tx.Scan(bucket, nil) {
			c := Consumer{Name: string(name)}
			if err := json.Unmarshal(value, &c); err != nil {
				return fmt.Errorf("reading consumer %s: %w", name, err)
			}
			s.setLocked(c)
		}
		return nil
	})
}

// Start must come before Consume and Remove.
func (s *Store) Start(in *inbox.Inbox) {
	s.inbox = in
	for _, c := range s.List() {
		// A place that this inbox never gave says nothing of which files were handled.
		if in.Resume(c.After) != c.After {
			c.After, c.Ahead, c.Aside = 0, 0, nil
		}
		s.mu.Lock()
		s.setLocked(c)
		s.mu.Unlock()
	}
}

// WantBatches reports whether any consumer handles batches.
func (s *Store) WantBatches() bool {
	return slices.ContainsFunc(s.List(), func(c Consumer) bool { return c.Batches })
}

// setLocked also brings the health report up to date.
func (s *Store) setLocked(c Consumer) {
	s.all[c.Name] = c
	switch {
	case c.Failure != "":
		s.health.Set(health.ConsumerFails, c.Name, c.Name, c.Failure)
	case len(c.Aside) > 0:
		s.health.Set(health.ConsumerSetAside, c.Name, c.Name)
	case c.overRetention && !c.Running:
		s.health.Set(health.ConsumerStopped, c.Name, c.Name)
	default:
		s.health.Clear(health.Consumer, c.Name)
	}
}

// saveLocked makes c current once it is stored.
func (s *Store) saveLocked(c Consumer) error {
	value, err := json.Marshal(c)
	if err == nil {
		err = s.db.Update(func(tx *db.Tx) error { tx.Put(bucket, []byte(c.Name), value); return nil })
	}
	if err != nil {
		return fmt.Errorf("storing the place of consumer %s: %w", c.Name, err)
	}
	s.setLocked(c)
	return nil
}

// Holds implements hold.Holder. A consumer holds each arrival until it has handled it, or the batch that it is part of.
func (s *Store) Holds(f hold.File) (names []string) {
	for _, c := range s.List() {
		if f.Arrival.Seq != 0 && c.needs(f.Arrival) {
			names = append(names, "consumer "+c.Name)
		}
	}
	return names
}

// NoteSpared reports the consumers for which a file keeps the inbox over its limit.
func (s *Store) NoteSpared(a inbox.Arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.all {
		if c.needs(a) && !c.overRetention {
			c.overRetention = true
			s.setLocked(c)
		}
	}
}

// List returns the consumers by name.
func (s *Store) List() []Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.all), func(a, b Consumer) int { return strings.Compare(a.Name, b.Name) })
}

// Remove forgets a consumer that is not running, and lets go of the files kept for it.
func (s *Store) Remove(name string) error {
	if err := s.forget(name); err != nil {
		return err
	}
	defer s.holds.Release()
	defer s.inbox.TidyNow()
	return s.DeleteHandled()
}

func (s *Store) forget(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c, ok := s.all[name]; {
	case !ok:
		return notFound(name)
	case c.Running:
		return fmt.Errorf("%w: stop %s first", ErrRunning, name)
	}
	if err := s.db.Update(func(tx *db.Tx) error { tx.Delete(bucket, []byte(name)); return nil }); err != nil {
		return err
	}
	delete(s.all, name)
	s.health.Clear(health.Consumer, name)
	return nil
}

func notFound(name string) error {
	return fmt.Errorf("%w: %q; see `edgectl consumer list`", ErrNotFound, name)
}

// DeleteHandled deletes what a consumer with Delete has had, unless it is held.
// It goes by the stored places alone, so it also finishes what a crash cut short.
func (s *Store) DeleteHandled() error { return s.deleteHandledBetween(0, math.MaxUint64) }

// deleteHandledBetween looks only at the arrivals after first and up to until.
func (s *Store) deleteHandledBetween(first, until uint64) error {
	all := s.List()
	since := uint64(math.MaxUint64)
	for _, c := range all {
		if c.Delete {
			since = min(since, c.DeleteAfter)
		}
		if !c.Batches {
			until = min(until, c.After)
		}
	}
	if since >= until {
		return nil
	}
	return s.inbox.RemoveIf(max(since, first), until, func(a inbox.Arrival) bool {
		return slices.ContainsFunc(all, func(c Consumer) bool { return c.Delete && a.Seq > c.DeleteAfter && c.covers(a) })
	})
}
