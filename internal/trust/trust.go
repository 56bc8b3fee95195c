// Package trust judges receipts. It measures a receiver's reconstruction
// error, learns the error to expect of it, and says what a false receipt costs.
// It does no I/O.
package trust

import "math"

// Points that a false receipt costs, and the total that evicts its signer.
const (
	MinorPoints = 1 // the error is within the threshold
	GrossPoints = 3 // the error is over it
	EvictAt     = 6
)

// FullScale is the largest reconstruction error.
const FullScale = 255

// Error is the mean absolute difference between a receiver's samples and the
// original's, with each sample's own full scale mapped to [FullScale]. A sample
// that is missing or out of range is as wrong as a sample can be.
func Error(got, original, fullScale []uint16) float64 {
	if len(original) == 0 {
		return 0
	}
	var sum float64
	for i, want := range original {
		if i >= len(got) {
			sum++
			continue
		}
		sum += min(1, math.Abs(float64(got[i])-float64(want))/float64(max(1, fullScale[i])))
	}
	return FullScale * sum / float64(len(original))
}

// Evidence is what the audit of one signed receipt found.
type Evidence struct {
	Proven bool    // the receipt's HMAC is the right one
	Error  float64 // of the receipt's samples
	Honest float64 // of an honest decoder at the same positions
}

// Verdict is the judgement of one receipt. Without points, the file is delivered.
type Verdict struct {
	Error     float64
	Threshold float64
	Points    int
}

// Judge grades e against the errors that its peer made before at the same
// fidelity, and returns the window to use next time. Only the proof decides
// whether a receipt is false; the threshold decides what a false one costs.
func Judge(w Window, e Evidence) (Verdict, Window) {
	// The clamp keeps a hard image from looking like cheating, and a cheater
	// from teaching us to expect large errors.
	ceiling := e.Honest + 1
	v := Verdict{Error: e.Error, Threshold: min(max(w.Threshold(), e.Honest), ceiling)}
	switch {
	case e.Proven:
		w = w.with(min(e.Error, ceiling))
	case e.Error > v.Threshold:
		v.Points = GrossPoints
	default:
		v.Points = MinorPoints
	}
	return v, w
}

// Quorum is how many of some witnesses must accuse a peer to have it evicted: more than a third.
func Quorum(witnesses int) int { return witnesses/3 + 1 }
