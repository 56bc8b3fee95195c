package outbox

import (
	"sync"

	"github.com/edged/edged/internal/keylock"
)

// adding is what the calls of Add have under way.
type adding struct {
	names keylock.Set // so that one caller at a time decides whether a name's file is a duplicate

	mu    sync.Mutex
	lines map[line]chan struct{} // closed when the last in that line has left it
	files map[string]int         // entries of a spool file that are not yet in the index
}

// A line is the files that are being synced for the same peers and the same lane.
// Their syncs end in any order, but they reach their senders in this one.
type line struct {
	peers string
	lane  lane
}

// joinLine returns a channel that is closed when those ahead have left, or nil if there are none.
func (a *adding) joinLine(l line) (ahead <-chan struct{}, leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ahead, mine := a.lines[l], make(chan struct{})
	a.lines[l] = mine
	return ahead, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if close(mine); a.lines[l] == mine {
			delete(a.lines, l)
		}
	}
}

// enter keeps a spool file until each of its entries has entered and left.
func (a *adding) enter(file string, entries int) (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.files[file] == 0 {
		a.files[file] = entries
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.files[file]--; a.files[file] == 0 {
			delete(a.files, file)
		}
	}
}

func (a *adding) holds(file string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.files[file] > 0
}
