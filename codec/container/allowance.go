package container

import (
	"errors"
	"fmt"

	"github.com/edged/edged/codec/internal/spill"
)

// An Allowance is the memory that splitting or joining one file may use.
// Whatever is sized by a number from the file is taken from it first.
//
// If it has a Space, what is taken as bulk may be more than the limit. It stays
// in memory if all fits, and else only as far as it is in use.
type Allowance struct {
	// Grow, if set, is asked before each Take whether so many bytes in all are
	// to be had just now.
	Grow func(total int64) bool
	// Beside, if set, is told of each new raster. It returns how much in all must
	// be left over for the caller, until Restart.
	Beside func(Shape) int64

	space           *spill.Space
	limit, mostBulk int64
	beside, cached  int64
	tally
	marks []mark
}

type tally struct {
	taken    int64 // as the head of a stream counts it
	resident int64
	bulk     int64
	window   int64 // how much of the bulk must be in memory at once
}

// A mark lets Release undo a step that was not a plain Take.
type mark struct {
	before tally
	taken  int64 // after it
}

// NewAllowance allows limit bytes.
func NewAllowance(limit int64) *Allowance { return &Allowance{limit: limit} }

// SpillTo allows so much bulk in a space with an empty cache. Call it first.
func (a *Allowance) SpillTo(space *spill.Space, most int64) { a.space, a.mostBulk = space, most }

// Space is where bulk goes. It is nil if all must stay in memory.
func (a *Allowance) Space() *spill.Space { return a.space }

// Take accounts for n more bytes, or returns a *TooLargeError.
func (a *Allowance) Take(n int64) error { return a.add(tally{taken: n, resident: n}) }

// TakeBulk is Take for what lies in the Space, and is worked on a window of bytes at a time.
func (a *Allowance) TakeBulk(n, window int64) error {
	return a.add(tally{taken: n, bulk: n, window: window})
}

// TakeIn is TakeBulk for what lies in a space, and Take if that is nil.
func (a *Allowance) TakeIn(space *spill.Space, n, window int64) error {
	if space == nil {
		return a.Take(n)
	}
	return a.TakeBulk(n, window)
}

// Declare adds to Taken what a receiver may need, and the caller does not.
func (a *Allowance) Declare(n int64) { _ = a.add(tally{taken: n}) } // It asks for no memory.

// Hold is Take and TakeBulk for what has been declared already.
func (a *Allowance) Hold(resident, bulk, window int64) error {
	return a.add(tally{resident: resident, bulk: bulk, window: window})
}

func (a *Allowance) add(more tally) error {
	sum := func(a, b int64) int64 {
		const absurd = 1 << 60
		if b < 0 || b > absurd {
			b = absurd
		}
		return min(a+b, absurd)
	}
	if a.space == nil {
		more.resident, more.bulk = sum(more.resident, more.bulk), 0
	}
	next := tally{sum(a.taken, more.taken), sum(a.resident, more.resident), sum(a.bulk, more.bulk), max(a.window, more.window)}
	if more.resident != 0 || more.bulk != 0 {
		if err := a.fit(next); err != nil {
			return err
		}
	}
	if more != (tally{taken: more.taken, resident: more.taken}) {
		a.marks = append(a.marks, mark{a.tally, next.taken})
	}
	a.tally = next
	return nil
}

// cache returns how much memory the bulk gets. If that cannot be all of it, a
// larger cache is of less use than more goroutines.
func (a *Allowance) cache(t tally) int64 {
	all, free := inCache(t.bulk), a.limit-t.resident-a.beside
	if all <= free {
		return all
	}
	return max(min(t.window+4*spill.ChunkSize, all), free/2)
}

func (a *Allowance) fit(t tally) error {
	cache := a.cache(t)
	if t.bulk > a.mostBulk {
		return &TooLargeError{Need: max(t.resident+t.bulk, a.limit+1), Limit: a.limit}
	}
	if need := t.resident + a.beside + cache; need > a.limit || a.Grow != nil && !a.Grow(need) {
		return &TooLargeError{Need: need, Limit: a.limit}
	}
	if cache != a.cached {
		a.space.Resize(cache - a.cached)
		a.cached = cache
	}
	return nil
}

// Release gives back what was taken beyond the first keep bytes, once nothing
// refers to it any more.
func (a *Allowance) Release(keep int64) {
	for n := len(a.marks); n > 0 && a.marks[n-1].taken > keep; n-- {
		a.tally, a.marks = a.marks[n-1].before, a.marks[:n-1]
	}
	if a.taken > keep {
		a.taken, a.resident = keep, a.resident-(a.taken-keep)
	}
}

// Restart releases all but the bulk, and takes n bytes. It ends what Beside keeps.
func (a *Allowance) Restart(n int64) error {
	a.Beside, a.beside, a.marks = nil, 0, nil
	a.tally = tally{taken: a.bulk, bulk: a.bulk, window: a.window}
	return a.Take(n)
}

// Taken is the sum of what has been taken or declared, and not released.
func (a *Allowance) Taken() int64 { return a.taken }

// Left is how much more could be taken, if nothing lies in a Space.
func (a *Allowance) Left() int64 { return a.limit - a.taken }

// Held is how much memory that takes.
func (a *Allowance) Held() int64 { return a.resident + a.cached }

// Most is how much it would take with all the bulk in memory.
func (a *Allowance) Most() int64 { return a.resident + inCache(a.bulk) }

func inCache(bulk int64) int64 {
	if bulk == 0 {
		return 0
	}
	return bulk + bulk/16 + 2*spill.ChunkSize
}

// Fits reports whether so many more bytes could be taken, if others left them free.
func (a *Allowance) Fits(n int64) bool {
	t := a.tally
	t.resident += n
	return t.resident+a.beside+a.cache(t) <= a.limit
}

// TooLargeError says that an image needs more memory than it is allowed.
type TooLargeError struct {
	Need, Limit int64
}

// IsTooLarge reports whether err is, or wraps, a *TooLargeError.
func IsTooLarge(err error) bool {
	_, is := errors.AsType[*TooLargeError](err)
	return is
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the image needs at least %d MiB of memory, and the limit is %d MiB", e.Need>>20, e.Limit>>20)
}
