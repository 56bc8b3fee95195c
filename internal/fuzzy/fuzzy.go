// Package fuzzy finds the text in an image, a batch of patches at a time.
//
// Each patch is normalised by its own mean. The batch's deviation from those
// means is then the width of a triangular membership function, centred on the
// mean, for the fuzzy set "paper". A cell is text if it holds a sample that is
// no member at all of that set.
package fuzzy

import (
	"encoding/binary"
	"math"
)

// The sizes of a patch, of its cells and of a batch.
const (
	Side      = 32
	CellSide  = 8
	CellsWide = Side / CellSide
	BatchSize = 128
)

// leastWidth keeps the grain of a blank sheet from being taken for text.
const leastWidth = 3

// A Patch is a square of samples from 0 to 255, row by row.
type Patch [Side * Side]uint8

// Cells has bit y*CellsWide+x set for each text cell of a patch.
type Cells uint16

const eachByte = 0x0101010101010101

// Mean is the patch's mean sample, rounded.
func (p *Patch) Mean() uint8 {
	const evenBytes = 0x00ff00ff00ff00ff
	var sums uint64 // four of 16 bits, none above 256·255
	for i := 0; i < len(p); i += 8 {
		v := binary.LittleEndian.Uint64(p[i:])
		sums += v&evenBytes + v>>8&evenBytes
	}
	return uint8((sums&0xffff + sums>>16&0xffff + sums>>32&0xffff + sums>>48 + uint64(len(p))/2) / uint64(len(p)))
}

// Mark sets cells[i] to the text cells of batch[i].
func Mark(cells []Cells, batch []Patch) {
	means := make([]int, len(batch))
	var squares, cubes, n int64
	for i := range batch {
		means[i] = int(batch[i].Mean())
		// A step of 7 visits every row and column alike.
		for at := 0; at < len(batch[i]); at += 7 {
			d := int64(batch[i][at]) - int64(means[i])
			squares, cubes, n = squares+d*d, cubes+d*d*d, n+1
		}
	}
	width := max(int(math.Sqrt(float64(squares/max(n, 1)))), leastWidth)
	// Ink is the rarer side, so it lies where the batch is skewed to. The other
	// side still counts from further out, for a heading in reverse.
	darker, lighter := width, 3*width
	if cubes > 0 {
		darker, lighter = lighter, darker
	}
	for i := range batch {
		cells[i] = batch[i].outside(means[i]-darker, means[i]+lighter)
	}
}

// Membership is the triangular function: 1 at the centre of a set, and 0 from a distance of width on.
func Membership(distance, width float32) float32 { return max(1-distance/width, 0) }

// outside returns the cells that hold a sample of at most low or at least high,
// where Membership is 0. It tests eight samples at once.
func (p *Patch) outside(low, high int) (cells Cells) {
	for cell := range CellsWide * CellsWide {
		var found uint64
		for y := range CellSide {
			row := binary.LittleEndian.Uint64(p[(cell/CellsWide*CellSide+y)*Side+cell%CellsWide*CellSide:])
			found |= atLeast(^row, 255-low) | atLeast(row, high)
		}
		if found != 0 {
			cells |= 1 << cell
		}
	}
	return cells
}

// atLeast sets the top bit of each byte of row that is at least v, for v > 0:
// those are the bytes that carry when 256-v is added.
func atLeast(row uint64, v int) uint64 {
	const tops = 0x80 * eachByte
	add := uint64(max(256-v, 0)) * eachByte
	return (row&add | (row|add)&(row&^tops+add&^tops)) & tops
}
