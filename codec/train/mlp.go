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

// An mlp is the float twin of a stack of integer layers.
type mlp struct {
	*nn.MLP
	layers  []nn.Layer // the twin, which load and export read and write
	signals []signal
	params  []float32
}

func newMLP(layers []nn.Layer, signals []signal, batch int) *mlp {
	var widths []int
	for _, s := range signals {
		widths = append(widths, len(s.rest))
	}
	net := nn.NewMLP(widths, batch)
	for i, l := range layers {
		for o, rest := range signals[i+1].rest {
			if net.Floors[i][o] = -rest; !l.ReLU {
				net.Floors[i][o] = float32(math.Inf(-1))
			}
		}
	}
	return &mlp{net, layers, signals, net.NewParams()}
}

// export rounds params into the integer layers.
func (m *mlp) export() {
	for i := range m.layers {
		l, in, out := &m.layers[i], m.signals[i], m.signals[i+1]
		weights, bias := m.Part(m.params, i)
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
		weights, bias := m.Part(m.params, i)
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
