package residual

import (
	"math"
	"math/bits"
	"sync"

	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/internal/nn"
)

const (
	// skew is how many samples each row runs behind the one above it.
	skew = 2
	// reach is the most rows, and margin the most diagonals, that a tap spans.
	reach  = 3
	margin = reach * skew
	// fraction is the most bits that a sheet keeps below the samples' unit.
	fraction = 3
	// leastActivity is added to every activity, for the noise of rounding.
	leastActivity = nn.MinActivity

	constantCells = 3 * nn.Lanes
	maxVecs       = MaxHeight / nn.Lanes
)

// A sweep is the state of coding one tile.
//
// All sheets lie in one field, a diagonal after the other, so that neighbouring
// lanes are neighbouring cells and each tap is a fixed offset.
type sweep struct {
	tile      *Tile
	field     []int16
	stride    int   // cells to a diagonal
	sheetSize int   // cells to a sheet
	up        uint  // a sample v is held as v<<up + origin
	origin    int32 // centres the samples on zero

	// For the plane in hand.
	plane             *Plane
	values, guesses   int // where its two sheets start
	noises            int
	predict, runs     nn.Blend
	activityOf        nn.Blend
	featureStencil    nn.Stencil
	index             int
	encoder           entropy.Encoder
	decoder           entropy.Decoder
	sampled           []nn.Vec
	features          [maxVecs * Inputs]nn.Vec
	hidden            [2][maxVecs * Inputs]nn.Vec
	activity          [MaxHeight]int16
	forecasts         [MaxHeight]forecast
	contexts, symbols [MaxHeight]uint16
}

var sweeps = sync.Pool{New: func() any { return new(sweep) }}

func fieldShape(width, height, planes int) (stride, sheetSize, cells int) {
	stride = reach + height + reach
	// The last Vec of a diagonal runs over into the next one, which is harmless
	// only if the diagonal has room for it.
	stride += nn.Lanes - 1
	sheetSize = (width + skew*(height-1) + 2*margin + 1) * stride
	return stride, sheetSize, constantCells + (2*planes+2)*sheetSize
}

// Memory is about how many bytes it takes to code a tile, besides the tile.
func Memory(width, height, planes int) int64 {
	_, _, cells := fieldShape(width, height, planes)
	return 2*int64(cells) + 6*int64(width*height*planes) + 1<<20
}

func newSweep(t *Tile) *sweep {
	s := sweeps.Get().(*sweep)
	var cells, most int
	s.tile = t
	s.stride, s.sheetSize, cells = fieldShape(t.Width, t.Height, len(t.Planes))
	s.field = append(s.field[:0], make([]int16, cells)...)
	for _, p := range t.Planes {
		most = max(most, p.Max)
	}
	s.up = uint(min(fraction, 16-bits.Len(uint(most))))
	s.origin = -int32((most<<s.up + 1) / 2)
	if t.Guide != nil {
		var levels [256]int16
		for g := range levels {
			levels[g] = int16(int32(g*t.Planes[0].Max<<s.up/255) + s.origin)
		}
		lay(s, s.start(guide), t.Guide, func(g uint8) int16 { return levels[g] })
	}
	return s
}

func (s *sweep) close() {
	s.tile, s.plane = nil, nil
	sweeps.Put(s)
}

// lay copies a picture into the sheet that starts at start. It takes a few rows
// at a time, so that both sides stay in the cache.
func lay[T uint8 | uint16](s *sweep, start int, pix []T, convert func(T) int16) {
	const rows, columns = 16, 64
	width, height, stride := s.tile.Width, s.tile.Height, s.stride
	for y0 := 0; y0 < height; y0 += rows {
		for x0 := 0; x0 < width; x0 += columns {
			for y := y0; y < min(y0+rows, height); y++ {
				at := start + s.position(x0, y)
				for _, v := range pix[y*width+x0 : y*width+min(x0+columns, width)] {
					s.field[at] = convert(v)
					at += stride
				}
			}
		}
	}
}

