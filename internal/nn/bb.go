package nn

// Objective returns the loss at params on one fixed batch, and overwrites grad with its gradient.
type Objective func(params, grad []float32) float64

// BarzilaiBorwein is gradient descent whose rate is sᵀy / yᵀy, where s is the
// last move and y the change that it made to the gradient.
//
// Both gradients come from one batch: across batches y is mostly sampling
// noise, and the rate collapses. As safeguards, the rate at most doubles in a
// step, and a move that raises its own batch's loss is undone.
type BarzilaiBorwein struct {
	Rate float32 // of the next step

	before, after, trial []float32
}

// NewBarzilaiBorwein returns an optimiser for n parameters whose first step has the given rate.
func NewBarzilaiBorwein(n int, rate float32) *BarzilaiBorwein {
	return &BarzilaiBorwein{Rate: rate, before: make([]float32, n), after: make([]float32, n), trial: make([]float32, n)}
}

// Step calls f twice, moves params, and returns the loss before the move.
func (b *BarzilaiBorwein) Step(params []float32, f Objective) float64 {
	loss := f(params, b.before)
	for i, g := range b.before {
		b.trial[i] = params[i] - b.Rate*g
	}
	// The slack is for rounding near a minimum. A NaN fails the test too.
	if improved := f(b.trial, b.after) <= loss+1e-6*max(loss, -loss); !improved {
		b.Rate /= 4
		return loss
	}
	var sy, yy float64
	for i, g := range b.before {
		y := float64(b.after[i] - g)
		sy -= float64(b.Rate*g) * y
		yy += y * y
	}
	copy(params, b.trial)
	if sy > 0 { // without positive curvature the quotient says nothing
		b.Rate = min(float32(sy/yy), 2*b.Rate)
	}
	return loss
}
