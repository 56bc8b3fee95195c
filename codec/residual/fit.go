package residual

import (
	"math"
	"slices"

	"github.com/edged/edged/internal/nn"
)

const (
	// A linear predictor's weights travel as multiples of 1/weightOne.
	weightOne = 256
	maxWeight = 4 * weightOne

	// fitSamples is about how many samples a fit looks at.
	fitSamples = 12 << 10
	// fitChunk is how many Vecs of features nn.Dot can sum without overflow.
	fitChunk = 32
	// ridge pulls a fit towards its start as hard as a few samples would.
	ridge = 2 * nn.FeatureOne * nn.FeatureOne
)

// fit finds the linear predictor for plane p by weighted least squares, on a
// sample of its diagonals. A sample counts less where the picture is busy, and
// in the second round also where the first round missed it.
func (s *sweep) fit(p int) []int16 {
	linear := stages[stageOf(p)].linear
	weights := make([]int16, len(linear))
	for i, t := range linear {
		weights[i] = t.weight
	}
	s.begin(p, weights)
	s.layPlane()
	taps := s.stencil(slices.Concat(linear, ownTarget))
	busy := s.magnitude(slopeTaps, leastActivity)
	for round := range 2 {
		every := max(1, s.tile.Width*s.tile.Height/(fitSamples>>(2-2*round))) | 1
		weights = solve(s.gram(&taps, &busy, every), linear)
		s.begin(p, weights)
		busy.Weights[len(busy.Weights)-1] = 2000
	}
	// Spare lanes have left guesses outside the tile, where the decoder has none.
	clear(s.field[s.guesses:][:s.sheetSize])
	return weights
}

// layPlane fills the value sheet with samples as coarse as the decoder's will be.
func (s *sweep) layPlane() {
	step, most := int32(2*s.plane.Tolerance+1), int32(s.plane.Max)
	if step == 1 {
		lay(s, s.values, s.plane.Pix, func(v uint16) int16 { return s.cell(int32(v)) })
		return
	}
	lay(s, s.values, s.plane.Pix, func(v uint16) int16 { return s.cell(min(int32(v)/step*step+step/2, most)) })
}

// gram sums the products of the scaled taps over every so many diagonals. Only
// the lower triangle is filled.
func (s *sweep) gram(taps *nn.Stencil, busy *nn.Blend, every int) [][]int64 {
	rows := taps.Len() + 1
	sums := make([][]int64, taps.Len())
	for i := range sums {
		sums[i] = make([]int64, i+1)
	}
	s.sampled = slices.Grow(s.sampled[:0], (fitChunk+maxVecs)*rows)
	add := func() {
		for i, row := range sums {
			for j := range row {
				row[j] += int64(nn.Dot(s.sampled, rows, i, j))
			}
		}
		s.sampled = s.sampled[:0]
	}
	count := 0
	for d := range s.diagonals {
		// The ends of a diagonal have neighbours outside the tile.
		d.at, d.n = d.at+reach, d.n-reach-1
		if count++; d.n <= 0 || count%every != 0 {
			continue
		}
		lanes, used := d.lanes(), len(s.sampled)
		s.predict.Apply(s.field[s.guesses+d.at:][:lanes], s.field, d.at)
		busy.Apply(s.activity[:lanes], s.field, d.at)
		s.sampled = s.sampled[:used+nn.Vecs(d.n)*rows]
		taps.Features(s.sampled[used:], rows, s.field, d.at, s.activity[:lanes])
		for i := len(s.sampled) - rows; i < len(s.sampled); i++ {
			clear(s.sampled[i][nn.Lanes-(lanes-d.n):])
		}
		if len(s.sampled) >= fitChunk*rows {
			add()
		}
	}
	add()
	return sums
}

// solve returns the weights that best give the last tap of gram from the
// others. Each product is rounded by itself, since a fused multiply-add would
// make the weights, and so the stream, depend on the processor.
func solve(gram [][]int64, start []tap) []int16 {
	size := len(start)
	rows := make([][]float64, size)
	for i := range rows {
		rows[i] = make([]float64, size+1)
		for j := range size {
			rows[i][j] = float64(gram[max(i, j)][min(i, j)])
		}
		rows[i][i] += ridge
		rows[i][size] = float64(gram[size][i] + ridge/weightOne*int64(start[i].weight))
	}
	// The matrix is positive definite, so elimination needs no pivoting.
	for i, pivot := range rows {
		for _, row := range rows[i+1:] {
			factor := row[i] / pivot[i]
			for j := i; j <= size; j++ {
				row[j] -= float64(factor * pivot[j])
			}
		}
	}
	// Rounding each weight before the next lets the later ones make up for it.
	weights := make([]int16, size)
	for i, row := range slices.Backward(rows) {
		rest := float64(row[size] * weightOne)
		for j := i + 1; j < size; j++ {
			rest -= float64(row[j] * float64(weights[j]))
		}
		weights[i] = int16(min(max(math.Round(rest/row[i]), -maxWeight), maxWeight))
	}
	return weights
}
