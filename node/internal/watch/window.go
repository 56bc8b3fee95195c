package watch

import (
	"cmp"
	"slices"
	"time"

	"github.com/edged/edged/crypto/identity"
)

// A folder is its own backlog. Memory holds a window of it, and a scan refills the window.
var (
	minWindow = 4096
	maxJobs   = 2048 // transfers that a folder awaits under Delete
)

// maxRefills makes the window grow with a very large folder, which would
// otherwise be scanned as many times as it has windows.
const maxRefills = 8

// A file is a file on which there is work to do. Its times are by the folder's clock.
type file struct {
	rel     string
	current stamp
	inode   uint64        // its number, when it was last opened
	changed time.Duration // when it was first found with the current stamp
	since   time.Duration // when it was first found to differ from what was taken
	due     time.Duration // when to work on it next
	stale   bool          // record describes another version, or none
	// unopened says that, at the last look, the system knew of no program that was writing it.
	unopened bool

	record
	stored  bool // the database has a record of it
	dirty   bool // record is to be stored
	deleted bool

	jobs []awaited // under Delete, for those of owed that it is queued for
	// newFrom is set for a version that has lain here since the start. An earlier run may have
	// queued it, and that receipt may come before this run has offered it again.
	newFrom  uint64
	failures int
	err      error
}

// change starts the wait of a new version.
func (file *file) change(s stamp, now, settle time.Duration) {
	if file.isTaken() {
		file.since, file.due = now, now+settle
	}
	file.due = min(file.due, now+settle)
	file.current, file.changed, file.stale = s, now, true
	file.jobs, file.newFrom, file.failures, file.err = nil, 0, 0, nil
}

// isTaken reports whether the current version is taken.
func (file *file) isTaken() bool { return file.taken && !file.stale }

// isDone reports whether nothing is left to do on a file.
func (f *folder) isDone(file *file) bool {
	return file.deleted || file.isTaken() && len(file.owed) == 0 && (!f.Delete || file.looped || file.unwanted)
}

// letGo takes a file that is done out of the window, and lists it if it stays unsent.
func (f *folder) letGo(file *file) {
	delete(f.files, file.rel)
	switch {
	case file.looped:
		f.skip(file.rel, skipLoop)
	case file.unwanted:
		f.skip(file.rel, skipUnwanted)
	}
}

// unqueued returns the peers that the current version has yet to be queued for.
func (f *folder) unqueued(file *file) []identity.ID {
	if !file.isTaken() {
		return f.To
	}
	return slices.DeleteFunc(slices.Clone(file.owed), func(peer identity.ID) bool {
		return slices.ContainsFunc(file.jobs, func(job awaited) bool { return job.peer == peer })
	})
}

// The ranks of files. Lower ones get into the window first, so that files that
// cannot go on, or that wait for one peer of several, hold up no others.
const (
	rankNew     = iota
	rankChore   // it is to be hashed or deleted
	rankStalled // this and all above
)

func (f *folder) rank(file *file, now time.Duration) int {
	switch {
	case file.failures > 0 && !isFull(file.err):
		return rankStalled + 1
	case file.unhashed && file.stamp == file.current.digest():
		return rankChore
	case file.isTaken() && len(file.owed) == 0 && f.deleteAt(file) <= now && !file.deferred:
		return rankChore
	case file.isTaken():
		return rankStalled + len(f.To) - len(file.owed)
	case file.deferred:
		return rankStalled
	}
	return rankNew
}

// A ranked is a file with its rank at one moment.
type ranked struct {
	*file
	rank int
}

// inOrder is the order in which files are taken.
func inOrder(a, b ranked) int {
	if c := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.current.Modified, b.current.Modified)); c != 0 {
		return c
	}
	return cmp.Compare(a.rel, b.rel)
}

// A backlog counts the files that need work and are not in the window.
type backlog struct{ all, ready int }

func (b *backlog) add(rank int) {
	b.all++
	if rank < rankStalled {
		b.ready++
	}
}

// A selection keeps the first files, in order, of all that it is given.
type selection struct {
	limit   int
	files   []ranked
	leftOut backlog
}

func (s *selection) add(file ranked) {
	if s.files = append(s.files, file); len(s.files) >= s.limit+s.limit/2 {
		s.trim()
	}
}

func (s *selection) trim() {
	if len(s.files) <= s.limit {
		return
	}
	slices.SortFunc(s.files, inOrder)
	for _, file := range s.files[s.limit:] {
		s.leftOut.add(file.rank)
	}
	s.files = slices.Delete(s.files, s.limit, len(s.files))
}
