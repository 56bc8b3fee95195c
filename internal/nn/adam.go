package nn

import "math"

// Adam is the optimiser of Kingma and Ba. All of its state is exported, so
// that a checkpoint can hold it. Rate may be changed between steps.
type Adam struct {
	Rate, Beta1, Beta2 float32
	Steps              int
	Mean, Square       []float32 // running moments of the gradient
}

// NewAdam returns an optimiser for n parameters with the usual decay rates.
func NewAdam(n int, rate float32) *Adam {
	return &Adam{Rate: rate, Beta1: 0.9, Beta2: 0.999, Mean: make([]float32, n), Square: make([]float32, n)}
}

// Step moves params against grad.
func (a *Adam) Step(params, grad []float32) {
	a.Steps++
	b1, b2 := a.Beta1, a.Beta2
	unbias := func(beta float32) float32 { return float32(1 / (1 - math.Pow(float64(beta), float64(a.Steps)))) }
	rate, scale := a.Rate*unbias(b1), unbias(b2)
	mean, square, grad := a.Mean[:len(params)], a.Square[:len(params)], grad[:len(params)]
	for i, g := range grad {
		// The tiny terms keep a dead unit's moments from decaying into
		// subnormal numbers, on which processors are very slow.
		m := b1*mean[i] + (1-b1)*g + 1e-25
		v := b2*square[i] + (1-b2)*g*g + 1e-30
		mean[i], square[i] = m, v
		params[i] -= rate * m / (float32(math.Sqrt(float64(v*scale))) + 1e-8)
	}
}
