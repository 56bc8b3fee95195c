package train

import (
	"math"

	"github.com/edged/edged/internal/nn"
)

// A signal is the values between two layers. The integer net holds
// (value + rest)·unit, so a ReLU there is a floor at -rest here. Training is
// far better conditioned without the offset.
type signal struct {
	unit float64
	rest []float32
}

func newSignal(width int, unit float64, rest float32) signal {
	s := signal{unit, make([]float32, width)}
	for i := range s.rest {
		s.rest[i] = rest
	}
	return s
}

// An mlp is the float twin of a stack of integer layers. Its matrices have a
// row for each unit and a column for each example of a batch.
type mlp struct {
	layers  []nn.Layer // the twin, which import and export read and write
	signals []signal
	batch   int
	params  []float32   // each layer's weights and then its biases
	values  [][]float32 // of each signal
	slopes  [][]float32 // of the loss, at each signal
}

func newMLP(layers []nn.Layer, signals []signal, batch int) *mlp {
	m := &mlp{layers: layers, signals: signals, batch: batch}
	for _, l := range layers {
		m.params = append(m.params, make([]float32, (l.In+1)*l.Out)...)
	}
	for _, s := range signals {
		m.values = append(m.values, make([]float32, len(s.rest)*batch))
		m.slopes = append(m.slopes, make([]float32, len(s.rest)*batch))
	}
	return m
}

// part returns layer i's share of params, or of a gradient.
func (m *mlp) part(params []float32, i int) (weights, bias []float32) {
	for _, l := range m.layers[:i] {
		params = params[(l.In+1)*l.Out:]
	}
	l := m.layers[i]
	return params[:l.In*l.Out], params[l.In*l.Out:][:l.Out]
}

// forward works out signal i+1 from signal i.
func (m *mlp) forward(params []float32, i int) {
	l := &m.layers[i]
	weights, bias := m.part(params, i)
	nn.Mul(nn.Mat(l.Out, m.batch, m.values[i+1]), nn.Mat(l.Out, l.In, weights), nn.Mat(l.In, m.batch, m.values[i]))
	for o, b := range bias {
		floor := float32(math.Inf(-1))
		if l.ReLU {
			floor = -m.signals[i+1].rest[o]
		}
		row := m.values[i+1][o*m.batch:][:m.batch]
		for k, v := range row {
			row[k] = max(v+b, floor)
		}
	}
}

// backward takes the slopes from signal i+1 to signal i, and sets layer i's
// part of grad.
func (m *mlp) backward(params, grad []float32, i int) {
	l := &m.layers[i]
	weightGrad, biasGrad := m.part(grad, i)
	linear := uint32(math.MaxUint32)
	if l.ReLU {
		linear = 0
	}
	for o := range biasGrad {
		slopes, floor := m.slopes[i+1][o*m.batch:][:m.batch], math.Float32bits(-m.signals[i+1].rest[o])
		var sum float32
		for k, v := range m.values[i+1][o*m.batch:][:m.batch] {
			// A mask, since half of the units are on the floor and no branch could tell which.
			above := uint32(-int64(math.Float32bits(v)^floor) >> 63)
			slopes[k] = math.Float32frombits(math.Float32bits(slopes[k]) & (above | linear))
			sum += slopes[k]
		}
		biasGrad[o] = sum
	}
	slopes := nn.Mat(l.Out, m.batch, m.slopes[i+1])
	nn.Mul(nn.Mat(l.Out, l.In, weightGrad), slopes, nn.Mat(l.In, m.batch, m.values[i]).T())
	if i > 0 {
		weights, _ := m.part(params, i)
		nn.Mul(nn.Mat(l.In, m.batch, m.slopes[i]), nn.Mat(l.Out, l.In, weights).T(), slopes)
	}
}

// export rounds params into the integer layers.
func (m *mlp) export() {
	for i := range m.layers {
		l, in, out := &m.layers[i], m.signals[i], m.signals[i+1]
		weights, bias := m.part(m.params, i)
		largest := 1e-9
		for _, w := range weights {
			largest = max(largest, math.Abs(float64(w))*out.unit/in.unit)
		}
		// With so small a shift, a sum wraps only long after it saturates.
		l.Shift = uint8(min(max(math.Floor(math.Log2(math.MaxInt16/largest)), 0), 14))
		scale := out.unit * float64(int(1)<<l.Shift)
		for o := range l.Out {
			sum := float64(bias[o]+out.rest[o])*scale + float64(int(1)<<l.Shift/2)
			for j := range l.In {
				w := math.Round(float64(weights[o*l.In+j]) * scale / in.unit)
				l.Weights[o*l.In+j] = int16(w)
				sum -= w * float64(in.rest[j]) * in.unit
			}
			l.Bias[o] = int32(int64(math.Round(sum)))
		}
	}
}

// load is the inverse of export.
func (m *mlp) load() {
	for i, l := range m.layers {
		in, out := m.signals[i], m.signals[i+1]
		weights, bias := m.part(m.params, i)
		scale := out.unit * float64(int(1)<<l.Shift)
		for o := range l.Out {
			sum := l.Bias[o] - 1<<l.Shift/2 // wraps as the kernels do
			for j, w := range l.Weights[o*l.In:][:l.In] {
				weights[o*l.In+j] = float32(float64(w) * in.unit / scale)
				sum += int32(w) * int32(float64(in.rest[j])*in.unit)
			}
			bias[o] = float32(float64(sum)/scale) - out.rest[o]
		}
	}
}
