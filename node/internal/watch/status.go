package watch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
)

// A Status says how a watched folder is doing.
type Status struct {
	Folder
	Problem string // one thing that is in the way, if any is
	InQueue bool   // Problem is only that a file waits in the queue, which also says so

	Waiting  int // files not yet queued, or not yet deleted
	Settling int // those of them that may still be being written
	Failing  int // files that cannot be read, queued, delivered or deleted
	Skipped  int // names that are left alone; a folder counts once
	// Files are the first few that are failing, settling and skipped, in that order.
	Files []FileStatus
}

// A State is why a file is listed in a Status.
type State uint8

// The states of a file.
const (
	Failing State = iota
	Settling
	Skipped
)

func (s State) String() string { return [...]string{"failing", "settling", "skipped"}[s] }

// A FileStatus says why a file has not been sent or deleted.
type FileStatus struct {
	Name   string // within the folder
	State  State
	Reason string

	inQueue bool // it is failing only in that its transfer waits
}

const (
	maxListed  = 10   // files of each state in a Status
	maxCounted = 1000 // skipped names that are kept
)

// add counts a file, and lists it if it is among the first by name.
func (s *Status) add(file FileStatus) {
	count := [...]*int{Failing: &s.Failing, Settling: &s.Settling, Skipped: &s.Skipped}[file.State]
	*count++
	at, _ := slices.BinarySearchFunc(s.Files, file, func(a, b FileStatus) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(slices.Index(expected, a.Reason), slices.Index(expected, b.Reason)), cmp.Compare(a.Name, b.Name))
	})
	s.Files = slices.Insert(s.Files, at, file)
	if last := slices.IndexFunc(s.Files, func(f FileStatus) bool { return f.State == file.State }) + maxListed; last < len(s.Files) && s.Files[last].State == file.State {
		s.Files = slices.Delete(s.Files, last, last+1)
	}
}

// Delivered is the Reason of a file that is settling only before it is deleted.
const Delivered = "it is delivered, and is deleted if nothing more is added to it"

// Why a name is skipped.
const (
	skipName     = "its name is hidden or temporary"
	skipSystem   = "an operating system or a NAS keeps it for itself"
	skipExcluded = "it is excluded"
	skipLink     = "links are not followed; watch what it points to"
	skipSpecial  = "it is not a regular file"
	skipData     = "it is the daemon's data folder"
	skipLoop     = "it came from the peer, or has been there already"
	skipUnwanted = "its transfer was cancelled; touch the file to send it after all"
)

// expected are the reasons that surprise nobody. They are not logged, and must not crowd out a link.
var expected = []string{skipExcluded, skipSystem, skipName}

// A skipList is the names that a folder leaves alone.
type skipList struct {
	reasons map[string]string
	more    int // beyond maxCounted
}

func (f *folder) skip(rel, reason string) {
	if !slices.Contains(expected, reason) {
		f.warnOnce("a watched file is skipped: "+reason, "name", rel)
	}
	switch list := &f.skipped; {
	case list.reasons == nil:
		list.reasons = map[string]string{rel: reason}
	case len(list.reasons) < maxCounted:
		list.reasons[rel] = reason
	case list.reasons[rel] == "":
		list.more++
	}
}

// trouble returns the status of a file whose transfer has failed or is stuck, or else the zero value.
func trouble(name string, s outbox.Status) FileStatus {
	if s.State != outbox.Failed && s.State != outbox.Waiting {
		return FileStatus{}
	}
	reason := fmt.Sprintf("%s for %s: %s", s.State, s.PeerName, s.Err)
	return FileStatus{Name: name, State: Failing, Reason: reason, inQueue: s.State == outbox.Waiting}
}

// report publishes the status, and tells the health tracker and the log of trouble.
func (f *folder) report() {
	s := &Status{Folder: f.given, Waiting: len(f.files) + f.backlog.all, Skipped: f.skipped.more}
	for rel, reason := range f.skipped.reasons {
		s.add(FileStatus{Name: rel, State: Skipped, Reason: reason})
	}
	now, draining := f.clock.now(), len(f.awaited) > 0 || f.fullRounds < 3
	var failing, unfinished *file // the first, by name, of each
	earlier := func(first, file *file) *file {
		if first == nil || file.rel < first.rel {
			return file
		}
		return first
	}
	for _, file := range f.files {
		var stuck FileStatus
		for _, job := range file.jobs {
			stuck = cmp.Or(stuck, trouble(file.rel, job.Status()))
		}
		switch {
		case isFull(file.err) && draining: // it goes when a delivery has made room
		case file.failures > 0 && file.err != nil && !isSettling(file.err):
			s.add(FileStatus{Name: file.rel, State: Failing, Reason: file.err.Error()})
			failing = earlier(failing, file)
		case errors.Is(file.err, errHeld):
			s.add(FileStatus{Name: file.rel, State: Settling, Reason: file.err.Error()})
		case stuck.Reason != "":
			s.add(stuck)
		case file.isTaken() && len(file.owed) == 0 && f.deleteAt(file) > now:
			s.add(FileStatus{Name: file.rel, State: Settling, Reason: Delivered})
		case !file.isTaken() && (file.due > now || isSettling(file.err)):
			s.add(FileStatus{Name: file.rel, State: Settling, Reason: cmp.Or(file.err, errChanging).Error()})
			if errors.Is(file.err, errOpen) || errors.Is(file.err, errUnfinished) {
				unfinished = earlier(unfinished, file)
			}
		}
	}
	if file := cmp.Or(failing, unfinished); f.problem != nil {
		s.Problem = f.problem.Error()
	} else if file != nil {
		s.Problem = fmt.Sprintf("%s: %v", file.rel, file.err)
	}
	f.status.Store(s)

	// Transfers in trouble are the queue's to report. The texts stay the same while the trouble does.
	troubled := f.problem != nil || failing != nil && (failing.failures > 1 || f.troubled)
	switch {
	case !troubled:
		f.opt.Health.Clear(health.Watch, f.Path)
	case f.problem != nil:
		f.opt.Health.Set(health.FolderMissing, f.Path, f.Path)
	default:
		f.opt.Health.Set(health.FolderHeldUp, f.Path, f.Path)
	}
	if troubled && !f.troubled {
		f.opt.Log.Warn("a watched folder is held up", "problem", s.Problem)
	}
	f.troubled = troubled
}

// describe adds the queue's part to the last status. Any goroutine may call it.
func (f *folder) describe() Status {
	s := *f.status.Load()
	s.Files = slices.Clone(s.Files)
	if !f.Delete && f.Camera == nil { // with Delete, the folder holds the jobs and has reported them
		last := "" // a file's transfers follow one another
		for transfer, err := range f.opt.Outbox.All() {
			rel, ok := f.relOf(transfer)
			stuck := trouble(rel, transfer)
			if err != nil || !ok || rel == last || stuck.Reason == "" {
				continue
			}
			if r, _, _ := f.loadRecord(rel); r.holds(transfer.SHA256) {
				last = rel
				s.add(stuck)
			}
		}
	}
	if f.share.hangs() {
		s.Problem = errHung.Error()
	}
	if s.Problem == "" && s.Failing > 0 {
		s.Problem, s.InQueue = s.Files[0].Name+": "+s.Files[0].Reason, s.Files[0].inQueue
	}
	return s
}
