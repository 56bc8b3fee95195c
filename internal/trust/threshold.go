package trust

const (
	windowSize = 64

	// An error over the threshold weighs 19 times one under it, so the
	// threshold settles near the top of the errors seen.
	weightOver  = 0.95
	weightUnder = 0.05

	steps = 6
)

// Window holds a peer's latest passed errors at one fidelity, oldest first.
type Window []float64

// with returns a new window that ends in e.
func (w Window) with(e float64) Window {
	w = w[max(0, len(w)-windowSize+1):]
	return append(w[:len(w):len(w)], e)
}

// Threshold returns the t that minimises ½·mean weight·(e−t)² over the window,
// found by Barzilai-Borwein steps. It is 0 for an empty window.
func (w Window) Threshold() float64 {
	if len(w) == 0 {
		return 0
	}
	var t float64
	for _, e := range w {
		t += e / float64(len(w))
	}
	// The loss's curvature lies between the two weights, so a sound step lies
	// between their inverses.
	const shortest, longest = 1 / weightOver, 1 / weightUnder
	step, g := shortest, w.gradient(t)
	for range steps {
		next := t - step*g
		gNext := w.gradient(next)
		if gNext == g {
			return next
		}
		step = min(max((next-t)/(gNext-g), shortest), longest)
		t, g = next, gNext
	}
	return t
}

func (w Window) gradient(t float64) float64 {
	var sum float64
	for _, e := range w {
		if e > t {
			sum += weightOver * (t - e)
		} else {
			sum += weightUnder * (t - e)
		}
	}
	return sum / float64(len(w))
}
