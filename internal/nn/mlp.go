package nn

import "math"

// An MLP is a stack of dense float layers, with the buffers for one batch. Its
// matrices have a row for each unit and a column for each example. The
// parameters are the caller's: each layer's weights, and then its biases.
type MLP struct {
	Widths []int // from the input to the output
	Batch  int
	// Floors holds where each layer's ReLU cuts each of its outputs off. They
	// start at zero, and minus infinity makes an output linear.
	Floors [][]float32

	Values [][]float32 // at each width
	Slopes [][]float32 // of the loss, likewise
}

// NewMLP returns a net for batches of so many examples.
func NewMLP(widths []int, batch int) *MLP {
	m := &MLP{Widths: widths, Batch: batch}
	for i, width := range widths {
		m.Values = append(m.Values, make([]float32, width*batch))
		m.Slopes = append(m.Slopes, make([]float32, width*batch))
		if i > 0 {
			m.Floors = append(m.Floors, make([]float32, width))
		}
	}
	return m
}

// NewParams returns zeros for all parameters.
func (m *MLP) NewParams() []float32 { return make([]float32, m.offset(len(m.Floors))) }

func (m *MLP) offset(layer int) (n int) {
	for i := range layer {
		n += (m.Widths[i] + 1) * m.Widths[i+1]
	}
	return n
}

// Part returns layer i's share of the parameters, or of a gradient.
func (m *MLP) Part(params []float32, i int) (weights, bias []float32) {
	in, out := m.Widths[i], m.Widths[i+1]
	params = params[m.offset(i):]
	return params[:in*out], params[in*out:][:out]
}

// Forward works out Values[i+1] from Values[i].
func (m *MLP) Forward(params []float32, i int) {
	in, out := m.Widths[i], m.Widths[i+1]
	weights, bias := m.Part(params, i)
	Mul(Mat(out, m.Batch, m.Values[i+1]), Mat(out, in, weights), Mat(in, m.Batch, m.Values[i]))
	for o, b := range bias {
		row, floor := m.Values[i+1][o*m.Batch:][:m.Batch], m.Floors[i][o]
		for k, v := range row {
			row[k] = max(v+b, floor)
		}
	}
}

// Backward works out Slopes[i] from Slopes[i+1], and sets layer i's part of grad.
func (m *MLP) Backward(params, grad []float32, i int) {
	in, out := m.Widths[i], m.Widths[i+1]
	weightGrad, biasGrad := m.Part(grad, i)
	for o := range biasGrad {
		slopes, floor := m.Slopes[i+1][o*m.Batch:][:m.Batch], math.Float32bits(m.Floors[i][o])
		var sum float32
		for k, v := range m.Values[i+1][o*m.Batch:][:m.Batch] {
			// A mask, since half of the units are on the floor and no branch could tell which.
			above := uint32(-int64(math.Float32bits(v)^floor) >> 63)
			slopes[k] = math.Float32frombits(math.Float32bits(slopes[k]) & above)
			sum += slopes[k]
		}
		biasGrad[o] = sum
	}
	slopes := Mat(out, m.Batch, m.Slopes[i+1])
	Mul(Mat(out, in, weightGrad), slopes, Mat(in, m.Batch, m.Values[i]).T())
	if i > 0 {
		weights, _ := m.Part(params, i)
		Mul(Mat(in, m.Batch, m.Slopes[i]), Mat(out, in, weights).T(), slopes)
	}
}

// ReconstructionLoss sets the output's slopes for giving back the input, and
// returns half the squared error of an example, averaged over the batch.
func (m *MLP) ReconstructionLoss() float64 {
	last := len(m.Floors)
	var sum float64
	for i, v := range m.Values[last] {
		miss := v - m.Values[0][i]
		m.Slopes[last][i], sum = miss/float32(m.Batch), sum+float64(miss*miss)
	}
	return sum / float64(2*m.Batch)
}
