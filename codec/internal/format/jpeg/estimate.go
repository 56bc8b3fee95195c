package jpeg

import (
	"math/bits"

	"github.com/edged/edged/codec/container"
)

// A site is a coefficient's place in the 8×8 grid of frequencies, and what follows
// from that and from its quantiser step.
type site struct {
	k    uint8 // in zigzag order
	u, v uint8 // across and down
	near uint8 // in cell.near

	step, inverse int32 // inverse is 65536/step
	// zone is one of eight classes of like places.
	zone, stepLevel int32
	edges           [4]int32 // what a value of 1 adds to each
	bit             uint64   // in block.nonzero
}

func newSite(k int, quant int32) site {
	at, step := container.Zigzag[k], max(quant, 1)
	across, down := step*edgeWeight[at.U], step*edgeWeight[at.V]
	return site{
		k: uint8(k), u: at.U, v: at.V, near: (at.V+1)*nearStride + at.U + 1,
		step: step, inverse: 1 << 16 / step, zone: int32(min(max(at.U+at.V, 1)-1, 7)), stepLevel: coarse(quant) >> 1,
		edges: [4]int32{across, down, across * (1 - int32(at.U&1)*2), down * (1 - int32(at.V&1)*2)}, bit: 1 << k,
	}
}

// A cell is what a coded block tells its neighbours.
type cell struct {
	block
	// near sums the magnitudes at and around each frequency, on a grid with a margin.
	near [nearSize]uint16
	// right and bottom are the spectra of those edges, without the DC.
	right, bottom [8]int32
}

const (
	nearStride = 10
	nearSize   = 128
	cellBytes  = blockBytes + 2*nearSize + 2*8*4
)

// surroundings is what is known in and around a block while it is coded.
type surroundings struct {
	here, left, above, guide *cell

	// gaps holds the steps across the block's edges that its coefficients so far
	// leave unexplained, by frequency along the edge. Pictures are mostly smooth,
	// so the coefficients to come tend to close them.
	gaps [4][8]int32

	mean, magnitude int32 // expected of the present coefficient, in 1/64 of its quantiser step

	activity int32 // of DC all around
	count    int32 // coefficients so far that are not zero
	around   int32 // the same for all of the left and upper blocks
	scale    int32 // the level expected of the latest coefficient
	learns   bool  // whether this block trains the weights
}

// The edges of a block.
const (
	leftEdge = iota
	topEdge
	rightEdge
	bottomEdge
)

// edgeWeight is what a cosine of each frequency adds to the near edge of its
// block, in 1/16. Odd ones take as much from the far edge.
var edgeWeight = [8]int32{11, 16, 17, 17, 16, 14, 11, 6}

// start prepares for the block at x, given the three rows of DC around it.
func (n *surroundings) start(dc *[3][]int16, x int, step int32) {
	west, east := max(x-1, 0), min(x+1, len(dc[1])-1)
	c := int32(dc[1][x])
	l, r, u, d := int32(dc[1][west])-c, int32(dc[1][east])-c, int32(dc[0][x])-c, int32(dc[2][x])-c
	ul, ur, dl, dr := int32(dc[0][west])-c, int32(dc[0][east])-c, int32(dc[2][west])-c, int32(dc[2][east])-c

	*n.here = cell{}
	unit := step * edgeWeight[0]
	// The right and bottom neighbours are known only by the DC around them.
	right, bottom := &n.gaps[rightEdge], &n.gaps[bottomEdge]
	*right, *bottom = [8]int32{}, [8]int32{}
	right[0], right[1], right[2] = r*unit, (ur-dr)*unit>>2, (ur+dr-2*r)*unit>>4
	bottom[0], bottom[1], bottom[2] = d*unit, (dl-dr)*unit>>2, (dl+dr-2*d)*unit>>4
	n.gaps[leftEdge] = n.left.right
	n.gaps[topEdge] = n.above.bottom
	n.gaps[leftEdge][0] += l * unit
	n.gaps[topEdge][0] += u * unit
	n.activity = (2*(abs(l)+abs(r)+abs(u)+abs(d)) + abs(ul) + abs(ur) + abs(dl) + abs(dr)) * step
	n.count, n.scale, n.around = 0, 0, ones(n.left.nonzero)+ones(n.above.nonzero)
}

