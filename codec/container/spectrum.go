package container

import "github.com/edged/edged/codec/internal/spill"

// A Spectrum holds the quantised DCT coefficients of a JPEG's main picture, for
// a codec that compares them with an earlier picture's. Other formats leave it empty.
type Spectrum struct {
	// Apart says that the coefficients travel in here, and not in Rasters and
	// Coded: Split fills the spectrum and Join reads it. Otherwise both fill it
	// with a copy, and leave it empty if Memory runs out.
	Apart bool
	// Memory bounds its size, wherever it lies.
	Memory *Allowance
	// Space, if set, is where its AC rows lie.
	Space *spill.Space

	Components []Component
}

// A Grid is how the blocks of a component lie.
type Grid struct {
	Cols, Rows int // of blocks
	H, V       int // blocks in an MCU, across and down
}

// A Component is one colour plane of a Spectrum.
type Component struct {
	Grid
	Steps [64]uint16 // of the quantiser, in zigzag order
	DC    []int16
	// AC has an entry for each row of blocks. A block is a count and then so many
	// coefficients in zigzag order, of which the last is not zero.
	AC *spill.Table[int16]
}

// NewAC returns the empty AC rows of a component.
func (g Grid) NewAC(space *spill.Space) *spill.Table[int16] {
	const usual = 24 // numbers for a block
	return spill.NewRagged[int16](space, g.Rows, usual*g.Cols)
}

// Zigzag gives the frequency, across and down, of each coefficient of a block.
var Zigzag = func() (z [64]struct{ U, V uint8 }) {
	k := 0
	for sum := range uint8(15) {
		for i := range sum + 1 {
			u, v := i, sum-i
			if sum%2 == 1 {
				u, v = v, u
			}
			if u < 8 && v < 8 {
				z[k].U, z[k].V = u, v
				k++
			}
		}
	}
	return z
}()
