package scene

import (
	"encoding/binary"
	"math/bits"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// A coefficient is one of a row of blocks, in fine units.
type coefficient struct {
	value, last, mean int16
	usual             int16 // its usual miss
	miss              int16 // how far it was from what was expected
	base              int16 // the mean, fitted for gain and shift
	hazard            int16 // about -16·ln of the chance that it is zero
	slopeX, slopeY    int16
}

// A pair holds a sum over values in its upper half, and over changes in its lower.
type pair int32

func pairOf(value, change int32) pair { return pair(value<<16 + change) }
func (p pair) value() int16           { return int16((p + 1<<15) >> 16) }
func (p pair) change() int16          { return int16(p) }

// A fit sums what least squares need to explain a block's change by a gain and a shift.
type fit [3]struct{ along, square int64 }

// A block is what the coefficients so far have shown of one block.
type block struct {
	// Magnitudes of the latest coefficients.
	recentValue, recentMiss, recentChange, recentFromLast, recentUsual int32
	// The same of all.
	totalMiss, totalChange, totalUsual int32

	hazard, unrest      int32  // of the coefficients to come, and their usual misses in 1/16 of a step
	nonzero, wasNonzero uint64 // a bit for each coefficient, now and in the last picture
	count, known        int32  // of the AC coefficients up to the last that is not zero, now and in the scene
	run                 int32  // of zeros
	dcMiss, dcActivity  int16
	factors             [3]int32 // gain less one, and shifts, with 12 fraction bits

	// What the even and the odd frequencies add to the edges, by frequency along the edge.
	across, down [8][2]pair
	below        [8]pair // the top edge of the block below, as far as DC tells it

	own, around fit
}

// A blockRow holds a row of blocks between two empty ones.
type blockRow struct {
	blocks []block
	// coefficients holds a run for each frequency, and then one of zeros.
	coefficients []coefficient
	used         int // how many frequencies may not be zero
}

func newBlockRow(cols int) *blockRow {
	return &blockRow{blocks: make([]block, cols+2), coefficients: make([]coefficient, 65*(cols+2))}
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
	old, next   [][]byte
	age         int
	here, above *blockRow
	guide       *rowCoder // of the component before, or nil
	guideCols   []int32   // the guide's block for each of here
	perStep     [64]int32 // 1<<16 over each step
	open        []int32   // the blocks that are not finished
	values      []int16   // the row's quantised coefficients, laid out like coefficients
}

// The rows of the AC net's inputs that are the same for a whole batch come last.
const (
	acInputs    = 40
	acConstants = 7
	acTerms     = 12
)

// The flags say whether any coefficient that is not zero is left.
const (
	flagAny = iota
	flagMore
)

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
		c.describe(k)
		c.model.Predict()
		c.code(k)
	}
	return c.store(y)
}

// load fills in what the scene knows of a row, and an encoder's values.
func (c *rowCoder) load(y int) {
	row, stride := c.here, c.Cols+2
	clear(row.blocks)
	clear(row.coefficients[:row.used*stride])
	row.used = 1
	counts, records := c.old[y][:c.Cols], c.old[y][c.Cols:]
	for x, count := range counts {
		b := &row.blocks[1+x]
		b.known, row.used = int32(count), max(row.used, int(count)+1)
		for k := 1; k <= int(count); k++ {
			r := readRecord(records)
			hazard := hazards[min(uint32(abs(r.mean)*c.perStep[k&63]>>12), 31)]
			b.hazard, b.unrest = b.hazard+int32(hazard), b.unrest+r.miss*c.perStep[k&63]>>12
			row.coefficients[k*stride+1+x] = coefficient{hazard: hazard, last: int16(r.last), mean: int16(r.mean), base: int16(r.mean), usual: int16(r.miss)}
			b.wasNonzero |= uint64(oneIf(r.last != 0)) << (k & 63)
			records = records[recordBytes:]
		}
	}
	if c.decoding {
		return
	}
	from := c.AC[y]
	for x := range c.Cols {
		count := int(from[0])
		row.blocks[1+x].count = int32(count)
		for k, v := range from[1 : 1+count] {
			c.values[(k+1)*stride+1+x] = v
		}
		from = from[1+count:]
	}
}

// start tells the blocks of a row what their DC and the row above show.
func (c *rowCoder) start(y, top, bottom int) {
	step := c.step(0)
	dc := func(x, y int) (value, change int32) {
		at := min(max(y, top), bottom-1)*c.Cols + min(max(x, 0), c.Cols-1)
		value = int32(c.DC[at]) * step
		return value, value - readRecord(c.dc.old[at*recordBytes:]).mean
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
		b.dcMiss = c.dc.misses[y*c.Cols+x]
		coefficients[1+x].miss = b.dcMiss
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
		b.recentMiss = abs(int32(b.dcMiss))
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
			b.factors[j] = int32(min(max(along<<12/(square+doubt), -1<<12), 1<<13))
		}
	}
}