// note records a coefficient that is not zero.
func (n *surroundings) note(at *site, value int32) {
	here := n.here
	here.coef[at.k&63] = int16(value)
	here.nonzero |= at.bit
	n.count++

	u, v := at.u&7, at.v&7
	n.gaps[leftEdge][v] -= value * at.edges[leftEdge]
	n.gaps[topEdge][u] -= value * at.edges[topEdge]
	across, down := value*at.edges[rightEdge], value*at.edges[bottomEdge]
	n.gaps[rightEdge][v] -= across
	n.gaps[bottomEdge][u] -= down
	here.right[v] += across
	here.bottom[u] += down

	const row = nearStride
	size := uint16(min(abs(value), 1023))
	near := (*[3*row + 1]uint16)(here.near[min(at.near-row, nearSize-3*row-1):])
	near[0] += 3 * size
	near[row-1] += 3 * size
	near[row] += 8 * size
	near[row+1] += 3 * size
	near[row+2] += size
	near[2*row-1] += size
	near[2*row] += 3 * size
	near[2*row+1] += size
	near[3*row] += size
}

func ones(mask uint64) int32 { return int32(bits.OnesCount64(mask)) }

// weights, in units of 1/65536, make two linear estimates for one position. The
// first four weigh the gaps, to estimate the coefficient. The others estimate its
// magnitude.
type weights [9]int32

const (
	ownWeight    = 4 + iota // nearby frequencies of this block
	aroundWeight            // of the left and upper blocks
	guideWeight             // of the component before
	gapWeight
	meanWeight
)

// estimate sets what is expected of a coefficient and of its magnitude. It returns
// the level of that magnitude, how much of it the mean explains, and how large the
// coefficient is in the left and upper blocks.
func (n *surroundings) estimate(w *weights, at *site) (scale, lean, beside int32) {
	u, v, near, inverse := at.u&7, at.v&7, at.near%nearSize, int64(at.inverse)
	left, top := n.gaps[leftEdge][v], n.gaps[topEdge][u]
	mean := int32((int64(w[leftEdge])*int64(left) + int64(w[topEdge])*int64(top) +
		int64(w[rightEdge])*int64(n.gaps[rightEdge][v]) + int64(w[bottomEdge])*int64(n.gaps[bottomEdge][u])) >> 16 * inverse >> 14)
	n.mean = mean
	n.magnitude = 4 + int32((int64(w[gapWeight])*(int64(abs(left)+abs(top))*inverse>>15)+int64(w[meanWeight])*int64(abs(mean))+
		(int64(w[ownWeight])*int64(n.here.near[near])<<2+
			int64(w[aroundWeight])*int64(uint32(n.above.near[near])+uint32(n.left.near[near]))+
			int64(w[guideWeight])*int64(n.guide.near[near]))<<1)>>16)
	scale = level(n.magnitude)
	return scale, int32(leans[uint8(scale-level(abs(mean)))]), min(abs(int32(n.above.coef[at.k&63]))+abs(int32(n.left.coef[at.k&63])), 7)
}

// leans goes by how many levels a mean lies below a magnitude.
var leans = func() (t [256]int8) {
	for i := range t {
		t[i] = int8(15 - min(int(int8(i))+10, 30)>>1)
	}
	return t
}()

// learn moves the weights towards a coefficient's value. Inputs and errors count
// relative to the expected magnitude, so that busy blocks do not drown calm ones.
func (n *surroundings) learn(w *weights, at *site, value, rate int32) {
	mean, scale := n.mean, n.magnitude
	inverse, perScale := int64(at.inverse), int64(1<<24/(scale&(1<<30-1)+24))
	relative := func(v int64) int64 { return min(max(v*perScale>>16, -1<<11), 1<<11) }
	step := func(miss, input int64) int32 { return int32((miss*relative(input) + 1<<15) >> 16) }

	miss := relative(int64(value<<6-mean)) * int64(rate)
	u, v, near := at.u&7, at.v&7, at.near%nearSize
	left, top := n.gaps[leftEdge][v], n.gaps[topEdge][u]
	w[leftEdge] += step(miss, int64(left)*inverse>>14)
	w[topEdge] += step(miss, int64(top)*inverse>>14)
	w[rightEdge] += step(miss, int64(n.gaps[rightEdge][v])*inverse>>14)
	w[bottomEdge] += step(miss, int64(n.gaps[bottomEdge][u])*inverse>>14)

	// Weights of both signs could cancel while they grow without bound.
	miss = relative(int64(abs(value)<<6-scale)) * int64(rate)
	w[ownWeight] = max(w[ownWeight]+step(miss, int64(n.here.near[near])<<3), 0)
	w[aroundWeight] = max(w[aroundWeight]+step(miss, (int64(n.above.near[near])+int64(n.left.near[near]))<<1), 0)
	w[guideWeight] = max(w[guideWeight]+step(miss, int64(n.guide.near[near])<<1), 0)
	w[gapWeight] = max(w[gapWeight]+step(miss, int64(abs(left)+abs(top))*inverse>>15), 0)
	w[meanWeight] = max(w[meanWeight]+step(miss, int64(abs(mean))), 0)
}