// position is where a sample lies within any sheet.
func (s *sweep) position(x, y int) int { return (margin+x+skew*y)*s.stride + reach + y }

// start is where a sheet lies in the field, seen from the plane in hand.
func (s *sweep) start(of sheet) int {
	switch {
	case of >= zero:
		return int(of-zero) * nn.Lanes
	case of >= guide:
		return constantCells + int(of-guide)*s.sheetSize
	default:
		return constantCells + (2+2*(s.index-int(of)/2)+int(of)%2)*s.sheetSize
	}
}

func (s *sweep) stencil(taps []tap) nn.Stencil {
	offset := func(c cell) int { return s.start(c.sheet) + (c.dx+skew*c.dy)*s.stride + c.dy }
	placed := make([]nn.Tap, len(taps))
	for i, t := range taps {
		if placed[i] = nn.Between(offset(t.a), offset(t.b)); t.b.sheet >= zero {
			placed[i] = nn.Above(offset(t.a), s.start(t.b.sheet))
		}
	}
	return nn.NewStencil(placed)
}

// magnitude blends the sizes of taps, and adds least.
func (s *sweep) magnitude(taps []tap, least int16) nn.Blend {
	b := nn.Blend{Stencil: s.stencil(taps), Bias: int32(least) << nn.WeightShift, Low: least, High: math.MaxInt16, Absolute: true}
	for _, t := range taps {
		b.Weights = append(b.Weights, t.weight)
	}
	return b
}

func (s *sweep) cell(sample int32) int16 { return int16(sample<<(s.up%16) + s.origin) }

// begin turns to plane p, whose linear predictor has the given weights.
func (s *sweep) begin(p int, weights []int16) {
	s.index, s.plane = p, &s.tile.Planes[p]
	s.values, s.guesses, s.noises = s.start(value), s.start(guess), s.start(noise)
	low, high := s.cell(0), s.cell(int32(s.plane.Max))
	for lane := range nn.Lanes {
		s.field[s.start(black)+lane], s.field[s.start(white)+lane] = low, high
	}
	stage := &stages[stageOf(p)]
	s.predict = nn.Blend{
		Stencil: s.stencil(append([]tap{{a: left, b: theZero}}, stage.linear...)),
		Weights: []int16{1 << nn.WeightShift}, Low: low, High: high,
	}
	for _, w := range weights {
		s.predict.Weights = append(s.predict.Weights, w*(1<<nn.WeightShift/weightOne))
	}
	s.runs = s.magnitude(noiseTaps, 0)
	s.activityOf = s.magnitude(stage.activity, leastActivity)
	s.featureStencil = s.stencil(stage.features)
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
func (s *sweep) diagonals(yield func(diagonal) bool) {
	width, height := s.tile.Width, s.tile.Height
	for t := range width + skew*(height-1) {
		first, last := max(0, (t-width+skew)/skew), min(height-1, t/skew)
		x := t - skew*first
		if first <= last && !yield(diagonal{x, first, s.position(x, first), last - first + 1}) {
			return
		}
	}
}

// measure makes the linear guess for a diagonal, and returns the net's inputs.
func (s *sweep) measure(d diagonal) []nn.Vec {
	lanes := d.lanes()
	s.predict.Apply(s.field[s.guesses+d.at:][:lanes], s.field, d.at)
	s.runs.Apply(s.field[s.noises+d.at:][:lanes], s.field, d.at)
	s.activityOf.Apply(s.activity[:lanes], s.field, d.at)
	s.featureStencil.Features(s.features[:], Inputs, s.field, d.at, s.activity[:lanes])
	return s.features[:lanes/nn.Lanes*Inputs]
}

// pad repeats the ends of a finished diagonal outside the tile, where the taps
// of samples on its edges fall.
func (s *sweep) pad(d diagonal) {
	for _, start := range [...]int{s.values, s.guesses, s.noises} {
		cells := s.field[start+d.at-reach:][:reach+d.n+reach]
		for i := range reach {
			cells[i], cells[reach+d.n+i] = cells[reach], cells[reach+d.n-1]
		}
	}
}
