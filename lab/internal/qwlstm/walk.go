package qwlstm

// walk runs the alternating quantum walk (Eq. 6-11) from the centre of a torus,
// and returns the probability of each cell, row by row. The coin and the first
// state are real, so the amplitudes are too.
func walk(alpha, beta float64, ring, steps int) []float64 {
	cells := ring * ring
	state, moved := make([][2]float64, cells), make([][2]float64, cells)
	sin, cos := sincos(alpha)
	state[ring/2*ring+ring/2] = [2]float64{cos, sin}

	sin, cos = sincos(beta)
	// Each half-step tosses the coin, moves along the rows, and transposes,
	// so that the next half-step moves along the other axis.
	for range 2 * steps {
		for y := range ring {
			behind := ring - 1
			for x, a := range state[y*ring:][:ring] {
				ahead := x + 1
				if ahead == ring {
					ahead = 0
				}
				moved[ahead*ring+y][0] = float64(cos*a[0]) + float64(sin*a[1])
				moved[behind*ring+y][1] = float64(sin*a[0]) - float64(cos*a[1])
				behind = x
			}
		}
		state, moved = moved, state
	}

	probability := make([]float64, cells)
	for i, a := range state {
		probability[i] = float64(a[0]*a[0]) + float64(a[1]*a[1])
	}
	return probability
}

// quadrant returns the top left quarter of a walk (Eq. 12), column by column (Eq. 13).
func quadrant(probability []float64, ring int) []float64 {
	var values []float64
	for x := range ring / 2 {
		for y := range ring / 2 {
			values = append(values, probability[y*ring+x])
		}
	}
	return values
}
