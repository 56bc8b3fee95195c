package scene

import (
	"encoding/binary"
	"image"

	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// A plane is one channel of a raster, or the DC coefficients of one component.
type plane struct {
	width, height     int
	least, most, step int32
	// load and store move part of a row of values. Only one is set.
	load, store func(x, y int, values []int16)
	old, next   *piece  // records, row by row
	misses      []int16 // if set, gets how far each value was from what was expected
}

// A plane is coded in tiles of at most this size.
const tileWidth, tileHeight = 512, 128

// The layers of a field. A change is a sample less its running mean.
const (
	layerValue = iota
	layerChange
	layerMiss
	layerMean
	layerLead // of the last picture over the mean
	layerUsualMiss
	layerGuideChange // of the plane before
	layerGuideMiss
	layerElderMiss // of the plane before that
	layers
)

// A field holds a tile by diagonals. Each row runs two samples behind the one
// above, so the samples of a diagonal lie side by side and make a batch.
type field struct {
	cells         []int16
	stride, layer int // of diagonals and of layers
	width, height int
	inputs, terms nn.Stencil
	sums          []nn.Blend
	sum, row      []int16
}

// The cells that hold constants, before the layers.
const (
	zeroAt = iota * nn.Lanes
	leastAt
	mostAt
	layersAt
)

const margin = 2

func newField(width, height int) *field {
	f := &field{stride: height + 2*margin, sum: make([]int16, nn.Vecs(height)*nn.Lanes), row: make([]int16, width)}
	f.layer = (width+2*height+6*margin)*f.stride + nn.Lanes
	f.cells = make([]int16, layersAt+layers*f.layer)
	f.makeStencils()
	return f
}

// at is where a sample lies in the first layer.
func (f *field) at(x, y int) int { return layersAt + (x+2*y+3*margin)*f.stride + y + margin }

// of returns a layer, to be indexed by at.
func (f *field) of(layer int) []int16 { return f.cells[layer*f.layer:][:layersAt+f.layer] }

// The inputs of a plane's net: the stencil's, the sums, and then the constants.
const (
	planeInputs = 32
	planeTaps   = 19
	planeSums   = 10
	planeTerms  = 24
)

func (f *field) makeStencils() {
	type place = image.Point
	var (
		o, w, n, e, s  = place{}, place{X: -1}, place{Y: -1}, place{X: 1}, place{Y: 1}
		nw, ne, ww, up = n.Add(w), n.Add(e), w.Add(w), n.Add(n)
	)
	offset := func(layer int, p place) int { return layer*f.layer + f.at(p.X, p.Y) - f.at(0, 0) }
	across := func(layer int, a, b place) nn.Tap { return nn.Between(offset(layer, a), offset(layer, b)) }
	whole := func(layer int, p place) nn.Tap { return nn.Above(offset(layer, p), zeroAt) }
	fromLast := func(p place) nn.Tap { return nn.Between(offset(layerChange, p), offset(layerLead, p)) }
	all := func(layer int, places ...place) (taps []nn.Tap) {
		for _, p := range places {
			taps = append(taps, whole(layer, p))
		}
		return taps
	}
	slopes := func(layer int) []nn.Tap {
		return []nn.Tap{across(layer, w, nw), across(layer, n, nw), across(layer, n, ne), across(layer, w, n), across(layer, w, ww), across(layer, n, up)}
	}

	f.inputs = nn.NewStencil([]nn.Tap{
		across(layerValue, w, nw), across(layerValue, n, nw), across(layerValue, n, ne),
		across(layerChange, w, nw), across(layerChange, n, nw), across(layerChange, n, ne), across(layerChange, w, n),
		whole(layerMiss, w), whole(layerMiss, n), whole(layerMiss, ne),
		whole(layerUsualMiss, o), whole(layerLead, o), across(layerMean, o, w), across(layerMean, o, n),
		whole(layerGuideMiss, o), nn.Between(offset(layerGuideChange, o), offset(layerLead, o)), whole(layerElderMiss, o),
		nn.Above(offset(layerValue, n), leastAt), nn.Above(offset(layerValue, n), mostAt),
	})
	for _, taps := range [planeSums][]nn.Tap{
		all(layerMiss, w, n, nw, ne, ww, up),
		all(layerMiss, ww.Add(n), up.Add(w), up.Add(e), up.Add(e).Add(e)),
		{fromLast(w), fromLast(n), fromLast(nw), fromLast(ne)},
		all(layerChange, w, n, nw, ne),
		slopes(layerChange), slopes(layerValue),
		all(layerUsualMiss, w, n, nw, ne), all(layerUsualMiss, e, s, s.Add(w), s.Add(e)),
		all(layerGuideMiss, w, n, e, s),
		{across(layerLead, o, w), across(layerLead, o, n), across(layerLead, o, e), across(layerLead, o, s)},
	} {
		sum := nn.Blend{Stencil: nn.NewStencil(taps), High: 1<<15 - 1, Absolute: true}
		for range taps {
			sum.Weights = append(sum.Weights, 1<<nn.WeightShift/2)
		}
		f.sums = append(f.sums, sum)
	}
	f.terms = nn.NewStencil([]nn.Tap{
		across(layerChange, w, n), across(layerChange, nw, n), across(layerChange, ne, n), across(layerChange, ww, w), across(layerChange, up, n), whole(layerChange, n),
		across(layerMean, w, o), across(layerMean, n, o), across(layerMean, e, o), across(layerMean, s, o),
		across(layerMean, nw, n), across(layerMean, ne, n), across(layerMean, up, n),
		whole(layerLead, o), whole(layerLead, w), whole(layerLead, n), whole(layerLead, e), whole(layerLead, s),
		whole(layerMiss, w), whole(layerMiss, n),
		whole(layerGuideMiss, o), across(layerGuideChange, o, w), across(layerGuideChange, o, n), whole(layerElderMiss, o),
	})
}

// A tiler codes planes of one size, in which each guides the next.
type tiler struct {
	*field
	age    int
	motion *motion // may be nil
}

// codePlanes codes some rows of planes, each with its model.
func codePlanes(planes []*plane, models []*mixture.Model, top, bottom, age int, moved *motion) {
	width, height := planes[0].width, bottom-top
	cols, rows := ceilDiv(width, tileWidth), ceilDiv(height, tileHeight)
	t := tiler{newField(ceilDiv(width, cols), ceilDiv(height, rows)), age, moved}
	for row := range rows {
		for col := range cols {
			area := image.Rect(share(width, col, cols), top+share(height, row, rows), share(width, col+1, cols), top+share(height, row+1, rows))
			t.width, t.height = area.Dx(), area.Dy()
			for i, p := range planes {
				t.guide(i == 0)
				t.load(p, area)
				t.code(p, models[i])
				t.store(p, area)
			}
		}
	}
}

// guide keeps what the plane before has shown, unless there is none.
func (f *field) guide(none bool) {
	layer := func(n int) []int16 { return f.of(n)[layersAt:] }
	if none {
		clear(f.cells[layersAt+layerGuideChange*f.layer:])
	} else {
		copy(layer(layerElderMiss), layer(layerGuideMiss))
		copy(layer(layerGuideMiss), layer(layerMiss))
		copy(layer(layerGuideChange), layer(layerChange))
	}
	clear(layer(layerChange))
	clear(layer(layerMiss))
}

// load fills in what the scene knows of an area and its margin, and an encoder's values.
func (t *tiler) load(p *plane, area image.Rectangle) {
	for lane := range nn.Lanes {
		t.cells[leastAt+lane], t.cells[mostAt+lane] = int16(p.least*p.step), int16(p.most*p.step)
	}
	values, means, leads, misses := t.of(layerValue), t.of(layerMean), t.of(layerLead), t.of(layerUsualMiss)
	for y := -margin; y <= t.height; y++ {
		at := t.at(-margin, y)
		for x := -margin; x < t.width+margin; {
			// One vector holds to the end of its block.
			from := image.Pt(area.Min.X+x, area.Min.Y+y)
			run := t.width + margin - x
			if t.motion != nil {
				run = min(run, motionBlock-from.X&(motionBlock-1))
				from = from.Add(t.motion.at(from))
			}
			records := p.old.Row(min(max(from.Y, 0), p.height-1))
			for i := range run {
				r := readRecord(records[min(max(from.X+i, 0), p.width-1)*recordBytes:])
				values[at], means[at], leads[at], misses[at] = int16(r.mean), int16(r.mean), int16(r.last-r.mean), int16(r.miss)
				at += t.stride
			}
			x += run
		}
		if p.load != nil && y >= 0 && y < t.height {
			p.load(area.Min.X, area.Min.Y+y, t.row[:t.width])
			for x, v := range t.row[:t.width] {
				values[t.at(x, y)] = v
			}
		}
	}
}

func (t *tiler) code(p *plane, m *mixture.Model) {
	m.SetRange(p.least, p.most, p.step)
	values, changes, misses, means, leads := t.of(layerValue), t.of(layerChange), t.of(layerMiss), t.of(layerMean), t.of(layerLead)
	west, north := -t.stride, -2*t.stride-1
	// A margin takes the change of the nearest sample that has been coded.
	extend := func(from int, to ...int) {
		for _, at := range to {
			at += from
			values[at], changes[at], misses[at] = means[at]+changes[from], changes[from], misses[from]
		}
	}
	constants := [...]nn.Vec{splat(nn.InputOne), splat(ageInput(t.age)), splat(int16(nn.Log2(p.step)/4 - 192))}
	for diagonal := range t.width + 2*(t.height-1) {
		top, bottom := max(diagonal-t.width+2, 0)/2, min(diagonal/2+1, t.height)
		if top >= bottom {
			continue // the tile is one sample wide
		}
		n, first := bottom-top, t.at(diagonal-2*top, top)
		m.Begin(n)
		t.inputs.Differences(m.Inputs, planeInputs, t.cells, first)
		t.terms.Differences(m.Terms, planeTerms, t.cells, first)
		sum := t.sum[:nn.Vecs(n)*nn.Lanes]
		for j := range t.sums {
			t.sums[j].Apply(sum, t.cells, first)
			for b := range nn.Vecs(n) {
				m.Inputs[b*planeInputs+planeTaps+j] = nn.Vec(sum[b*nn.Lanes:])
			}
		}
		// A weight is never exact, so no term may be much larger than the misses around.
		for b := range nn.Vecs(n) {
			var limit nn.Vec
			for lane, miss := range &m.Inputs[b*planeInputs+planeTaps] {
				limit[lane] = magnitude(int32(miss) + p.step)
			}
			nn.Clamp(m.Terms[b*planeTerms:][:planeTerms], &limit)
		}
		nn.Logs(m.Inputs, int16(max(p.step/2, 1)))
		for b := range nn.Vecs(n) {
			copy(m.Inputs[b*planeInputs+planeTaps+planeSums:], constants[:])
		}
		for i := range m.Blocks {
			b, at := &m.Blocks[i], first+i*nn.Lanes
			guess(b, &surroundings{vec(values, at), vec(values, at+west), vec(changes, at+west), vec(changes, at+north), vec(means, at), vec(leads, at)}, b.Len)
		}
		m.Predict()
		for i := range m.Blocks {
			b, at := &m.Blocks[i], first+i*nn.Lanes
			values, changes, misses, means := vec(values, at), vec(changes, at), vec(misses, at), vec(means, at)
			for lane := range min(b.Len, nn.Lanes) {
				v := m.Code(b, lane) * p.step
				values[lane], changes[lane], misses[lane] = int16(v), int16(v)-means[lane], int16(v-b.Mean[lane])
			}
		}
		m.End()
		if top == 0 {
			extend(first, north, north-west, north-2*west, 2*north-west)
		}
		if diagonal-2*top == t.width-1 {
			extend(first, -west, -2*west)
		}
		if diagonal == 2*(bottom-1) {
			extend(first+n-1, west, 2*west, west-north, 2*west-north)
		}
	}
}

func vec(layer []int16, at int) *nn.Vec { return (*nn.Vec)(layer[at:]) }

// surroundings are the cells that the first guesses at a block of samples come from.
type surroundings struct{ value, west, westChange, northChange, mean, lead *nn.Vec }

//lanes:kernel
func guessTwin(b *mixture.Block, s *surroundings, n int) {
	for lane := range min(n, nn.Lanes) {
		mean := int32(s.mean[lane])
		b.Base[lane] = mean + (int32(s.westChange[lane])+int32(s.northChange[lane]))>>1
		b.First[lane], b.Second[lane], b.Value[lane] = mean+int32(s.lead[lane]), int32(s.west[lane]), int32(s.value[lane])
	}
}

// store writes an area's next records, and a decoder's values.
func (t *tiler) store(p *plane, area image.Rectangle) {
	values, misses, means, usual := t.of(layerValue), t.of(layerMiss), t.of(layerMean), t.of(layerUsualMiss)
	meanRate, missRate := rates(t.age, planeMemory)
	perStep := 1 << 24 / int64(p.step)
	for y := range t.height {
		start := (area.Min.Y+y)*p.width + area.Min.X
		p.next.Edit(area.Min.Y+y, func(row []byte) {
			records, at := row[area.Min.X*recordBytes:][:t.width*recordBytes], t.at(0, y)
			for x := range t.row[:t.width] {
				v := int32(values[at])
				lag, miss := follow(means[at], v, meanRate)-v, follow(usual[at], size(misses[at]), missRate)
				binary.LittleEndian.PutUint32(records[x*recordBytes:][:recordBytes], word(v, shorten(abs(lag)), lag, shorten(miss)))
				t.row[x] = int16((int64(v)*perStep + 1<<23) >> 24)
				at += t.stride
			}
		})
		if p.store != nil {
			p.store(area.Min.X, area.Min.Y+y, t.row[:t.width])
		}
		for x := 0; x < t.width && p.misses != nil; x++ {
			p.misses[start+x] = misses[t.at(x, y)]
		}
	}
}

// The running means of samples, and of AC coefficients, reach back about so many pictures.
const planeMemory, acMemory = 4, 12

// rates returns how far a running mean and miss move towards a new picture's,
// in 1/256. They are plain means until they have so many pictures behind them.
func rates(age int, memory int32) (mean, miss int32) {
	return 256 / min(int32(age)+1, memory), 256 / min(int32(age), memory)
}

func ageInput(age int) int16 { return int16(2 * nn.InputOne / age) }

func splat(v int16) (row nn.Vec) {
	for i := range row {
		row[i] = v
	}
	return row
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// share is where part i of n starts.
func share(size, i, n int) int { return int(int64(size) * int64(i) / int64(n)) }
