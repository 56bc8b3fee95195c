// Package gradcheck lets tests compare a float32 gradient with finite differences.
package gradcheck

import (
	"math"
	"math/rand/v2"
	"testing"
)

// Random returns n values between -0.9 and 0.9.
func Random(r *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = 1.8*r.Float32() - 0.9
	}
	return values
}

// Check fails t unless grad is the gradient of loss with respect to x, which loss reads.
// It compares whole vectors, to within 2%, since a few elements always straddle a kink.
// Of a long vector it tries about 200 elements.
func Check(t *testing.T, name string, x, grad []float32, h float32, loss func() float64) {
	t.Helper()
	var miss, size float64
	for i := 0; i < len(x); i += len(x)/200 | 1 {
		v := x[i]
		x[i] = v + h
		above := loss()
		x[i] = v - h
		below := loss()
		x[i] = v
		want := (above - below) / float64(2*h)
		miss, size = math.Hypot(miss, want-float64(grad[i])), math.Hypot(size, want)
	}
	if !(miss < 0.02*size) {
		t.Errorf("%s: the gradient is off by %.3g, and has length %.3g", name, miss, size)
	}
}
