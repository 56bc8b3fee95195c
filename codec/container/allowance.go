package container

import (
	"errors"
	"fmt"
)

// An Allowance is the memory that splitting or joining one file may use.
// Whatever is sized by a number from the file is taken from it first.
type Allowance struct {
	// Grow, if set, is asked before each Take whether so many bytes in all are
	// to be had just now.
	Grow func(total int64) bool
	// Beside, if set, is told of each new raster. It returns how much in all must
	// be left over for the caller, until Settle.
	Beside func(Shape) int64

	limit, taken, beside int64
}

// NewAllowance allows limit bytes.
func NewAllowance(limit int64) *Allowance { return &Allowance{limit: limit} }

// Take accounts for n more bytes, or returns a *TooLargeError.
func (a *Allowance) Take(n int64) error {
	const absurd = 1 << 60
	if n < 0 || n > absurd {
		n = absurd
	}
	if need := a.taken + a.beside + n; need > a.limit || a.Grow != nil && !a.Grow(need) {
		return &TooLargeError{Need: need, Limit: a.limit}
	}
	a.taken += n
	return nil
}

// Release gives back what was taken beyond the first keep bytes, once nothing
// refers to it any more.
func (a *Allowance) Release(keep int64) { a.taken = min(a.taken, keep) }

// Settle lets the caller take what Beside has kept for it.
func (a *Allowance) Settle() { a.Beside, a.beside = nil, 0 }

// Taken is the sum of what Take has allowed and Release has not given back.
func (a *Allowance) Taken() int64 { return a.taken }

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
