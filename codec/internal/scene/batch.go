package scene

import (
	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

//go:generate go run -C ../../../internal/nn/asm ./lanes ../../../codec/internal/scene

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

// A batch is one frequency of the open blocks of a row. Its slices go by block.
type batch struct {
	blocks, above         []block
	here, upper, guides   []coefficient // this frequency: in this row, in the one above, and in the component before
	near0, near1          []coefficient
	left, right, up, down []coefficient // the frequencies on either side
	slopes                [4]int32

	k, u, v, oddU, oddV int32
	weightU, weightV    int32 // of edgeWeight
	step, perStep       int32
}

// notes are what coding needs to know of nn.Lanes blocks of a batch.
type notes struct {
	x, count                    nn.Wide
	mean, usual, slopeX, slopeY nn.Wide
	open                        nn.Wide // -1 if the block goes on
}

// codeFrequency codes frequency k of the open blocks, and closes those that end there.
func (c *rowCoder) codeFrequency(k uint8) {
	m, f, row, step := c.model, &frequencies[k], c.here, c.step(k)
	s := &batch{
		blocks: row.blocks, above: c.above.blocks,
		here: row.frequency(k), upper: c.above.frequency(k), guides: row.frequency(noFrequency),
		near0: row.frequency(f.near[0]), near1: row.frequency(f.near[1]),
		left: row.frequency(f.sides[0]), right: row.frequency(f.sides[1]), up: row.frequency(f.sides[2]), down: row.frequency(f.sides[3]),
		slopes: f.slopes, k: int32(k), u: int32(f.u), v: int32(f.v), oddU: int32(f.u & 1), oddV: int32(f.v & 1),
		weightU: edgeWeight[f.u], weightV: edgeWeight[f.v], step: step, perStep: c.perStep[k],
	}
	if c.guide != nil {
		s.guides = c.guide.here.frequency(k)
	}
	m.Begin(len(c.open))
	m.SetRange(-maxFine/step, maxFine/step, step)
	for len(c.open)%nn.Lanes != 0 {
		c.open = append(c.open, c.spare())
	}
	for i := range m.Blocks {
		b, t, in := &m.Blocks[i], &c.notes[i], (*[acInputs]nn.Vec)(m.Inputs[i*acInputs:])
		t.x = nn.Wide(c.open[i*nn.Lanes:])
		describe(s, t, b, in, (*[acTerms]nn.Vec)(m.Terms[i*acTerms:]), b.Len)
		nn.Logs(in[:acInputs-acConstants], int16(step>>3))
		*(*[acConstants]nn.Vec)(in[acInputs-acConstants:]) = c.constants[k]
	}
	m.Predict()

	c.open = c.open[:0]
	for i := range m.Blocks {
		b, t := &m.Blocks[i], &c.notes[i]
		c.codeValues(b, t, s.k)
		absorb(s, t, b, b.Len)
	}
	m.End()
}

// codeValues is the one step that has to go block by block.
func (c *rowCoder) codeValues(b *mixture.Block, t *notes, k int32) {
	m := c.model
	for lane := range min(b.Len, nn.Lanes) {
		if k == 1 && m.Flag(b, lane, flagAny, oneIf(t.count[lane] > 0)) == 0 {
			empty := &c.here.blocks[t.x[lane]]
			empty.recentValue, empty.recentMiss, t.x[lane] = 0, 0, c.spare()
			continue
		}
		if m.Code(b, lane) == 0 || k < 63 && m.Flag(b, lane, flagMore, oneIf(t.count[lane] > k)) != 0 {
			c.open = append(c.open, t.x[lane])
		} else {
			t.open[lane] = 0
		}
	}
}

func (c *rowCoder) spare() int32 { return int32(c.Cols + 2) }

// prepare works out what holds for all rows.
func (c *rowCoder) prepare() {
	c.here, c.above = newBlockRow(c.Cols), newBlockRow(c.Cols)
	c.open, c.notes = make([]int32, 0, c.Cols+nn.Lanes), make([]notes, nn.Vecs(c.Cols))
	for k, f := range &frequencies {
		step := c.step(uint8(k))
		c.perStep[k] = 1 << 16 / step
		c.constants[k] = [acConstants]nn.Vec{
			splat(nn.InputOne), splat(ageInput(c.age)), splat(int16(nn.Log2(step)/2 - 448)), splat(int16(f.u)*64 - 128), splat(int16(f.v)*64 - 128),
			splat(int16(oneIf(f.u == 0)) * nn.InputOne), splat(int16(oneIf(f.v == 0)) * nn.InputOne),
		}
	}
}

func within(v, limit int32) int16 { return int16(min(max(v, -limit), limit)) }

func size(v int16) int32 { return abs(int32(v)) }

// describeTwin fills in the net's inputs and terms.
//
//lanes:kernel
func describeTwin(s *batch, t *notes, values *mixture.Block, in *[acInputs]nn.Vec, terms *[acTerms]nn.Vec, n int) {
	for lane := range min(n, nn.Lanes) {
		x, unit := t.x[lane], s.step>>2

		n0, n1 := &s.near0[x], &s.near1[x]
		in[4][lane], in[5][lane], in[6][lane] = int16(size(n0.value)+size(n1.value)), int16(size(n0.miss)+size(n1.miss)), n0.usual+n1.usual

		over := &s.upper[x]
		overMiss := size(s.upper[x-1].miss) + 2*size(over.miss) + size(s.upper[x+1].miss)
		in[14][lane], in[15][lane], in[16][lane] = over.value, int16(overMiss>>1), over.value-over.mean

		slopeX := (int32(s.left[x].mean)*s.slopes[0] + int32(s.right[x].mean)*s.slopes[1]) >> 6
		slopeY := (int32(s.up[x].mean)*s.slopes[2] + int32(s.down[x].mean)*s.slopes[3]) >> 6
		t.slopeX[lane], t.slopeY[lane] = int32(int16(slopeX)), int32(int16(slopeY))

		e := &s.here[x]
		mean, usual := int32(e.mean), int32(e.usual)
		t.mean[lane], t.usual[lane], values.First[lane], values.Value[lane] = mean, usual, int32(e.last), int32(e.value)
		in[0][lane], in[2][lane], in[3][lane], terms[2][lane] = e.last, e.last-e.mean, e.usual, e.last-e.mean

		b := &s.blocks[x]
		b.hazard, b.unrest = b.hazard-int32(e.hazard), b.unrest-usual*s.perStep>>12
		b.wasNonzero, b.aboveNonzero = b.wasNonzero-min(size(e.last), 1), b.aboveNonzero-min(size(over.value), 1)
		in[19][lane], in[24][lane] = magnitude(b.hazard*s.step>>5), magnitude(b.unrest*s.step>>4)
		in[20][lane], in[21][lane] = int16(b.wasNonzero*unit), int16(b.aboveNonzero*unit)

		// The mean, fitted for gain and shift.
		gain, shift := mean*int32(b.factors[0])>>12, (slopeX*int32(b.factors[1])+slopeY*int32(b.factors[2]))>>12
		base := mean + gain
		values.Base[lane], in[1][lane], in[30][lane] = int32(int16(base)), int16(base), int16(shift)
		terms[1][lane], terms[3][lane], terms[4][lane] = within(base, 2*unit), int16(gain), int16(shift)
		in[17][lane], in[18][lane], in[25][lane] = b.aboveMiss, b.aboveUsual, b.dcActivity

		in[7][lane], in[8][lane], in[9][lane] = int16(b.recentValue>>1), int16(b.recentMiss>>1), int16(b.recentChange>>1)
		in[10][lane], in[11][lane] = int16(b.recentFromLast>>1), int16(b.recentUsual>>1)
		doubt := s.step + b.recentChange + overMiss + 2*usual
		terms[0][lane] = within(base, doubt)

		l, r := &s.blocks[x-1], &s.blocks[x+1]
		in[12][lane], in[13][lane] = int16((l.recentMiss+r.recentMiss)>>2), int16((l.recentValue+r.recentValue)>>2)
		in[31][lane] = int16((l.recentUsual + r.recentUsual) >> 2)

		// How far the edges are from those of the neighbours.
		west, east := &l.across[s.v], &r.across[s.v]
		sideways := west[0] - west[1] + pair(1-2*s.oddU)*(east[0]+east[1]) - 2*b.across[s.v][s.oddU]
		terms[5][lane], terms[8][lane] = sideways.change(), within(int32(sideways.value()), doubt)
		in[26][lane], in[28][lane] = sideways.change(), sideways.value()

		north, own := &s.above[x].down[s.u], &b.down[s.u]
		top := north[0] - north[1] - own[0] - own[1]
		terms[6][lane], terms[9][lane] = top.change(), within(int32(top.value()), doubt)
		in[27][lane], in[29][lane] = top.change(), top.value()

		bottom := pair(1-2*s.oddV) * (b.below[s.u] - own[0] + own[1])
		terms[7][lane], terms[10][lane] = bottom.change(), within(int32(bottom.value()), doubt)

		in[22][lane], in[32][lane] = int16((s.k-1-b.latest)*unit), int16(b.nonzero*unit)
		t.count[lane], t.open[lane] = b.count, -1
		guide := s.guides[b.guide].miss
		in[23][lane], terms[11][lane] = guide, guide
	}
}

// absorbTwin adds values that have been coded to their blocks.
//
//lanes:kernel
func absorbTwin(s *batch, t *notes, values *mixture.Block, n int) {
	for lane := range min(n, nn.Lanes) {
		x, value, mean, usual := t.x[lane], values.Value[lane]*s.step, t.mean[lane], t.usual[lane]
		miss, change := value-values.Mean[lane], value-mean
		e := &s.here[x]
		e.value, e.miss = int16(value), int16(miss)

		// A block that has ended tells its neighbours that it has nothing more.
		b := &s.blocks[x]
		b.recentValue = (b.recentValue + abs(value) - b.recentValue>>2) & t.open[lane]
		b.recentMiss = (b.recentMiss + abs(miss) - b.recentMiss>>2) & t.open[lane]
		b.recentUsual += usual - b.recentUsual>>2
		b.recentChange += abs(change) - b.recentChange>>2
		b.recentFromLast += abs(value-values.First[lane]) - b.recentFromLast>>2
		b.totalMiss, b.totalChange, b.totalUsual = b.totalMiss+abs(miss), b.totalChange+abs(change), b.totalUsual+usual
		nonzero := min(abs(value), 1)
		b.latest, b.nonzero = max(b.latest, -nonzero&s.k), b.nonzero+nonzero

		b.across[s.v][s.oddU] += pairOf(value*s.weightU>>edgeShift, change*s.weightU>>edgeShift)
		b.down[s.u][s.oddV] += pairOf(value*s.weightV>>edgeShift, change*s.weightV>>edgeShift)

		rest := value - values.Base[lane]
		b.own[0].add(change, mean)
		b.own[1].add(rest, t.slopeX[lane])
		b.own[2].add(rest, t.slopeY[lane])
	}
}
