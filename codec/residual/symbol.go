package residual

import "github.com/edged/edged/internal/nn"

// A context is a scale level, a place and a tail class.
const (
	levelsPerOctave = 4
	levels          = 64
	leastScaleLog2  = -4

	// The first places tell how far the mean is from a whole value. The others
	// are for a mean at the end of the range, and tell how far beyond it lies.
	innerPlaces = 4
	places      = 8

	tails = 3

	// Contexts is the number of rANS tables in a stage.
	Contexts = levels * places * tails
)

// A forecast is where a sample's distribution lies.
type forecast struct {
	centre int32 // the likeliest value
	flip   int32 // -1 if the next likeliest lies below it, else 0
	slack  int32 // the sample's tolerance
}

// forecast turns the net's outputs into forecasts and contexts.
func (s *sweep) forecast(d diagonal, outputs []nn.Vec) {
	most, finer := int32(s.plane.Max), (fraction-s.up)%4
	guesses := s.field[s.guesses+d.at:][:d.n]
	levelBias := -(leastScaleLog2 + int32(s.up)) * nn.Log2One
	for i, guess := range guesses {
		i %= MaxHeight
		vec, lane := i/nn.Lanes, i%nn.Lanes
		out := (*[Outputs]nn.Vec)(outputs[vec*Outputs:])
		shift := int32(out[OutMean][lane]) * int32(s.activity[i]) >> (outputShift - finer)
		mean := (int32(guess)-s.origin)<<finer + shift
		scale := int32(out[OutScale][lane])>>(outputShift-7) + int32(s.features[vec*Inputs+Inputs-1][lane]) + levelBias

		f := forecast{centre: min(max((mean+1<<(fraction-1))>>fraction, 0), most)}
		off := mean - f.centre<<fraction
		f.flip = off >> 31
		place := off ^ f.flip
		if s.plane.Tolerance > 0 && !s.exactAt(d.x-skew*i, d.y+i) {
			f.slack, place = int32(s.plane.Tolerance), 0
			scale -= nn.Log2(2*f.slack + 1)
		}
		if f.centre <= f.slack {
			place = edgePlace(-off, scale, f.slack)
		} else if f.centre >= most-f.slack {
			place = edgePlace(off, scale, f.slack)
		}
		level := min(max(scale*levelsPerOctave>>7, 0), levels-1)
		tail := min(max(int32(out[OutTail][lane])>>outputShift, 0), tails-1)
		s.forecasts[i], s.contexts[i] = f, uint16((level*tails+tail)*places+place)
	}
}

func (s *sweep) exactAt(x, y int) bool {
	return s.tile.Exact != nil && s.tile.Exact[y/CellSide*((s.tile.Width+CellSide-1)/CellSide)+x/CellSide]
}

// edgePlace grades how far the mean lies beyond the centre, against the scale.
func edgePlace(beyond, scale, slack int32) int32 {
	beyond += (2*slack + 1) << (fraction - 1)
	ratio := nn.Log2(max(beyond, 1)) - nn.Log2(2*slack+1) - (fraction+leastScaleLog2)*nn.Log2One - scale
	return innerPlaces + min(max(ratio>>7+1, 0), places-innerPlaces-1)
}

// room is how many steps the range allows below and above the centre.
func (f forecast) room(most int32) (below, above int32) {
	below, above = f.centre, most-f.centre
	if f.slack > 0 {
		below, above = (below+f.slack)/(2*f.slack+1), (above+f.slack)/(2*f.slack+1)
	}
	return below, above
}

// toSymbols numbers each sample by its distance from the centre: 0 there, then
// alternating sides, and on along one side once the other has run out.
func (s *sweep) toSymbols(d diagonal) {
	pix, at, next := s.plane.Pix, d.y*s.tile.Width+d.x, s.tile.Width-skew
	values, most := s.field[s.values+d.at:][:d.n], int32(s.plane.Max)
	for i, f := range s.forecasts[:len(values)] {
		v := int32(pix[at])
		steps := v - f.centre
		if f.slack > 0 {
			steps = (steps + (f.slack ^ steps>>31 - steps>>31)) / (2*f.slack + 1)
			v = min(max(f.centre+steps*(2*f.slack+1), 0), most)
			pix[at] = uint16(v)
		}
		values[i] = s.cell(v)
		away := -(steps ^ f.flip - f.flip)
		s.symbols[i] = uint16(min(away<<1^away>>31, max(steps, -steps)+min(f.room(most))))
		at += next
	}
}

// fromSymbols is the inverse of toSymbols. It keeps forged samples in range.
func (s *sweep) fromSymbols(d diagonal) {
	pix, at, next := s.plane.Pix, d.y*s.tile.Width+d.x, s.tile.Width-skew
	values, most := s.field[s.values+d.at:][:d.n], int32(s.plane.Max)
	for i, f := range s.forecasts[:len(values)] {
		symbol := int32(s.symbols[i])
		steps := -(symbol>>1 ^ -(symbol & 1))
		steps = steps ^ f.flip - f.flip
		if below, above := f.room(most); symbol > 2*min(below, above) {
			if steps = symbol - below; above < below {
				steps = above - symbol
			}
		}
		v := min(max(f.centre+steps*(2*f.slack+1), 0), most)
		pix[at], values[i] = uint16(v), s.cell(v)
		at += next
	}
}