// describe fills in the net's inputs and terms for frequency k of the open blocks.
func (c *rowCoder) describe(k uint8) {
	m, f, row, step := c.model, &frequencies[k], c.here, c.step(k)
	m.Begin(len(c.open))
	m.SetRange(-maxFine/step, maxFine/step, step)
	blocks := row.blocks
	n := len(blocks)
	here, upper, aboveBlocks := row.frequency(k)[:n], c.above.frequency(k)[:n], c.above.blocks[:n]
	near0, near1 := row.frequency(f.near[0])[:n], row.frequency(f.near[1])[:n]
	left, right, up, down := row.frequency(f.sides[0])[:n], row.frequency(f.sides[1])[:n], row.frequency(f.sides[2])[:n], row.frequency(f.sides[3])[:n]
	guides := row.frequency(noFrequency)
	if c.guide != nil {
		guides = c.guide.here.frequency(k)
	}
	u, v, perStep := f.u&7, f.v&7, c.perStep[k&63]
	signU, signV, unit := pair(1-2*int32(u&1)), pair(1-2*int32(v&1)), step>>2
	for i, x := range c.open {
		in, terms, lane := (*[acInputs]nn.Vec)(m.Inputs[i/nn.Lanes*acInputs:]), (*[acTerms]nn.Vec)(m.Terms[i/nn.Lanes*acTerms:]), uint(i)%nn.Lanes
		l, b, r, a, e := &blocks[x-1], &blocks[x], &blocks[x+1], &aboveBlocks[x], &here[x]
		n0, n1, over := &near0[x], &near1[x], &upper[x]
		guide := &guides[c.guideCols[x]]
		mean := int32(e.mean)

		slopeX := (int32(left[x].mean)*f.slopes[0] + int32(right[x].mean)*f.slopes[1]) >> 6
		slopeY := (int32(up[x].mean)*f.slopes[2] + int32(down[x].mean)*f.slopes[3]) >> 6
		gain, shift := mean*b.factors[0]>>12, (slopeX*b.factors[1]+slopeY*b.factors[2])>>12
		base := mean + gain
		e.base, e.slopeX, e.slopeY = int16(base), int16(slopeX), int16(slopeY)

		sideways := l.across[v][0] - l.across[v][1] + signU*(r.across[v][0]+r.across[v][1]) - 2*b.across[v][u&1]
		top := a.down[u][0] - a.down[u][1] - b.down[u][0] - b.down[u][1]
		bottom := signV * (b.below[u] - b.down[u][0] + b.down[u][1])

		nearMiss := abs(int32(n0.miss)) + abs(int32(n1.miss))
		overMiss := abs(int32(upper[x-1].miss)) + 2*abs(int32(over.miss)) + abs(int32(upper[x+1].miss))
		doubt := step + b.recentChange + overMiss + 2*int32(e.usual)
		terms[0][lane], terms[1][lane] = int16(min(max(base, -doubt), doubt)), int16(min(max(base, -2*unit), 2*unit))
		terms[2][lane], terms[3][lane], terms[4][lane] = e.last-e.mean, int16(gain), int16(shift)
		terms[5][lane], terms[6][lane], terms[7][lane] = sideways.change(), top.change(), bottom.change()
		terms[8][lane] = int16(min(max(int32(sideways.value()), -doubt), doubt))
		terms[9][lane] = int16(min(max(int32(top.value()), -doubt), doubt))
		terms[10][lane] = int16(min(max(int32(bottom.value()), -doubt), doubt))
		terms[11][lane] = guide.miss

		in[0][lane], in[1][lane], in[2][lane], in[3][lane] = e.last, int16(base), e.last-e.mean, e.usual
		in[4][lane], in[5][lane] = int16(abs(int32(n0.value))+abs(int32(n1.value))), int16(nearMiss)
		in[6][lane] = n0.usual + n1.usual
		in[7][lane], in[8][lane], in[9][lane] = int16(b.recentValue>>1), int16(b.recentMiss>>1), int16(b.recentChange>>1)
		in[10][lane], in[11][lane] = int16(b.recentFromLast>>1), int16(b.recentUsual>>1)
		in[12][lane], in[13][lane] = int16((l.recentMiss+r.recentMiss)>>2), int16((l.recentValue+r.recentValue)>>2)
		in[14][lane], in[15][lane], in[16][lane] = over.value, int16(overMiss>>1), over.value-over.mean
		in[17][lane], in[18][lane] = int16(a.totalMiss>>3), int16(a.totalUsual>>3)
		b.hazard, b.unrest = b.hazard-int32(e.hazard), b.unrest-int32(e.usual)*perStep>>12
		in[19][lane], in[24][lane], in[31][lane] = magnitude(b.hazard*step>>5), magnitude(b.unrest*step>>4), int16((l.recentUsual+r.recentUsual)>>2)
		in[20][lane] = int16(int32(bits.OnesCount64(b.wasNonzero>>(k&63)>>1)) * unit)
		in[21][lane] = int16(int32(bits.OnesCount64(a.nonzero>>(k&63)>>1)) * unit)
		in[22][lane] = int16(b.run * unit)
		in[23][lane] = guide.miss
		in[25][lane] = b.dcActivity
		in[26][lane], in[27][lane], in[28][lane], in[29][lane] = sideways.change(), top.change(), sideways.value(), top.value()
		in[30][lane] = int16(shift)
		in[32][lane] = int16(int32(bits.OnesCount64(b.nonzero)) * unit)
	}
	nn.Logs(m.Inputs, int16(step>>3))
	constants := [acConstants]nn.Vec{
		splat(nn.InputOne), splat(ageInput(c.age)), splat(int16(nn.Log2(step)/2 - 448)),
		splat(int16(u)*64 - 128), splat(int16(v)*64 - 128), splat(int16(oneIf(u == 0)) * nn.InputOne), splat(int16(oneIf(v == 0)) * nn.InputOne),
	}
	for at := acInputs - acConstants; at < len(m.Inputs); at += acInputs {
		copy(m.Inputs[at:], constants[:])
	}
}

