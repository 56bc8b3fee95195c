package residual

import (
	"math"
	"slices"

	"github.com/edged/edged/internal/nn"
)

const (
	// fitSamples is about how many samples a fit looks at.
	fitSamples = 8 << 10
	// missWeight is how much a miss adds to the activity in the second round.
	missWeight = 1600
	// fitChunk is how many Vecs of features nn.Dot can sum without overflow.
	fitChunk = 32
	// ridge pulls a fit towards its start as hard as a few samples would.
	ridge = 2 * nn.FeatureOne * nn.FeatureOne
)

// busyTaps weigh a sample for the fit. The last is its own miss.
var busyTaps = append([]tap{step(nw, w, 400), step(ww, w, 400), step(nw, n, 400), step(ne, n, 400), step(n2, n, 400)}, misses(value, 0, here)...)

// fit finds the linear predictor for plane p by weighted least squares, on a
// sample of its diagonals. A sample counts less where the picture is busy, and
// in the second round also where the first round missed it.
func (s *sweep) fit(p int) predictor {
	start := stages[stageOf(p)].linear
	linear := predictor{relative: s.canRelate(p) && s.followsFirst(p), drawn: s.looksDrawn(p)}
	for _, t := range start {
		linear.weights = append(linear.weights, t.weight)
	}
	s.begin(p, linear)
	s.layPlane()
	taps := s.stencil(append(slices.Clip(start), step(here, w, 0)), p)
	busy := s.magnitude(busyTaps, p, nn.MinActivity)
	for round := range 2 {
		every := max(1, s.tile.Width*s.tile.Height/(fitSamples>>(2-2*round))) | 1
		linear.weights = solve(s.gram(&taps, &busy, every), start)
		s.begin(p, linear)
		busy.Weights[len(busy.Weights)-1] = missWeight
	}
	return linear
}

// followsFirst reports whether plane p is smoother with the first taken from it.
func (s *sweep) followsFirst(p int) bool {
	own, first := s.tile.Planes[p].Pix, s.tile.Planes[0].Pix
	var alone, relative int32
	for i := 1; i < len(own); i += len(own)/1024 | 1 {
		step := int32(own[i]) - int32(own[i-1])
		less := step - int32(first[i]) + int32(first[i-1])
		alone, relative = alone+nn.Log2(1+max(step, -step)), relative+nn.Log2(1+max(less, -less))
	}
	return relative < alone
}

// looksDrawn reports whether the sharp edges of plane p often lead back to the
// value before the last edge, with the row above agreeing.
func (s *sweep) looksDrawn(p int) bool {
	pix, width := s.tile.Planes[p].Pix, s.tile.Width
	var edges, repeats int
	for y := 1; y < s.tile.Height; y += 8 {
		above, last := pix[(y-1)*width:][:width], pix[y*width]
		var recent [2]uint16
		for x, v := range pix[y*width:][:width] {
			if step := int(v) - int(last); step*step > 16*16 {
				if edges++; above[x] == v && recent[1] == v {
					repeats++
				}
				recent = [2]uint16{v, recent[0]}
			}
			last = v
		}
	}
	return repeats > 4+edges/50
}

// layPlane fills the value sheet with samples as coarse as the decoder's will be.
func (s *sweep) layPlane() {
	step := 2*s.plane.Tolerance + 1
	s.table = s.table[:0]
	for v := range s.plane.Max + 1 {
		s.table = append(s.table, s.cell(int32(min(v-v%step+step/2, s.plane.Max))))
	}
	lay(&s.field, s.values, s.plane.Pix, s.table)
	if !s.relative {
		return
	}
	subtract := nn.Blend{
		Stencil: nn.NewStencil([]nn.Tap{nn.Between(s.values, s.firsts), nn.Between(s.values, s.values)}),
		Weights: []int16{1 << nn.WeightShift, 0}, Low: math.MinInt16, High: math.MaxInt16,
	}
	for d := range s.diagonals {
		subtract.Apply(s.row(s.values, d), s.cells, d.at)
	}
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
		s.blends[0].Apply(s.row(s.guesses, d), s.cells, d.at)
		busy.Apply(s.activity[:lanes], s.cells, d.at)
		s.sampled = s.sampled[:used+nn.Vecs(d.n)*rows]
		taps.Features(s.sampled[used:], rows, s.cells, d.at, s.activity[:lanes])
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
