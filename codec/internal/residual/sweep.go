package residual

import (
	"math"
	"sync"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

const maxVecs = MaxHeight / nn.Lanes

// A sweep is the state of coding one tile.
type sweep struct {
	field
	tile    *Tile
	encoder entropy.Encoder
	decoder entropy.Decoder
	sampled []nn.Vec // for the fit
	table   []int16

	// For the plane in hand.
	predictor
	plane                           *Plane
	values, guesses, wholes, firsts int // where its sheets start, and the first plane's values
	noises                          int
	blends                          []placedBlend
	activityOf                      nn.Blend
	featuresOf                      nn.Stencil
	recent                          [2]int32 // the last far samples

	// For the diagonal in hand.
	features         [maxVecs * Inputs]nn.Vec
	hidden           [2][maxVecs * Hidden1]nn.Vec
	activity, slack  [MaxHeight]int16
	forecasts        [MaxHeight]nn.Forecast
	contexts, tokens [MaxHeight]uint16
}

// A placedBlend fills the sheet that starts at start.
type placedBlend struct {
	nn.Blend
	start int
}

var sweeps = sync.Pool{New: func() any { return new(sweep) }}

// Memory is about how many bytes it takes to code a tile, besides the tile.
func Memory(width, height, planes int) int64 {
	const tables = 1 << 20
	return 2*int64(new(field).size(width, height, planes)) + 6*int64(width*height*planes) + tables
}

func newSweep(t *Tile) *sweep {
	s := sweeps.Get().(*sweep)
	s.tile = t
	s.reset(t)
	return s
}

func (s *sweep) close() {
	s.tile, s.plane = nil, nil
	sweeps.Put(s)
}

// begin turns to plane p.
func (s *sweep) begin(p int, linear predictor) {
	s.predictor, s.plane, s.recent = linear, &s.tile.Planes[p], [2]int32{}
	s.values, s.guesses, s.wholes, s.noises = s.start(value, p), s.start(guess, p), s.start(whole, p), s.start(noise, p)
	s.firsts = s.start(value, 0)
	low, high := s.cell(0), s.cell(int32(s.plane.Max))
	for lane := range nn.Lanes {
		s.cells[s.start(black, p)+lane], s.cells[s.start(white, p)+lane] = low, high
	}

	for i := range s.slack {
		s.slack[i] = int16(s.plane.Tolerance)
	}

	const one = 1 << nn.WeightShift
	stage := &stages[stageOf(p)]
	predict := nn.Blend{Stencil: s.stencil(append([]tap{{a: left, b: nothing}}, stage.linear...), p), Weights: []int16{one}, Low: low, High: high}
	for _, w := range linear.weights {
		predict.Weights = append(predict.Weights, w*(one/weightOne))
	}
	addFirst := nn.Blend{
		Stencil: nn.NewStencil([]nn.Tap{nn.Above(s.guesses, s.start(zero, p)), nn.Above(s.firsts, s.start(zero, p))}),
		Weights: []int16{one, 0}, Low: low, High: high,
	}
	if linear.relative {
		predict.Low, predict.High, addFirst.Weights[1] = math.MinInt16, math.MaxInt16, one
	}
	s.blends = append(s.blends[:0],
		placedBlend{predict, s.guesses},
		placedBlend{s.magnitude(acrossTaps, p, 0), s.start(across, p)},
		placedBlend{s.magnitude(downTaps, p, 0), s.start(down, p)},
		placedBlend{s.magnitude(noiseTaps, p, 0), s.noises},
		placedBlend{addFirst, s.wholes})
	s.activityOf = s.magnitude(stage.activity, p, nn.MinActivity)
	s.featuresOf = s.stencil(stage.features, p)
}

var noBases [MaxHeight]int16

// bases returns what has been taken from a diagonal's samples to give its values.
func (s *sweep) bases(d diagonal) []int16 {
	if s.relative {
		return s.row(s.firsts, d)
	}
	return noBases[:d.lanes()]
}

// measure makes the linear guess for a diagonal, and returns the net's inputs.
func (s *sweep) measure(d diagonal) []nn.Vec {
	for i := range s.blends {
		s.blends[i].Apply(s.row(s.blends[i].start, d), s.cells, d.at)
	}
	activity := s.activity[:d.lanes()]
	s.activityOf.Apply(activity, s.cells, d.at)
	s.featuresOf.Features(s.features[:], Inputs, s.cells, d.at, activity)
	return s.features[:nn.Vecs(d.n)*Inputs]
}

// finish ends a diagonal whose values are known.
func (s *sweep) finish(d diagonal) {
	s.pad(s.values, d)
	s.pad(s.guesses, d)
	s.pad(s.noises, d)
}