// code codes frequency k of the open blocks, and closes those that end there.
func (c *rowCoder) code(k uint8) {
	m, f, step := c.model, &frequencies[k], c.step(k)
	blocks := c.here.blocks
	here, values := c.here.frequency(k)[:len(blocks)], c.values[int(k)*len(blocks):][:len(blocks)]
	u, v := f.u&7, f.v&7
	kept := c.open[:0]
	for i, x := range c.open {
		b, e := &blocks[x], &here[x]
		if k == 1 && m.Flag(i, flagAny, oneIf(b.count > 0)) == 0 {
			b.close()
			continue
		}
		q, expected := m.Value(i, int32(values[x]), int32(e.base), int32(e.last), 0)
		value, mean := q*step, int32(e.mean)
		miss, change := value-expected, value-mean
		values[x], e.value, e.miss = int16(q), int16(value), int16(miss)

		b.recentValue += abs(value) - b.recentValue>>2
		b.recentMiss += abs(miss) - b.recentMiss>>2
		b.recentChange += abs(change) - b.recentChange>>2
		b.recentFromLast += abs(value-int32(e.last)) - b.recentFromLast>>2
		b.recentUsual += int32(e.usual) - b.recentUsual>>2
		b.totalMiss, b.totalChange, b.totalUsual = b.totalMiss+abs(miss), b.totalChange+abs(change), b.totalUsual+int32(e.usual)
		b.across[v][u&1] += pairOf(value*edgeWeight[u]>>edgeShift, change*edgeWeight[u]>>edgeShift)
		b.down[u][v&1] += pairOf(value*edgeWeight[v]>>edgeShift, change*edgeWeight[v]>>edgeShift)
		rest := int64(value - int32(e.base))
		b.own[0].along, b.own[0].square = b.own[0].along+int64(change)*int64(mean), b.own[0].square+int64(mean)*int64(mean)
		b.own[1].along, b.own[1].square = b.own[1].along+rest*int64(e.slopeX), b.own[1].square+int64(e.slopeX)*int64(e.slopeX)
		b.own[2].along, b.own[2].square = b.own[2].along+rest*int64(e.slopeY), b.own[2].square+int64(e.slopeY)*int64(e.slopeY)

		if b.run++; q != 0 {
			b.run, b.nonzero = 0, b.nonzero|1<<(k&63)
			if k == 63 || m.Flag(i, flagMore, oneIf(b.count > int32(k))) == 0 {
				b.close()
				continue
			}
		}
		kept = append(kept, x)
	}
	c.open = kept
}

// close tells a block's neighbours that it has nothing more.
func (b *block) close() { b.recentValue, b.recentMiss = 0, 0 }

// store writes a row's next records, and a decoder's values.
func (c *rowCoder) store(y int) (numbers int) {
	row, stride := c.here, c.Cols+2
	room := c.Cols
	for x := 1; x <= c.Cols; x++ {
		b := &row.blocks[x]
		b.count = int32(bits.Len64(b.nonzero >> 1))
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
	c.next[y] = next[:at]
	if c.decoding {
		out := make([]int16, 0, numbers)
		for x := 1; x <= c.Cols; x++ {
			count := int(row.blocks[x].count)
			out = append(out, int16(count))
			for k := 1; k <= count; k++ {
				out = append(out, c.values[k*stride+x])
			}
		}
		c.AC[y] = out
	}
	return numbers
}
