package watch

import (
	"errors"
	"slices"
	"time"

	"github.com/edged/edged/internal/structure"
)

// How long a file must stay unchanged, in multiples of Options.Settle. The comments give the defaults.
const (
	pagePause = 3   // 15 s: from one sheet in a feeder to the next
	longPause = 24  // 2 min: a person turns a page
	longQuiet = 120 // 10 min
	abandoned = 720 // 1 h
)

// A trend is how a file's last two versions differ. Its numbers are stored.
type trend uint8

const (
	first    trend = iota // there is no recent version to compare with
	grown                 // its writer came back to add to it
	replaced              // another picture took its place
)

// Why a file is still settling. These are not failures.
var (
	errChanging   = errors.New("it changed a moment ago")
	errOpen       = errors.New("a program still has it open for writing")
	errBlank      = errors.New("it is empty or holds only zeros")
	errUnfinished = errors.New("it is not complete yet")
	errGrowing    = errors.New("more may be added to it")
)

func isSettling(err error) bool {
	return slices.Contains([]error{errChanging, errOpen, errBlank, errUnfinished, errGrowing}, err)
}

// examine makes a file's record describe the version in src.
func (f *folder) examine(src *source, file *file) error {
	shape, err := structure.Of(src, src.Size)
	if err != nil {
		return err
	}
	last := file.record
	next := record{stamp: src.digest(), seen: file.changed, size: src.Size, shape: shape, tail: src.checksumBefore(shape.Written), deferred: last.deferred}

	// A change of mode or owner, or a remount, changes the stamp and not the content.
	// Under Delete that does not count, since an earlier receipt must not delete a later file.
	sameStamp := last.unhashed && last.stamp == next.stamp
	if sameStamp || !f.Delete && last.taken && last.size == next.size && last.tail == next.tail {
		if next.hash, err = src.hash(); err != nil {
			return err
		}
		if sameStamp || next.hash == last.hash {
			next.taken, next.owed, next.wasWhole = true, last.owed, shape.Whole()
			next.arrived, next.looped = last.arrived, last.looped
			file.record, file.dirty = next, true
			return nil
		}
	}

	recent := last.stamp != digest{} && !last.unhashed && file.since-last.seen < longQuiet*f.opt.Settle
	if recent {
		next.trend = trendOf(src, &last, &next)
		if !shape.Whole() && last.wasWhole {
			next.wasWhole, next.shape.Extent = true, last.shape.Extent
		}
	}
	next.wasWhole = next.wasWhole || shape.Whole()
	if next.trend == grown && last.taken && shape.Kind == structure.Paged {
		f.slowPages.Store(true)
	}
	_, next.arrived = f.arrival(file)
	file.record = next
	return nil
}

func trendOf(src *source, last, next *record) trend {
	kept := next.shape.Written >= last.shape.Written && src.checksumBefore(last.shape.Written) == last.tail
	added := kept && next.shape.Written > last.shape.Written
	switch kind := next.shape.Kind; {
	case next.shape.Whole() && last.wasWhole:
		if next.shape.Extent > 0 && last.shape.Extent > 0 {
			added = next.shape.Extent > last.shape.Extent
		}
		if added {
			return grown
		}
		return replaced
	case kind == structure.Unknown && added && (last.taken || last.trend == grown):
		return grown
	case kind == structure.Unknown && !kept && next.size == last.size:
		return replaced
	case kind == structure.Unfinished && last.shape.Kind == kind && !last.wasWhole && !kept && src.isJPEG():
		return replaced // some cameras never write the end mark
	}
	return first
}

// takeAt returns when a file may be taken if it does not change, and what it waits for until then.
func (f *folder) takeAt(file *file) (time.Duration, error) {
	kind, busy := file.shape.Kind, (f.clock.now()-file.since)/f.opt.Settle
	wait, why := 1, errChanging
	switch {
	case file.arrived:
	case kind == structure.Blank:
		wait, why = longQuiet, errBlank
	case kind == structure.Unfinished && file.trend != replaced:
		wait, why = longPause, errUnfinished
	case kind == structure.Unfinished && busy < longPause:
	case file.trend == replaced, file.trend == grown && busy >= abandoned:
		wait = 0 // it may never be still for long
	case file.trend == grown, kind == structure.Paged && f.slowPages.Load():
		wait, why = longPause, errGrowing
	case kind == structure.Paged:
		wait, why = pagePause, errGrowing
	}
	switch {
	case !f.flushing(), kind == structure.Blank:
	case f.isFinished(file):
		wait = 0
	case kind == structure.Unfinished:
		wait = min(wait, pagePause)
	default:
		wait = min(wait, 1)
	}
	return file.changed + time.Duration(wait)*f.opt.Settle, why
}

// deleteAt returns when a delivered file may be deleted if it does not change.
// To wait costs only room, and a writer that finds its file gone may lose the rest.
func (f *folder) deleteAt(file *file) time.Duration {
	wait := longPause
	switch kind := file.shape.Kind; {
	case kind == structure.Closed && f.isFinished(file):
		wait = 0
	case file.arrived, kind == structure.Closed:
		wait = 1
	case kind == structure.Blank, kind == structure.Unfinished:
		wait = abandoned
	case kind == structure.Paged, file.trend == grown:
		wait = longQuiet
	}
	return file.changed + time.Duration(wait)*f.opt.Settle
}
