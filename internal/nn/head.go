package nn

// The rows of a block of the residual net's outputs. The fourth only fills
// Dense's group of four.
const (
	OutMean  = iota // moves the guess, in units of the activity
	OutScale        // the binary logarithm of the logistic's scale over the activity
	OutTail         // grows with the weight of the distribution's tails
	Outputs  = 4

	// OutputOne is the output that stands for 1.
	OutputOne   = 1 << outputShift
	outputShift = 10
)

// A context is (level·Tails + tail)·Places + place.
const (
	// The levels grade the scale from 2^LeastScale up.
	Levels          = 64
	LevelsPerOctave = 4
	LeastScale      = -4

	Tails = 3

	// The inner places tell how far the mean is from a whole value. The others
	// are for a mean at an end of the range, and tell how far beyond it lies.
	InnerPlaces = 4
	Places      = 8

	// MeanBits is how many bits a mean has below the samples' unit.
	MeanBits = 3
	// NearRanks is how many ranks a Forecast's Near can cover.
	NearRanks = 16
)

// A Forecast is where a sample's distribution lies.
type Forecast struct {
	Centre uint16 // the likeliest value
	Flip   int8   // -1 if the next likeliest lies below it, else 0
	// Near is how many ranks, up to NearRanks, take turns on either side of the
	// centre in steps of 1. It is 0 where the sample has slack.
	Near uint8
}

// A Head turns the net's outputs into forecasts and contexts, for samples from
// 0 to Most that a field holds as sample<<Up + Origin.
type Head struct {
	Most, Origin, Up int32
}

// Apply does so for each of guesses, whose length is a multiple of Lanes. slack
// is how far each sample may be off.
func (h *Head) Apply(forecasts []Forecast, contexts []uint16, outputs []Vec, guesses, activity, slack []int16) {
	if n := len(guesses); n > 0 {
		outputs = outputs[:Vecs(n)*Outputs]
		n = Vecs(n) * Lanes
		head(forecasts[:n], contexts[:n], outputs, guesses[:n], activity[:n], slack[:n], h)
	}
}

func headTwin(forecasts []Forecast, contexts []uint16, outputs []Vec, guesses, activity, slacks []int16, h *Head) {
	finer := uint(MeanBits-h.Up) % 4
	for i, guess := range guesses {
		out := func(row int) int32 { return int32(outputs[i/Lanes*Outputs+row][i%Lanes]) }
		slack := int32(slacks[i])
		mean := (int32(guess)-h.Origin)<<finer + out(OutMean)*int32(activity[i])>>(outputShift-finer)
		centre := min(max((mean+1<<(MeanBits-1))>>MeanBits, 0), h.Most)
		off, step := mean-centre<<MeanBits, 2*slack+1
		// In Log2 of steps, above the least scale.
		scale := out(OutScale)>>3 + Log2(int32(activity[i])) - Log2(step) - (LeastScale+h.Up)*Log2One

		var place, near int32
		if slack == 0 {
			place, near = off^off>>31, min(2*min(centre, h.Most-centre)+1, NearRanks)
		}
		if beyond := off; centre <= slack || centre >= h.Most-slack {
			if centre <= slack {
				beyond = -off
			}
			octaves := (Log2(max(beyond+step<<(MeanBits-1), 1)) - Log2(step) - scale) >> 7
			place = min(max(octaves-(MeanBits+LeastScale)+1+InnerPlaces, InnerPlaces), Places-1)
		}
		level, tail := min(max(scale>>5, 0), Levels-1), min(max(out(OutTail)>>outputShift, 0), Tails-1)
		forecasts[i], contexts[i] = Forecast{uint16(centre), int8(off >> 31), uint8(near)}, uint16((level*Tails+tail)*Places+place)
	}
}
