package qwlstm

import "math/rand/v2"

// lstm is one LSTM layer (Eq. 1-5) with a linear output, which predicts each column from those before.
type lstm struct {
	width, hidden int
	// weights holds a row for each unit of the input, forget, output and
	// candidate gates, then one for each output. A row ends with its bias.
	weights []float64
}

// newLSTM starts from fixed weights, as the paper does: all secrecy is in the walk.
func newLSTM(width, hidden int) *lstm {
	l := &lstm{width, hidden, make([]float64, 4*hidden*(width+hidden+1)+width*(hidden+1))}
	r := rand.NewPCG(1, 1)
	for i := range l.weights {
		l.weights[i] = float64(int64(r.Uint64()>>53)-1024) / 4097
	}
	return l
}

func (l *lstm) gateRow(weights []float64, unit int) []float64 {
	n := l.width + l.hidden + 1
	return weights[unit*n:][:n]
}

func (l *lstm) outputRow(weights []float64, unit int) []float64 {
	n := l.hidden + 1
	return weights[len(weights)-(l.width-unit)*n:][:n]
}

// moment is the network's state after one column.
type moment struct {
	input      []float64 // the column, the hidden state before it, and a one
	gates      []float64
	cell       []float64
	hidden     []float64 // and a one
	prediction []float64
}

func (l *lstm) newMoment() *moment {
	m := &moment{
		input: make([]float64, l.width+l.hidden+1), gates: make([]float64, 4*l.hidden),
		cell: make([]float64, l.hidden), hidden: make([]float64, l.hidden+1), prediction: make([]float64, l.width),
	}
	m.hidden[l.hidden] = 1
	return m
}

func (l *lstm) split(gates []float64) (input, forget, output, candidate []float64) {
	h := l.hidden
	return gates[:h], gates[h : 2*h], gates[2*h : 3*h], gates[3*h:]
}

// step fills now from the moment before it, which may be the same one.
func (l *lstm) step(now, before *moment, column []float64) {
	copy(now.input, column)
	copy(now.input[l.width:], before.hidden)
	for unit := range now.gates {
		if sum := dot(l.gateRow(l.weights, unit), now.input); unit < 3*l.hidden {
			now.gates[unit] = sigmoid(sum)
		} else {
			now.gates[unit] = tanh(sum)
		}
	}
	input, forget, output, candidate := l.split(now.gates)
	for u := range now.cell {
		now.cell[u] = float64(forget[u]*before.cell[u]) + float64(input[u]*candidate[u])
		now.hidden[u] = float64(output[u] * tanh(now.cell[u]))
	}
	for unit := range now.prediction {
		now.prediction[unit] = dot(l.outputRow(l.weights, unit), now.hidden)
	}
}

// read runs through the columns. Moment t is the state after t of them.
func (l *lstm) read(columns [][]float64) []*moment {
	moments := []*moment{l.newMoment()}
	for t, column := range columns {
		moments = append(moments, l.newMoment())
		l.step(moments[t+1], moments[t], column)
	}
	return moments
}

// gradient returns the mean squared error of the predictions, and its gradient by backpropagation through time.
func (l *lstm) gradient(columns [][]float64) (loss float64, grad []float64) {
	moments := l.read(columns[:len(columns)-1])
	n := float64((len(columns) - 1) * l.width)
	grad = make([]float64, len(l.weights))
	dHidden, dCell, dGates := make([]float64, l.hidden), make([]float64, l.hidden), make([]float64, 4*l.hidden)
	dInput, dForget, dOutput, dCandidate := l.split(dGates)
	slope := func(gate float64) float64 { return float64(gate * (1 - gate)) }
	for t := len(columns) - 1; t > 0; t-- {
		now := moments[t]
		for unit, got := range now.prediction {
			miss := got - columns[t][unit]
			loss += float64(miss*miss) / n
			addScaled(l.outputRow(grad, unit), (miss+miss)/n, now.hidden)
			addScaled(dHidden, (miss+miss)/n, l.outputRow(l.weights, unit))
		}
		input, forget, output, candidate := l.split(now.gates)
		for u, dh := range dHidden {
			squashed := tanh(now.cell[u])
			dc := dCell[u] + float64(dh*output[u]*(1-float64(squashed*squashed)))
			dInput[u] = dc * candidate[u] * slope(input[u])
			dForget[u] = dc * moments[t-1].cell[u] * slope(forget[u])
			dOutput[u] = dh * squashed * slope(output[u])
			dCandidate[u] = dc * input[u] * (1 - float64(candidate[u]*candidate[u]))
			dCell[u] = float64(dc * forget[u])
		}
		clear(dHidden)
		for unit, d := range dGates {
			addScaled(l.gateRow(grad, unit), d, now.input)
			addScaled(dHidden, d, l.gateRow(l.weights, unit)[l.width:])
		}
	}
	return loss, grad
}

// train is gradient descent with momentum.
func (l *lstm) train(columns [][]float64, epochs int) {
	const rate, friction = 2, 0.2
	velocity := make([]float64, len(l.weights))
	for range epochs {
		_, grad := l.gradient(columns)
		addScaled(velocity, -friction, velocity)
		addScaled(velocity, -rate, grad)
		addScaled(l.weights, 1, velocity)
	}
}
