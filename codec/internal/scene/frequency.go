package scene

import "github.com/edged/edged/codec/container"

// Coefficients count in eighths of their dequantised unit. Those of 8-bit
// samples stay within maxFine.
const (
	fineShift = 3
	maxFine   = 2047 << fineShift
)

// noFrequency names a run of zeros.
const noFrequency = 64

// A frequency is a place in a block, in zigzag order.
type frequency struct {
	u, v uint8    // across and down
	near [2]uint8 // the nearest two that come before it
	// A shift of the picture mixes in the frequencies on either side, across and
	// down, by about these weights in 1/64.
	sides  [4]uint8
	slopes [4]int32
}

var frequencies = func() (all [64]frequency) {
	var order [8][8]uint8
	for k, f := range container.Zigzag {
		all[k].u, all[k].v, order[f.U][f.V] = f.U, f.V, uint8(k)
	}
	at := func(u, v int) uint8 {
		if min(u, v) < 0 || max(u, v) > 7 {
			return noFrequency
		}
		return order[u][v]
	}
	// The derivative of the cosine of frequency from, projected on that of to.
	slope := func(to, from int) int32 {
		s := int32(32 * from * from / (from*from - to*to))
		if to == 0 {
			return s * 181 >> 8
		}
		return s
	}
	for k := 1; k < len(all); k++ {
		f := &all[k]
		u, v := int(f.u), int(f.v)
		f.sides = [4]uint8{at(u-1, v), at(u+1, v), at(u, v-1), at(u, v+1)}
		f.slopes = [4]int32{slope(u, u-1), slope(u, u+1), slope(v, v-1), slope(v, v+1)}
		f.near = [2]uint8{at(u-1, v), at(u, v-1)}
		if u == 0 {
			f.near[0] = at(0, max(v-2, 0))
		} else if v == 0 {
			f.near[1] = at(max(u-2, 0), 0)
		}
	}
	return all
}()

// edgeWeight is what a cosine of each frequency adds to the near edge of its
// block, in units of 1<<edgeShift. Odd ones take as much from the far edge.
var edgeWeight = [8]int32{11, 16, 17, 17, 16, 14, 11, 6}

const edgeShift = 5

// hazards is -16·ln(1-p), where p is a running mean in sixteenths of a step. That
// is about the share of pictures in which the coefficient is not zero.
var hazards = [32]int16{0, 1, 2, 3, 5, 6, 8, 9, 11, 13, 16, 19, 22, 27, 33, 44, 60, 64, 68, 72, 76, 80, 84, 88, 92, 96, 100, 104, 108, 112, 116, 120}
