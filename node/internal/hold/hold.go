// Package hold decides whether a user's file may be deleted. Watches, consumers
// and retention all ask it, so that none deletes what another still needs.
package hold

import (
	"sync/atomic"

	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/storage/inbox"
)

// A File is one that something wants to delete.
type File struct {
	// Path is absolute and free of links. It may be left out for an arrival.
	Path string
	// Arrival is the inbox's entry for the file. Its Path is empty for a file elsewhere.
	Arrival inbox.Arrival
}

// A Holder is a part of the node that may still need files.
type Holder interface {
	// Holds names, for people, each of its own that needs the file. If it cannot tell, it holds the file.
	Holds(File) []string
}

// A Set is all of a node's holders. The zero value holds every file, until Start.
type Set struct {
	holders  atomic.Pointer[[]Holder]
	released wake.Broadcast
}

// Start names the holders, once each has read what it has stored.
func (s *Set) Start(holders ...Holder) {
	s.holders.Store(&holders)
	s.Release()
}

// On names all who still need a file. It may be deleted only if there are none.
func (s *Set) On(f File) (names []string) {
	holders := s.holders.Load()
	if holders == nil {
		return []string{"the daemon, which is starting"}
	}
	for _, h := range *holders {
		names = append(names, h.Holds(f)...)
	}
	return names
}

// OnArrival is On for a file in the inbox.
func (s *Set) OnArrival(a inbox.Arrival) []string { return s.On(File{Arrival: a}) }

// Release tells those who wait to delete that a holder needs fewer files now.
func (s *Set) Release() { s.released.Raise() }

// Released returns a channel that the next Release closes.
func (s *Set) Released() <-chan struct{} { return s.released.Next() }
