package scene

import (
	"encoding/binary"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// A coefficient is one of a row of blocks, in fine units.
type coefficient struct {
	last   int16
	hazard int16 // about -16·ln of the chance that it is zero
	mean   int16
	usual  int16 // its usual miss
	value  int16 // an encoder's is in steps, until it is coded
	miss   int16 // how far it was from what was expected
}

// A pair holds a sum over values in its upper half, and over changes in its lower.
type pair int32

func pairOf(value, change int32) pair { return pair(value<<16 + change) }
func (p pair) value() int16           { return int16((p + 1<<15) >> 16) }
func (p pair) change() int16          { return int16(p) }

// A fit sums what least squares need to explain a block's change by a gain and a shift.
type fit [3]sums

type sums struct{ along, square int64 }

// add takes numbers whose products have at most 32 bits.
func (s *sums) add(effect, cause int32) {
	s.along, s.square = s.along+int64(effect*cause), s.square+int64(cause*cause)
}

// A block is what the coefficients so far have shown of one block. Kernels move
// four words at a time, so fields that are used together lie together.
type block struct {
	// Magnitudes of the latest coefficients.
	recentValue, recentMiss, recentUsual, recentChange, recentFromLast int32
	// The same of all.
	totalMiss, totalChange, totalUsual int32

	latest, nonzero int32 // the last frequency so far that is not zero, and how many are not
	count           int32 // what latest will come to, in an encoder
	guide           int32 // the block of the component before

	// Of the coefficients to come: their hazards, their usual misses in 1/16 of a
	// step, and how many are not zero in the last picture and in the block above.
	hazard, unrest, wasNonzero, aboveNonzero int32

	factors               [3]int16 // gain less one, and shifts, with 12 fraction bits
	dcActivity            int16
	aboveMiss, aboveUsual int16
	known                 int32 // how many AC coefficients the scene holds

	// What the even and the odd frequencies add to the edges, by frequency along the edge.
	across, down [8][2]pair
	below        [8]pair // the top edge of the block below, as far as DC tells it

	own, around fit
}

// A blockRow holds a row of blocks between two empty ones. Then come a spare
// one, on which kernels work in the lanes that have no other, and its neighbour.
type blockRow struct {
	blocks []block
	// coefficients holds a run for each frequency, and then one of zeros.
	coefficients []coefficient
	used         int // how many frequencies may not be zero
}

func newBlockRow(cols int) *blockRow {
	return &blockRow{blocks: make([]block, cols+4), coefficients: make([]coefficient, 65*(cols+4))}
}

func (r *blockRow) frequency(k uint8) []coefficient {
	return r.coefficients[int(k)*len(r.blocks):][:len(r.blocks)]
}

// A rowCoder codes the AC coefficients of one component, row by row. Within a
// row it takes one frequency at a time, so that the blocks make a batch.
type rowCoder struct {
	*container.Component
	model       *mixture.Model
	decoding    bool
	dc          *plane
	old, next   *piece
	age         int
	here, above *blockRow
	guide       *rowCoder               // of the component before, or nil
	guideCols   []int32                 // the guide's block for each of here
	perStep     [64]int32               // 1<<16 over each step
	open        []int32                 // the blocks that are not finished
	constants   [64][acConstants]nn.Vec // the last of the net's inputs
	notes       []notes                 // for each block of the batch
}

func (c *rowCoder) step(k uint8) int32 { return int32(c.Steps[k]) << fineShift }

// codeRow returns how many numbers the row has in a container.Component.
func (c *rowCoder) codeRow(y, top, bottom int) int {
	c.here, c.above = c.above, c.here
	c.load(y)
	c.start(y, top, bottom)
	for k := uint8(1); k < 64 && len(c.open) > 0; k++ {
		if refits>>k&1 != 0 {
			c.refit()
		}
		c.here.used = max(c.here.used, int(k)+1)
		c.codeFrequency(k)
	}
	return c.store(y)
}

// load fills in what the scene knows of a row, and an encoder's values.
func (c *rowCoder) load(y int) {
	row, stride := c.here, len(c.here.blocks)
	clear(row.blocks)
	clear(row.coefficients[:row.used*stride])
	row.used = 1
	old := c.old.Row(y)
	counts, records := old[:c.Cols], old[c.Cols:]
	for x, count := range counts {
		b := &row.blocks[1+x]
		b.known, row.used = int32(count), max(row.used, int(count)+1)
		for k := 1; k <= int(count); k++ {
			r := readRecord(records)
			hazard := hazards[min(uint32(abs(r.mean)*c.perStep[k&63]>>12), 31)]
			b.hazard, b.unrest = b.hazard+int32(hazard), b.unrest+r.miss*c.perStep[k&63]>>12
			row.coefficients[k*stride+1+x] = coefficient{hazard: hazard, last: int16(r.last), mean: int16(r.mean), usual: int16(r.miss)}
			b.wasNonzero += oneIf(r.last != 0)
			records = records[recordBytes:]
		}
	}
	if c.decoding {
		return
	}
	from := c.AC.Row(y)
	for x := range c.Cols {
		count := int(from[0])
		row.blocks[1+x].count = int32(count)
		for k, v := range from[1 : 1+count] {
			row.coefficients[(k+1)*stride+1+x].value = v
		}
		from = from[1+count:]
	}
}

// start tells the blocks of a row what their DC and the row above show.
func (c *rowCoder) start(y, top, bottom int) {
	step := c.step(0)
	first, records := y, [2][]byte{c.dc.old.Row(y), c.dc.old.Row(min(y+1, bottom-1))}
	dc := func(x, y int) (value, change int32) {
		x = min(max(x, 0), c.Cols-1)
		value = int32(c.DC[min(y, bottom-1)*c.Cols+x]) * step
		return value, value - readRecord(records[y-first][x*recordBytes:]).mean
	}
	edge := func(x, y int) pair {
		value, change := dc(x, y)
		return pairOf(value*edgeWeight[0]>>edgeShift, change*edgeWeight[0]>>edgeShift)
	}
	blocks, above, coefficients := c.here.blocks, c.above.blocks, c.here.frequency(0)
	c.open = c.open[:0]
	belowLeft, below := edge(0, y+1), edge(0, y+1)
	for x := range c.Cols {
		b, belowRight := &blocks[1+x], edge(x+1, y+1)
		own := edge(x, y)
		b.across[0][0], b.down[0][0], b.below[0] = own, own, below
		slope := belowLeft - belowRight
		b.below[1] = pairOf(int32(slope.value())>>2, int32(slope.change())>>2)
		belowLeft, below = below, belowRight
		if y == top {
			above[1+x].down[0][0] = own
		}
		coefficients[1+x].miss = c.dc.misses[y*c.Cols+x]
		a := &above[1+x]
		b.aboveNonzero, b.aboveMiss, b.aboveUsual, b.guide = a.nonzero, int16(a.totalMiss>>3), int16(a.totalUsual>>3), c.guideCols[1+x]
		for j := range b.around {
			l, m, r := &above[x], &above[x+1], &above[x+2]
			b.around[j].along = (l.own[j].along+2*m.own[j].along+r.own[j].along)>>2 + (l.around[j].along+r.around[j].along)*3>>3
			b.around[j].square = (l.own[j].square+2*m.own[j].square+r.own[j].square)>>2 + (l.around[j].square+r.around[j].square)*3>>3
		}
		c.open = append(c.open, int32(1+x))
	}
	blocks[0].across[0][0], blocks[c.Cols+1].across[0][0] = blocks[1].across[0][0], blocks[c.Cols].across[0][0]
	for x := 1; x <= c.Cols; x++ {
		b := &blocks[x]
		own := b.across[0][0]
		var values, changes int32
		for _, p := range [4]pair{blocks[x-1].across[0][0], blocks[x+1].across[0][0], b.below[0], above[x].down[0][0] - above[x].down[0][1]} {
			values, changes = values+abs(int32((p-own).value())), changes+abs(int32((p-own).change()))
		}
		b.dcActivity = magnitude(changes)
		b.recentValue, b.recentChange, b.recentFromLast = values/2, changes/2, changes/2
		b.recentMiss = abs(int32(coefficients[x].miss))
	}
}

// refits has a bit for each frequency before which gains and shifts are worked out anew.
const refits = uint64(1<<1 | 1<<3 | 1<<6 | 1<<15)

func (c *rowCoder) refit() {
	blocks := c.here.blocks
	doubt := int64(c.step(1)+64) * int64(c.step(1)+64)
	for _, x := range c.open {
		l, b, r := &blocks[x-1], &blocks[x], &blocks[x+1]
		for j := range b.factors {
			along := b.around[j].along + b.own[j].along + (l.own[j].along+r.own[j].along)>>1
			square := b.around[j].square + b.own[j].square + (l.own[j].square+r.own[j].square)>>1
			b.factors[j] = int16(min(max(along<<12/(square+doubt), -1<<12), 1<<13))
		}
	}
}

// store writes a row's next records, and a decoder's values.
func (c *rowCoder) store(y int) (numbers int) {
	row, stride := c.here, len(c.here.blocks)
	room := c.Cols
	for x := 1; x <= c.Cols; x++ {
		b := &row.blocks[x]
		b.count = b.latest
		numbers, room = numbers+1+int(b.count), room+recordBytes*int(max(b.count, b.known))
	}
	next := make([]byte, room)
	at := c.Cols
	meanRate, missRate := rates(c.age, acMemory)
	for x := 1; x <= c.Cols; x++ {
		b := &row.blocks[x]
		// A block that has changed more than usual forgets faster.
		rate := meanRate
		if c.age > 1 {
			rate = max(rate, (b.totalChange-b.totalUsual)*192/(b.totalChange+c.step(1)))
		}
		count := 0
		for k := 1; k <= int(max(b.count, b.known)); k++ {
			e := &row.coefficients[k*stride+x]
			value, mean, miss := int32(e.value), int32(e.mean), abs(int32(e.miss))
			if k > int(b.count) {
				miss = abs(mean)
			}
			r := record{value, mean + ((value-mean)*rate+128)>>8, int32(e.usual) + ((miss-int32(e.usual))*missRate+128)>>8}
			binary.LittleEndian.PutUint32(next[at+(k-1)*recordBytes:], r.word())
			// Means that have faded are dropped from the end of a block.
			if value != 0 || abs(r.mean) > int32(c.Steps[k&63])/2+4 {
				count = k
			}
		}
		next[x-1], at = byte(count), at+count*recordBytes
	}
	c.next.Set(y, next[:at])
	if c.decoding {
		out := make([]int16, 0, numbers)
		for x := 1; x <= c.Cols; x++ {
			count := int(row.blocks[x].count)
			out = append(out, int16(count))
			for k := 1; k <= count; k++ {
				out = append(out, int16((int32(row.coefficients[k*stride+x].value)*c.perStep[k&63]+1<<15)>>16))
			}
		}
		c.AC.Set(y, out)
	}
	return numbers
}
