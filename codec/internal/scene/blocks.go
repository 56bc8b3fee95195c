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
	model                *mixture.Model
	decoding             bool
	dc                   *plane
	old, next            *piece
	age                  int
	here, above          *blockRow
	guide                *rowCoder               // of the component before, or nil
	guideCols            []int32                 // the guide's block for each of here
	perStep              [64]int32               // 1<<16 over each step
	open                 []int32                 // the blocks that are not finished
	constants            [64][acConstants]nn.Vec // the last of the net's inputs
	ownEdges, edgesBelow []pair
	notes                []notes // for each block of the batch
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
		c.codeFrequency(k)
	}
	numbers := c.store(y)
	for _, x := range c.open {
		c.here.blocks[x].count = 63 // only a forged stream leaves a block open
	}
	return numbers
}

// load fills in what the scene knows of a row, and an encoder's values.
func (c *rowCoder) load(y int) {
	row, stride := c.here, len(c.here.blocks)
	old := c.old.Row(y)
	counts, records := old[:c.Cols], old[c.Cols:]
	for x, count := range counts {
		size := int(count) * recordBytes
		row.blocks[1+x].recall(row.coefficients[1+x:], stride, records[:size], &c.perStep)
		records = records[size:]
	}
	if c.decoding {
		return
	}
	from, coefficients := c.AC.Row(y), row.coefficients
	for x := range c.Cols {
		count, at := int(from[0]), 1+x
		row.blocks[at].count = int32(count)
		for _, v := range from[1 : 1+count] {
			at += stride
			coefficients[at].value = v
		}
		from = from[1+count:]
	}
}

// recall starts a block anew, and reads its records into its coefficients, which lie stride apart.
func (b *block) recall(coefficients []coefficient, stride int, records []byte, perStep *[64]int32) {
	var hazard, unrest, nonzero int32
	known := len(records) / recordBytes
	// Most of a row's coefficients stay zero, so clearing all would waste the cache.
	for k := int(max(b.known, b.count)); k > known; k-- {
		coefficients[k*stride] = coefficient{}
	}
	*b = block{known: int32(known)}
	for i, at := 0, stride; i <= len(records)-recordBytes; i, at = i+recordBytes, at+stride {
		r, e, per := readRecord(records[i:i+recordBytes:i+recordBytes]), &coefficients[at], perStep[(uint(i)/recordBytes+1)%64]
		e.last, e.hazard, e.mean, e.usual = int16(r.last), hazards[min(uint32(abs(r.mean)*per>>12), 31)], int16(r.mean), int16(r.miss)
		e.value, e.miss = 0, 0
		hazard, unrest, nonzero = hazard+int32(e.hazard), unrest+r.miss*per>>12, nonzero+int32(uint32(r.last|-r.last)>>31)
	}
	b.hazard, b.unrest, b.wasNonzero = hazard, unrest, nonzero
}

// edges returns what the DC of each block of a row adds to its edges. The first and the last come twice.
func (c *rowCoder) edges(to []pair, y int) []pair {
	step, records := c.step(0), c.dc.old.Row(y)
	for x, dc := range c.DC[y*c.Cols:][:c.Cols] {
		value := int32(dc) * step
		change := value - readRecord(records[x*recordBytes:][:recordBytes]).mean
		to[1+x] = pairOf(value*edgeWeight[0]>>edgeShift, change*edgeWeight[0]>>edgeShift)
	}
	to[0], to[c.Cols+1] = to[1], to[c.Cols]
	return to
}

// start tells the blocks of a row what their DC and the row above show.
func (c *rowCoder) start(y, top, bottom int) {
	if y == top {
		c.ownEdges, c.edgesBelow = make([]pair, c.Cols+2), c.edges(make([]pair, c.Cols+2), y)
	}
	c.ownEdges, c.edgesBelow = c.edgesBelow, c.edges(c.ownEdges, min(y+1, bottom-1))
	blocks, coefficients := c.here.blocks, c.here.frequency(0)
	blocks[0].across[0][0], blocks[c.Cols+1].across[0][0] = c.ownEdges[0], c.ownEdges[c.Cols+1]
	c.open = c.open[:c.Cols]
	for x, miss := range c.dc.misses[y*c.Cols:][:c.Cols] {
		b, above, beside := &blocks[1+x], (*[3]block)(c.above.blocks[x:x+3]), (*[3]pair)(c.ownEdges[x:x+3])
		if y == top {
			above[1].down[0][0] = beside[1]
		}
		b.start(above, beside, (*[3]pair)(c.edgesBelow[x:x+3]))
		b.recentMiss, b.guide, coefficients[1+x].miss, c.open[x] = size(miss), c.guideCols[1+x], miss, int32(1+x)
	}
}

