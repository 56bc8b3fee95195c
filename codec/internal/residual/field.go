package residual

import (
	"math"
	"math/bits"

	"github.com/edged/edged/internal/nn"
)

const (
	// skew is how many samples each row runs behind the one above it.
	skew = 3
	// reach is the most rows, and margin the most diagonals, that a tap spans.
	reach  = 3
	margin = reach * skew

	constantCells = int(white-zero+1) * nn.Lanes
	// sharedSheets are guide, noise, and one for those of a single diagonal.
	sharedSheets = 3
)

// A field holds all sheets of a tile, each one diagonal after the other, so
// that neighbouring lanes are neighbouring cells and a tap is a fixed offset.
//
// A kernel's spare lanes read and write cells outside the tile. Those that a
// sample's taps can reach are set by pad or lie in a margin, so the rest may
// hold anything.
type field struct {
	cells         []int16
	width, height int
	stride        int   // cells to a diagonal
	sheetSize     int   // cells to a sheet
	up            uint  // a sample v is held as v<<up + origin
	origin        int32 // centres the samples on zero
}

// size sets the field's shape, and returns how many cells it needs.
func (f *field) size(width, height, planes int) int {
	f.width, f.height, f.stride = width, height, reach+height+nn.Lanes-1+reach
	f.sheetSize = (margin + width + skew*(height-1) + margin) * f.stride
	return constantCells + (sharedSheets+2*planes)*f.sheetSize
}

// reset makes the field ready for a tile, and lays its guide.
func (f *field) reset(t *Tile) {
	if n := f.size(t.Width, t.Height, len(t.Planes)); cap(f.cells) < n {
		f.cells = make([]int16, n)
	} else {
		f.cells = f.cells[:n]
	}
	clear(f.cells[:constantCells])
	for start := constantCells; start < len(f.cells); start += f.sheetSize {
		sheet := f.cells[start:][:f.sheetSize]
		clear(sheet[:margin*f.stride])
		clear(sheet[len(sheet)-margin*f.stride:])
		// Some diagonals of so narrow a tile are empty, and never padded.
		if t.Width < skew || t.Guide == nil && start == f.start(guide, 0) {
			clear(sheet)
		}
	}
	most := 0
	for _, p := range t.Planes {
		most = max(most, p.Max)
	}
	f.up = uint(min(nn.MeanBits, 16-bits.Len(uint(most))))
	f.origin = -int32((most<<f.up + 1) / 2)
	if t.Guide != nil {
		var cells [256]int16
		for g := range cells {
			cells[g] = int16(int32(g*t.Planes[0].Max<<f.up/255) + f.origin)
		}
		lay(f, f.start(guide, 0), t.Guide, cells[:])
		for d := range f.diagonals {
			f.pad(f.start(guide, 0), d)
		}
	}
}

func (f *field) cell(sample int32) int16 { return int16(sample<<(f.up%16) + f.origin) }

// position is where a sample lies within any sheet.
func (f *field) position(x, y int) int { return (margin+x+skew*y)*f.stride + reach + y }

// start is where a sheet lies in the field, seen from a plane.
func (f *field) start(of sheet, plane int) int {
	switch {
	case of >= zero:
		return int(of-zero) * nn.Lanes
	case of >= whole:
		return constantCells + int(whole-guide)*f.sheetSize + int(of-whole)*f.stride
	case of >= guide:
		return constantCells + int(of-guide)*f.sheetSize
	default:
		return constantCells + (sharedSheets+2*(plane-int(of)/2)+int(of)%2)*f.sheetSize
	}
}

// lay copies a picture through a table into the sheet that starts at start. It
// takes a few rows at a time, so that both sides stay in the cache.
func lay[T uint8 | uint16](f *field, start int, pix []T, table []int16) {
	const rows, columns = 32, 64
	for y0 := 0; y0 < f.height; y0 += rows {
		for x0 := 0; x0 < f.width; x0 += columns {
			for y := y0; y < min(y0+rows, f.height); y++ {
				scatter(f.cells[start+f.position(x0, y):], f.stride, pix[y*f.width+x0:y*f.width+min(x0+columns, f.width)], table)
			}
		}
	}
}

func scatter[T uint8 | uint16](cells []int16, stride int, row []T, table []int16) {
	at := 0
	for _, v := range row {
		cells[at] = table[v]
		at += stride
	}
}

func (f *field) stencil(taps []tap, plane int) nn.Stencil {
	place := func(c cell) int { return f.start(c.sheet, plane) + (c.dx+skew*c.dy)*f.stride + c.dy }
	placed := make([]nn.Tap, len(taps))
	for i, t := range taps {
		if placed[i] = nn.Between(place(t.a), place(t.b)); t.b.sheet >= zero {
			placed[i] = nn.Above(place(t.a), place(t.b))
		}
	}
	return nn.NewStencil(placed)
}

// magnitude blends the sizes of taps, and adds least.
func (f *field) magnitude(taps []tap, plane int, least int16) nn.Blend {
	b := nn.Blend{Stencil: f.stencil(taps, plane), Bias: int32(least) << nn.WeightShift, Low: least, High: math.MaxInt16, Absolute: true}
	for _, t := range taps {
		b.Weights = append(b.Weights, t.weight)
	}
	return b
}

// A diagonal is the samples that are coded together. Each lies one row below
// the one before it, and skew columns to its left.
type diagonal struct {
	x, y int // its first sample
	at   int // that sample's position
	n    int
}

// lanes is n, rounded up to whole Vecs.
func (d diagonal) lanes() int { return nn.Vecs(d.n) * nn.Lanes }

// diagonals yields those of the tile that hold a sample, in coding order.
func (f *field) diagonals(yield func(diagonal) bool) {
	for t := range f.width + skew*(f.height-1) {
		first, last := max(0, (t-f.width+skew)/skew), min(f.height-1, t/skew)
		x := t - skew*first
		if first <= last && !yield(diagonal{x, first, f.position(x, first), last - first + 1}) {
			return
		}
	}
}

// row returns a diagonal of the sheet that starts at start, with its spare lanes.
func (f *field) row(start int, d diagonal) []int16 { return f.cells[start+d.at:][:d.lanes()] }

// pad repeats the ends of a finished diagonal outside the tile, where the taps
// of samples on its edges fall.
func (f *field) pad(start int, d diagonal) {
	cells := f.cells[start+d.at-reach:]
	before, after := (*[reach + 1]int16)(cells), (*[reach + 1]int16)(cells[reach+d.n-1:])
	for i := range reach {
		before[i], after[i+1] = before[reach], after[0]
	}
}
