// Package change scores how much a picture differs from the earlier ones of its
// source, and finds where.
//
// As in the fuzzy stage, a picture is cut into patches and each is normalised by
// its own mean, which takes out most of what light does. For each place, a Scene
// remembers a few looks that the patch there has had, such as by day and by night.
// Each look is the centre of a fuzzy set, which is wider where the wind has moved
// things before. Patches that belong to no familiar look are new, and the largest
// region of them gives the score.
//
// docs/change.md has the figures, and says what the score misses.
package change

import "image"

// Side is the least length of the longer side at which a picture should be drawn
// for Observe. Larger pictures give like results.
const Side = 2 * cellsWide

// Threshold is the score from which a picture counts as changed.
const Threshold = 0.5

// A Result says how much a picture has changed, and where.
type Result struct {
	Score  float64 // from 0 to 1
	Region Region  // around the largest change; zero if there is none
}

// Changed reports whether something happened in the picture.
func (r Result) Changed() bool { return r.Score >= Threshold }

// A Region is a rectangle in shares of a picture's sides, from its top left corner.
type Region struct{ X, Y, Width, Height float64 }

// A Scene is what one source has shown so far. The zero value knows nothing, so
// that its first pictures count as changed.
type Scene struct {
	places [patches]place
}

// A tuning holds the values that are fitted to labelled pictures. The corpus test repeats the fit.
type tuning struct {
	grain float32 // the distance that noise explains, in percent of brightness
	sway  float32 // the share of a patch's contrast that a change of light explains
	slack float32 // how many times its usual distance a patch may be from a look
	least float64 // the new patches in a region that scores one half
}

var tuned = tuning{grain: 1, sway: 0.1, slack: 3, least: 2.25}

// Observe scores a picture against the earlier ones, and then remembers it.
func (s *Scene) Observe(small *image.RGBA) Result {
	mass, region := s.observe(cut(small), tuned)
	return Result{Score: mass / (mass + tuned.least), Region: region}
}

// Leaves, rain and noise scatter new patches all over a picture, and some of them
// touch by chance. So each new patch outside the region discounts it. The discount
// is bounded, or wind would hide a deer.
const (
	discountPerPatch = 0.15
	maxDiscount      = 2
)

// observe returns the largest region of new patches, and how many it counts for.
func (s *Scene) observe(picture *[patches]patch, t tuning) (float64, Region) {
	var novelty [patches]float32
	var total float32
	for i := range s.places {
		novelty[i] = s.places[i].observe(&picture[i], t)
		total += novelty[i]
	}
	mass, bounds := largestRegion(&novelty)
	return float64(mass / min(1+discountPerPatch*(total-mass), maxDiscount)), regionOf(bounds)
}

// largestRegion finds the adjoining patches with the greatest sum of novelty. It clears its argument.
func largestRegion(novelty *[patches]float32) (most float32, bounds image.Rectangle) {
	var stack []image.Point
	for start := range novelty {
		var mass float32
		var box image.Rectangle
		for stack = append(stack, image.Pt(start%patchesWide, start/patchesWide)); len(stack) > 0; {
			p := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			i := p.Y*patchesWide + p.X
			if !p.In(image.Rect(0, 0, patchesWide, patchesHigh)) || novelty[i] == 0 {
				continue
			}
			mass, novelty[i] = mass+novelty[i], 0
			box = box.Union(image.Rect(p.X, p.Y, p.X+1, p.Y+1))
			stack = append(stack, image.Pt(p.X-1, p.Y), image.Pt(p.X+1, p.Y), image.Pt(p.X, p.Y-1), image.Pt(p.X, p.Y+1))
		}
		if mass > most {
			most, bounds = mass, box
		}
	}
	return most, bounds
}

// regionOf turns a rectangle of patches into a Region. One that reaches a margin includes it.
func regionOf(r image.Rectangle) Region {
	edge := func(row int) float64 {
		share := float64(row) / patchesHigh
		if row == 0 || row == patchesHigh {
			return share
		}
		return margin + share*(1-2*margin)
	}
	top, bottom := edge(r.Min.Y), edge(r.Max.Y)
	return Region{X: float64(r.Min.X) / patchesWide, Y: top, Width: float64(r.Dx()) / patchesWide, Height: bottom - top}
}
