package residual

import (
	"math"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

// An Example is one sample as a net sees it in training.
type Example struct {
	Features [Inputs]int16
	// The sample lies between Low and High, in units of the activity from the
	// guess. At an end of the range, that side is infinite.
	Low, High float32
}

// Examples passes about one in every so many samples of t to keep.
func Examples(t *Tile, every int, keep func(stage int, e *Example)) {
	s := newSweep(t)
	defer s.close()
	var e Example
	skip := 0
	for p := range t.Planes {
		s.begin(p, s.fit(p))
		half, most := float32(int(1)<<s.up)/2, int32(s.plane.Max)
		for d := range s.diagonals {
			features := s.measure(d)
			for i := range d.n {
				v := int32(s.plane.Pix[(d.y+i)*t.Width+d.x-skew*i])
				s.cells[s.values+d.at+i] = s.cell(v) - s.bases(d)[i]
				if skip++; skip%every != 0 {
					continue
				}
				for row := range e.Features {
					e.Features[row] = features[i/nn.Lanes*Inputs+row][i%nn.Lanes]
				}
				miss, activity := float32(s.cell(v))-float32(s.cells[s.wholes+d.at+i]), float32(s.activity[i])
				e.Low, e.High = (miss-half)/activity, (miss+half)/activity
				switch v {
				case 0:
					e.Low = float32(math.Inf(-1))
				case most:
					e.High = float32(math.Inf(1))
				}
				keep(stageOf(p), &e)
			}
			s.finish(d)
		}
	}
}

// Counts are how often each token occurs in each context of each stage.
type Counts [Stages][Contexts][entropy.Tokens]uint64

// Count adds the tokens that code t to counts.
func (m *Model) Count(t *Tile, counts *Counts) {
	s := newSweep(t)
	defer s.close()
	for p := range t.Planes {
		s.encode(p, s.fit(p), m.nets()[stageOf(p)], func(contexts, tokens []uint16) {
			for i, context := range contexts {
				counts[stageOf(p)][context][tokens[i]]++
			}
		})
	}
	s.encoder.Finish(nil) // drops the plain bits
}

// Describe returns the distribution that a context stands for: the scale of
// the logistic, how far its mean lies from the centre, and the tail output. At
// an edge the mean lies outside the range; elsewhere it lies towards rank 1.
func Describe(context int) (scale, mean, tail float64, edge bool) {
	place, level := context%nn.Places, context/nn.Places/nn.Tails
	scale = math.Exp2((float64(level)+0.5)/nn.LevelsPerOctave + nn.LeastScale)
	tail = float64(context/nn.Places%nn.Tails) + 0.5
	if place < nn.InnerPlaces {
		return scale, (float64(place) + 0.5) / (1 << nn.MeanBits), tail, false
	}
	return scale, scale*math.Exp2(float64(place-nn.InnerPlaces)-0.5) - 0.5, tail, true
}
