package bbgan

import "github.com/edged/edged/internal/nn"

// An optimiser takes one step on the batch that f measures.
type optimiser func(params []float32, f nn.Objective)

type method struct {
	name  string
	start func(n int, rate float32) optimiser
}

var methods = [...]method{
	{"gradient descent", descent},
	{"Barzilai-Borwein, Eq. 10", equation10},
	{"Barzilai-Borwein, safeguarded", func(n int, rate float32) optimiser {
		bb := nn.NewBarzilaiBorwein(n, rate)
		return func(params []float32, f nn.Objective) { bb.Step(params, f) }
	}},
}

// Optimisers is how many [Recipe.Run] compares.
const Optimisers = len(methods)

func descent(n int, rate float32) optimiser {
	grad := make([]float32, n)
	return func(params []float32, f nn.Objective) {
		f(params, grad)
		for i, g := range grad {
			params[i] -= rate * g
		}
	}
}

// equation10 takes its two gradients from successive steps, and so from different batches.
// It keeps the last rate when the quotient is not positive.
func equation10(n int, rate float32) optimiser {
	grad, last := make([]float32, n), make([]float32, n)
	return func(params []float32, f nn.Objective) {
		f(params, grad)
		var ss, sy float64
		for i, g := range last {
			s := float64(-rate * g)
			ss, sy = ss+s*s, sy+s*float64(grad[i]-g)
		}
		if sy > 0 {
			rate = float32(ss / sy)
		}
		for i, g := range grad {
			params[i] -= rate * g
		}
		grad, last = last, grad
	}
}
