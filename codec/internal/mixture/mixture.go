// Package mixture codes whole numbers by a mixture of two logistic
// distributions, whose parameters come from a net that learns as it goes.
//
// The net reads only magnitudes. It does not give a mean, but a weight for each
// of the caller's signed terms, so it chooses a linear predictor for each value.
// Values come in batches whose members do not depend on each other.
package mixture

import (
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/internal/nn"
)

// The net's outputs after the weights of the terms.
const (
	outNarrow = iota // the binary logarithm of each distribution's scale
	outWide
	outShare // the log-odds of the first
	outFirst // how far the second's mean moves towards each alternative
	outSecond
	outFlag // the log-odds of each of Flags bits

	// Flags is how many yes-or-no questions a value can have beside it.
	Flags = 3
	// Controls is how many more outputs a net has than terms.
	Controls = outFlag + Flags
)

// A Pace is how a model learns.
type Pace struct {
	Rate  int32 // as in nn.Learner
	Every int   // one value in so many is an example
	Batch int   // blocks of examples in a step
}

// A Model writes or reads values. Means, terms and alternatives are in fine
// units, of which a whole value has Step.
type Model struct {
	// Inputs and Terms hold a block of rows for each nn.Lanes values of the batch.
	Inputs, Terms []nn.Vec

	coder          *entropy.RangeCoder
	net            *nn.Learner
	in, terms, out int
	every, credit  int
	least, most    int32
	step, perStep  int64 // perStep is 2^24/step
	room           int64 // the shares that are left once each value has 1
	outputs        []nn.Vec
	sums           [][nn.Lanes]int32
	slopes         [][]nn.Vec // for each block that is an example
}

// New returns a model whose net has the given widths and weights.
func New(coder *entropy.RangeCoder, widths []int, weights []int16, pace Pace) *Model {
	out := widths[len(widths)-1]
	m := &Model{coder: coder, net: nn.NewLearner(widths, weights, pace.Batch), in: widths[0], terms: out - Controls, out: out, every: pace.Every}
	m.net.Rate = pace.Rate
	return m
}

// Weights returns what the net has learnt so far.
func (m *Model) Weights() []int16 { return m.net.Weights() }

// SetRange says what the next values can be: at most 1<<16 of them.
func (m *Model) SetRange(least, most, step int32) {
	m.least, m.most, m.step, m.perStep = least, most, int64(step), int64(1<<24/step)
	m.room = int64(entropy.Total - (most - least + 1))
}

// Begin ends the last batch, and makes room in Inputs and Terms for one of n values.
func (m *Model) Begin(n int) {
	m.net.Step()
	blocks := nn.Vecs(n)
	if blocks > cap(m.sums) {
		room := 2 * blocks
		m.Inputs, m.Terms = make([]nn.Vec, room*m.in), make([]nn.Vec, room*m.terms)
		m.sums, m.slopes = make([][nn.Lanes]int32, room), make([][]nn.Vec, room)
	}
	m.Inputs, m.Terms, m.sums, m.slopes = m.Inputs[:blocks*m.in], m.Terms[:blocks*m.terms], m.sums[:blocks], m.slopes[:blocks]
}

// Predict runs the net, once Inputs and Terms are filled.
func (m *Model) Predict() {
	m.outputs = m.net.Apply(m.Inputs)
	nn.Weigh(m.sums, m.Terms, m.outputs)
	for b := range m.slopes {
		m.slopes[b] = nil
		if m.credit++; m.credit >= m.every {
			m.slopes[b], m.credit = m.net.Keep(m.Inputs, b), 0
		}
	}
}

// Flag codes a bit beside value i of the batch. A decoder ignores the argument.
func (m *Model) Flag(i, which int, bit int32) int32 {
	block, lane, row := uint(i)/nn.Lanes, uint(i)%nn.Lanes, m.terms+outFlag+which
	// No flag is so sure that an exception would cost over 16 bits.
	odds := min(max(int64(m.outputs[int(block)*m.out+row][lane]), -11*nn.OutputOne), 11*nn.OutputOne)
	share := int32(entropy.Logistic(odds << (oddsShift - 10)))
	bit = m.coder.Bit(share, bit)
	if slopes := m.slopes[block]; slopes != nil {
		slopes[row][lane] = int16((share - bit<<entropy.TotalBits + 1<<14) >> 15)
	}
	return bit
}

// Value codes value i of the batch, which a decoder ignores. The terms are added
// to base. first and second are where else the value may well lie. It returns
// the value, and the mean that was expected.
func (m *Model) Value(i int, v, base, first, second int32) (value, mean int32) {
	var f forecast
	m.forecast(&f, i, base, first, second)
	var from, to int32
	if m.coder.Decoding {
		v, from, to = m.find(&f, m.coder.Peek())
	} else {
		from, to = m.below(&f, v), m.below(&f, v+1)
	}
	m.coder.Take(from, to)
	if m.slopes[uint(i)/nn.Lanes] != nil {
		m.teach(i, &f, v)
	}
	return v, f.mean
}
