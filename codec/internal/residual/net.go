package residual

import (
	"errors"
	"sync"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

// The widths of a net's layers: 1,216 multiplies a sample.
const (
	Inputs  = 32
	Hidden1 = 24
	Hidden2 = 16
)

// Widths lists them from the input to the output.
var Widths = [...]int{Inputs, Hidden1, Hidden2, nn.Outputs}

// Contexts is the number of rANS tables in a stage.
const Contexts = nn.Levels * nn.Tails * nn.Places

// Weights are all that one stage has learned.
type Weights struct {
	Layers [3]nn.Layer
	Tables []entropy.Table // one for each context
}

type net struct {
	layers [3]*nn.Dense
	prior  *entropy.Prior
}

// A Model codes tiles. It may be used concurrently.
type Model struct {
	nets func() [Stages]*net
}

// Deferred returns a model that calls load when it is first used.
func Deferred(load func() *Model) *Model {
	return &Model{sync.OnceValue(func() [Stages]*net { return load().nets() })}
}

// NewModel checks and arranges the weights of each stage.
func NewModel(weights *[Stages]Weights) (*Model, error) {
	var nets [Stages]*net
	for stage := range weights {
		w := &weights[stage]
		prior, err := entropy.NewPrior(w.Tables)
		if err != nil {
			return nil, err
		}
		nets[stage] = &net{prior: prior}
		for i := range w.Layers {
			l := &w.Layers[i]
			if l.Check() != nil || l.In != Widths[i] || l.Out != Widths[i+1] || len(w.Tables) != Contexts {
				return nil, errors.New("a residual net has the wrong shape")
			}
			nets[stage].layers[i] = nn.NewDense(l)
		}
	}
	return &Model{func() [Stages]*net { return nets }}, nil
}

// forecast sets the forecasts and contexts of a diagonal.
func (s *sweep) forecast(n *net, d diagonal) {
	rows := s.measure(d)
	for i, layer := range n.layers {
		rows = layer.ApplyTo(d.n, s.hidden[i%2][:], rows)
	}
	if s.tile.Exact != nil {
		columns := (s.width + CellSide - 1) / CellSide
		for i := range d.n {
			if s.slack[i] = int16(s.plane.Tolerance); s.tile.Exact[(d.y+i)/CellSide*columns+(d.x-skew*i)/CellSide] {
				s.slack[i] = 0
			}
		}
	}
	head := nn.Head{Most: int32(s.plane.Max), Origin: s.origin, Up: int32(s.up)}
	head.Apply(s.forecasts[:], s.contexts[:], rows, s.row(s.wholes, d), s.activity[:], s.slack[:])
}
