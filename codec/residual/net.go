package residual

import (
	"errors"

	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/internal/nn"
)

// The widths of a net's layers: 1,216 multiplies a sample.
const (
	Inputs  = 32
	Hidden1 = 24
	Hidden2 = 16
	Outputs = 4
)

// Widths lists them from the input to the output.
var Widths = [...]int{Inputs, Hidden1, Hidden2, Outputs}

// The net's outputs. The fourth only fills the kernel's group of four.
const (
	OutMean  = iota // moves the guess, in units of the activity
	OutScale        // the binary logarithm of the logistic's scale over the activity
	OutTail         // grows with the weight of the distribution's tails
)

// OutputOne is the output that stands for 1.
const (
	OutputOne   = 1 << outputShift
	outputShift = 10
)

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
	nets [Stages]*net
}

// NewModel checks and arranges the weights of each stage.
func NewModel(weights *[Stages]Weights) (*Model, error) {
	m := new(Model)
	for stage := range weights {
		w := &weights[stage]
		prior, err := entropy.NewPrior(w.Tables)
		if err != nil {
			return nil, err
		}
		m.nets[stage] = &net{prior: prior}
		for i := range w.Layers {
			l := &w.Layers[i]
			if l.Check() != nil || l.In != Widths[i] || l.Out != Widths[i+1] || len(w.Tables) != Contexts {
				return nil, errors.New("a residual net has the wrong shape")
			}
			m.nets[stage].layers[i] = nn.NewDense(l)
		}
	}
	return m, nil
}

// run returns a block of Outputs rows for each block of features.
func (n *net) run(s *sweep, rows []nn.Vec) []nn.Vec {
	for i, layer := range n.layers {
		rows = layer.Apply(s.hidden[i%2][:], rows)
	}
	return rows
}
