package residual

import "slices"

// A sheet is one quantity, known for each sample of the tile.
type sheet int

const (
	value  sheet = iota // the plane's samples, less the first plane's if it is relative
	guess               // the linear predictor's guess at them
	value1              // the same for the plane before
	guess1
	value2 // and for the one before that
	guess2
	guide // the autoencoder's picture
	noise // a running mean of the guess's error, which reaches far

	// These are known for the diagonal in hand alone.
	whole  // the guess at the sample itself
	across // how much the neighbours change from left to right
	down   // and from top to bottom

	// These are constants.
	zero
	black
	white
)

// An offset is dx to the right of the current sample and dy below it.
type offset struct{ dx, dy int }

// The neighbours, by the compass. A row runs skew samples behind the one above,
// so those of the first group are coded before the sample. The others exist
// only in finished sheets.
var (
	here                     = offset{0, 0}
	w, ww, www               = offset{-1, 0}, offset{-2, 0}, offset{-3, 0}
	nww, nw, n, ne, nee      = offset{-2, -1}, offset{-1, -1}, offset{0, -1}, offset{1, -1}, offset{2, -1}
	nnww, nnw, n2, nne, nnee = offset{-2, -2}, offset{-1, -2}, offset{0, -2}, offset{1, -2}, offset{2, -2}
	n3                       = offset{0, -3}

	e, sw, so, se = offset{1, 0}, offset{-1, 1}, offset{0, 1}, offset{1, 1}
)

// A cell is a sheet's value at an offset.
type cell struct {
	sheet sheet
	offset
}

// A tap is the difference of two cells, with its weight if it has one.
type tap struct {
	a, b   cell
	weight int16
}

// from taps sheet s at each offset, less one fixed cell.
func from(s sheet, less cell, weight int16, at ...offset) (taps []tap) {
	for _, o := range at {
		taps = append(taps, tap{cell{s, o}, less, weight})
	}
	return taps
}

// around taps sheet s at each offset, less the same sheet here.
func around(s sheet, at ...offset) []tap { return from(s, cell{s, here}, 0, at...) }

// misses taps the guess's error in the plane of sheet s at each offset.
func misses(s sheet, weight int16, at ...offset) (taps []tap) {
	for _, o := range at {
		taps = append(taps, tap{cell{s, o}, cell{s + 1, o}, weight})
	}
	return taps
}

// step taps the plane between two neighbours.
func step(a, b offset, weight int16) tap { return tap{cell{value, a}, cell{value, b}, weight} }

var (
	left     = cell{value, w}
	theGuess = cell{sheet: guess}
	nothing  = cell{sheet: zero}

	// The weights of these are out of 1<<nn.WeightShift.
	noiseTaps  = slices.Concat(from(noise, nothing, 1200, w, ne), from(noise, nothing, 600, n, nnee), misses(value, 248, w, n))
	acrossTaps = []tap{step(ww, w, 600), step(nw, n, 600), step(ne, n, 600), step(nne, n2, 300)}
	downTaps   = []tap{step(nw, w, 600), step(n2, n, 600), step(nne, ne, 600), step(nww, ww, 300)}
	ownMisses  = slices.Concat(misses(value, 600, w, n), misses(value, 300, nw, ne, ww, n2), from(noise, nothing, 1200, here))

	// A predictor starts as the plane through the three nearest neighbours.
	ownLinear = slices.Concat([]tap{step(n, w, 200), step(nw, w, -140)}, from(value, left, 0, ne, ww, n2, nww, nnw, nne, nee))

	ownFeatures = []tap{
		{a: cell{sheet: whole}, b: cell{sheet: black}}, {a: cell{sheet: whole}, b: cell{sheet: white}},
		{a: cell{sheet: noise}, b: nothing}, {a: cell{sheet: across}, b: nothing}, {a: cell{sheet: down}, b: nothing},
	}
)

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

var stages = [Stages]stage{
	{
		linear: slices.Concat(ownLinear, from(value, left, 0, nnww, nnee, www, n3),
			around(guide, w, n, so), from(guide, left, 0, here)),
		activity: slices.Concat(ownMisses, []tap{step(w, n, 200)}),
		features: slices.Concat(ownFeatures,
			from(value, theGuess, 0, w, n, nw, ne, ww, n2, nww, nnw, nne, nee, nnee, www, n3),
			misses(value, 0, w, n, nw, ne, ww, n2, nww, nnw, nne, nee),
			from(guide, theGuess, 0, here), around(guide, e, so)),
	},
	{
		linear:   slices.Concat(ownLinear, around(value1, w, n, nw, ne, ww, n2, nww, nnw, nne, nee, e, so, se, sw)),
		activity: slices.Concat(ownMisses, misses(value1, 100, here)),
		features: slices.Concat(ownFeatures,
			from(value, theGuess, 0, w, n, nw, ne, ww, n2, nee, nne),
			misses(value, 0, w, n, nw, ne, ww, n2),
			around(value1, w, n, ne, e, so), misses(value1, 0, here, w, n, ne, e, so),
			from(value1, cell{sheet: white}, 0, here)),
	},
	{
		linear: slices.Concat(ownLinear,
			around(value2, w, n, nw, ne, ww, n2, nww, nnw, nne, e, so),
			around(value1, w, n, nw, ne, ww, n2, nww, nnw, nne, e, so)),
		activity: slices.Concat(ownMisses, misses(value1, 400, here)),
		features: slices.Concat(ownFeatures,
			from(value, theGuess, 0, w, n, nw, ne, ww, n2, nne),
			misses(value, 0, w, n, nw, ne, ww, n2),
			around(value1, w, n, e, so), misses(value1, 0, here, w, n, so),
			around(value2, w, n), misses(value2, 0, here, w, n)),
	},
}