// start takes three blocks above, and the edges of three in the block's own row and of three below.
func (b *block) start(above *[3]block, beside, below *[3]pair) {
	own, slope := beside[1], below[0]-below[2]
	b.across[0][0], b.down[0][0] = own, own
	b.below[0], b.below[1] = below[1], pairOf(int32(slope.value())>>2, int32(slope.change())>>2)

	l, a, r := &above[0], &above[1], &above[2]
	west, east, south, north := beside[0]-own, beside[2]-own, below[1]-own, a.down[0][0]-a.down[0][1]-own
	values := size(west.value()) + size(east.value()) + size(south.value()) + size(north.value())
	changes := size(west.change()) + size(east.change()) + size(south.change()) + size(north.change())
	b.dcActivity, b.recentValue, b.recentChange, b.recentFromLast = magnitude(changes), values>>1, changes>>1, changes>>1
	b.aboveNonzero, b.aboveMiss, b.aboveUsual = a.nonzero, int16(a.totalMiss>>3), int16(a.totalUsual>>3)
	inherit := func(j int) {
		b.around[j].along = (l.own[j].along+2*a.own[j].along+r.own[j].along)>>2 + (l.around[j].along+r.around[j].along)*3>>3
		b.around[j].square = (l.own[j].square+2*a.own[j].square+r.own[j].square)>>2 + (l.around[j].square+r.around[j].square)*3>>3
	}
	inherit(0)
	inherit(1)
	inherit(2)
}

// refits has a bit for each frequency before which gains and shifts are worked out anew.
const refits = uint64(1<<1 | 1<<3 | 1<<6 | 1<<15)

func (c *rowCoder) refit() {
	blocks := c.here.blocks
	doubt := int64(c.step(1)+64) * int64(c.step(1)+64)
	for _, x := range c.open {
		three := (*[3]block)(blocks[x-1 : x+2])
		l, b, r := &three[0], &three[1], &three[2]
		factor := func(j int) int16 {
			along := b.around[j].along + b.own[j].along + (l.own[j].along+r.own[j].along)>>1
			square := b.around[j].square + b.own[j].square + (l.own[j].square+r.own[j].square)>>1
			return int16(min(max(along<<12/(square+doubt), -1<<12), 1<<13))
		}
		b.factors = [3]int16{factor(0), factor(1), factor(2)}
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
		count := c.remember(next[at:][:recordBytes*max(b.count, b.known)], row.coefficients[x:], int(b.count), rate, missRate)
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

// remember fills the records of a block that had so many coefficients coded, and returns how many to keep.
func (c *rowCoder) remember(records []byte, coefficients []coefficient, coded int, meanRate, missRate int32) (count int) {
	stride := len(c.here.blocks)
	for i, at := 0, stride; i < coded*recordBytes; i, at = i+recordBytes, at+stride {
		e := &coefficients[at]
		usual := shorten(follow(e.usual, size(e.miss), missRate))
		lag := follow(e.mean, int32(e.value), meanRate) - int32(e.value)
		binary.LittleEndian.PutUint32(records[i:i+recordBytes:i+recordBytes], word(int32(e.value), shorten(abs(lag)), lag, usual))
	}
	count = coded
	for k := coded + 1; k*recordBytes <= len(records); k++ {
		e := &coefficients[k*stride]
		usual, mean := shorten(follow(e.usual, size(e.mean), missRate)), follow(e.mean, 0, meanRate)
		binary.LittleEndian.PutUint32(records[(k-1)*recordBytes:k*recordBytes:k*recordBytes], word(0, shorten(abs(mean)), mean, usual))
		// Means that have faded are dropped from the end of a block.
		if abs(mean) > int32(c.Steps[k&63])/2+4 {
			count = k
		}
	}
	return count
}
