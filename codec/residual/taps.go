package residual

import "slices"

// A sheet is one quantity, known for each sample of the tile.
type sheet int

const (
	value  sheet = iota // the plane's samples
	guess               // the linear predictor's guess at them
	value1              // the same for the plane before
	guess1
	value2 // and for the one before that
	guess2
	guide // the autoencoder's picture
	noise // a running mean of the guess's error, which reaches far

	// These are constants.
	zero
	black
	white
)

// A cell is a sheet's value dx to the right of the current sample and dy below.
type cell struct {
	sheet  sheet
	dx, dy int
}

// A tap is the difference of two cells, with its weight if it has one.
type tap struct {
	a, b   cell
	weight int16
}

type offset struct{ dx, dy int }

// The neighbours. A row runs skew samples behind the one above it, so those up
// to nnee are coded before the sample. The rest exist only in finished sheets.
var (
	here = offset{0, 0}
	w    = offset{-1, 0}
	n    = offset{0, -1}
	nw   = offset{-1, -1}
	ne   = offset{1, -1}
	ww   = offset{-2, 0}
	nn2  = offset{0, -2}
	nww  = offset{-2, -1}
	nnw  = offset{-1, -2}
	nne  = offset{1, -2}
	nnww = offset{-2, -2}
	www  = offset{-3, 0}
	nnn  = offset{0, -3}
	nnee = offset{2, -2}

	e  = offset{1, 0}
	so = offset{0, 1}
	se = offset{1, 1}
	sw = offset{-1, 1}
)

// from taps sheet s at each offset, less one fixed cell.
func from(s sheet, less cell, weight int16, at ...offset) (taps []tap) {
	for _, o := range at {
		taps = append(taps, tap{cell{s, o.dx, o.dy}, less, weight})
	}
	return taps
}

// misses taps the guess's error in a plane at each offset.
func misses(s sheet, weight int16, at ...offset) (taps []tap) {
	for _, o := range at {
		taps = append(taps, tap{cell{s, o.dx, o.dy}, cell{s + 1, o.dx, o.dy}, weight})
	}
	return taps
}

// A stage is how a plane is predicted, which depends on how many came before.
type stage struct {
	// linear are the taps that the linear predictor adds to the left neighbour.
	// Their weights are where its fit starts from, out of weightOne.
	linear []tap
	// activity says how large an error to expect, and scales the features.
	activity []tap
	// features are the net's inputs, but for the last: the activity's logarithm.
	features []tap
}

// Stages is the number of stages, each of which has a net of its own.
const Stages = 3

func stageOf(plane int) int { return min(plane, Stages-1) }

var (
	left       = cell{value, -1, 0}
	theGuess   = cell{sheet: guess}
	theGuide   = cell{sheet: guide}
	theValue1  = cell{sheet: value1}
	theValue2  = cell{sheet: value2}
	theZero    = cell{sheet: zero}
	ownTarget  = from(value, left, 0, here)
	noiseTaps  = slices.Concat(from(noise, theZero, 1200, w, ne), from(noise, theZero, 600, n, nnee), misses(value, 248, w, n))
	slopeTaps  = slices.Concat(from(value, left, 400, nw, ww), from(value, cell{value, 0, -1}, 400, nw, ne, nn2), misses(value, 0, here))
	ownBounds  = slices.Concat(from(guess, cell{sheet: black}, 0, here), from(guess, cell{sheet: white}, 0, here), from(noise, theZero, 0, here))
	ownHistory = slices.Concat(misses(value, 600, w, n), misses(value, 300, nw, ne, ww, nn2), from(noise, theZero, 1200, here))
)

var stages = [Stages]stage{
	{
		linear: slices.Concat(
			from(value, left, 200, n), from(value, left, -140, nw),
			from(value, left, 0, ne, ww, nn2, nww, nnw, nne, nnww, nnee, www, nnn),
			from(guide, theGuide, 0, w, n, e, so), from(guide, left, 0, here)),
		activity: slices.Concat(ownHistory, from(value, cell{value, 0, -1}, 200, w)),
		features: slices.Concat(ownBounds,
			from(value, theGuess, 0, w, n, nw, ne, ww, nn2, nww, nnw, nne, nnww, nnee, www, nnn),
			misses(value, 0, w, n, nw, ne, ww, nn2, nww, nnw, nne, nnee, www, nnn),
			from(guide, theGuess, 0, here), from(guide, theGuide, 0, e, so)),
	},
	{
		linear: slices.Concat(
			from(value, left, 200, n), from(value, left, -140, nw),
			from(value, left, 0, ne, ww, nn2, nww, nnw, nne, nnee),
			from(value1, theValue1, -200, n), from(value1, theValue1, -196, w), from(value1, theValue1, 140, nw),
			from(value1, theValue1, 0, ne, ww, nn2, nww, nnw, nne, nnee, e, so, se, sw)),
		activity: slices.Concat(ownHistory, misses(value1, 200, here)),
		features: slices.Concat(ownBounds,
			from(value, theGuess, 0, w, n, nw, ne, ww, nn2),
			misses(value, 0, w, n, nw, ne, ww, nn2, nne, nww),
			from(value1, theValue1, 0, w, n, nw, ne, e, so),
			misses(value1, 0, here, w, n, nw, ne, e, so), from(value1, cell{sheet: white}, 0, here)),
	},
	{
		linear: slices.Concat(
			from(value, left, 200, n), from(value, left, -140, nw),
			from(value, left, 0, ne, ww, nn2, nww, nnw, nne, nnee),
			from(value2, theValue2, -200, n), from(value2, theValue2, -196, w), from(value2, theValue2, 140, nw),
			from(value2, theValue2, 0, ne, ww, nn2, nww, nnw, nne, e, so),
			from(value1, theValue1, 0, w, n, nw, ne, ww, nn2, nww, nnw, nne, e, so)),
		activity: slices.Concat(ownHistory, misses(value1, 400, here)),
		features: slices.Concat(ownBounds,
			from(value, theGuess, 0, w, n, nw, ne),
			misses(value, 0, w, n, nw, ne, ww, nn2),
			from(value2, theValue2, 0, w, n, nw, ne),
			from(value1, theValue1, 0, w, n),
			misses(value1, 0, here, w, n, nw, ne, e, so),
			misses(value2, 0, here, w, n, ne), from(value2, cell{sheet: white}, 0, here)),
	},
}
