package nn

import (
	"math"
	"testing"
)

// bowl is a quadratic with its minimum at all ones and curvatures from 1 to 100.
func bowl(params, grad []float32) (loss float64) {
	for i, p := range params {
		grad[i] = float32(1+11*i) * (p - 1)
		loss += float64(grad[i]*(p-1)) / 2
	}
	return loss
}

func TestAdamFirstStepIsTheRateAndItConverges(t *testing.T) {
	params, grad, adam := make([]float32, 10), make([]float32, 10), NewAdam(10, 0.05)
	for step := range 400 {
		bowl(params, grad)
		adam.Step(params, grad)
		if step == 0 && math.Abs(float64(params[9])-0.05) > 1e-5 {
			t.Errorf("first step = %v, want the rate", params[9])
		}
	}
	if loss := bowl(params, grad); loss > 1e-6 {
		t.Errorf("loss = %g", loss)
	}
}

func TestBarzilaiBorweinRecoversFromAnyFirstRate(t *testing.T) {
	for _, rate := range []float32{1e-6, 1e-2, 1e6} {
		params, bb := make([]float32, 10), NewBarzilaiBorwein(10, rate)
		var loss float64
		for range 200 {
			loss = bb.Step(params, bowl)
		}
		if loss > 1e-6 {
			t.Errorf("first rate %g: loss = %g", rate, loss)
		}
	}
}
