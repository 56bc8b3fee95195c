// Package mixture codes whole numbers by a mixture of two logistic
// distributions, whose parameters come from a net that learns as it goes.
//
// The net reads only magnitudes. It does not give a mean, but a weight for each
// of the caller's signed terms, so it chooses a linear predictor for each value.
// Values come in batches whose members do not depend on each other.
package mixture

import (
	"github.com/edged/edged/codec/internal/entropy"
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

// A Block is up to nn.Lanes values of a batch. Its means are in fine units, of
// which a whole value has a step.
type Block struct {
	// The terms are added to Base. First and Second are where else the value may
	// well lie. The caller sets these before Predict, and an encoder's Value too.
	Base, First, Second, Value nn.Wide
	Mean                       nn.Wide // what was expected

	parts        [2]part
	alternatives [2]nn.Wide // less the first part's mean
	from, to     nn.Wide    // the share of an encoder's value
	coded        nn.Wide    // -1 once the value is

	Len      int
	controls *[Controls]nn.Vec
	slopes   []nn.Vec // if the block is an example
}

// A Model writes or reads values.
type Model struct {
	Blocks []Block
	// Inputs and Terms hold some rows for each of Blocks. Terms are in fine units.
	Inputs, Terms []nn.Vec

	span
	coder          *entropy.RangeCoder
	net            *nn.Learner
	in, terms, out int
	every, credit  int
	n              int // values in the batch
	sums           []nn.Wide
}

// New returns a model whose net has the given widths and weights.
func New(coder *entropy.RangeCoder, widths []int, weights []int16, pace Pace) *Model {
	out := widths[len(widths)-1]
	m := &Model{coder: coder, net: nn.NewLearner(widths, weights, pace.Batch), in: widths[0], terms: out - Controls, out: out, every: pace.Every}
	m.net.Rate, m.logistic, m.scales = pace.Rate, &entropy.Logistic, &scales
	return m
}

// Weights returns what the net has learnt so far.
func (m *Model) Weights() []int16 { return m.net.Weights() }

// SetRange says what the next values can be: at most 1<<16 of them.
func (m *Model) SetRange(least, most, step int32) {
	m.least, m.most, m.perStep, m.room = least, most, 1<<24/step, entropy.Total-(most-least+1)
}

// Begin makes room in Blocks, Inputs and Terms for a batch of n values.
func (m *Model) Begin(n int) {
	m.net.Step()
	m.n = n
	blocks := nn.Vecs(n)
	if blocks > cap(m.sums) {
		room := blocks + blocks/2
		m.Inputs, m.Terms = make([]nn.Vec, room*m.in), make([]nn.Vec, room*m.terms)
		m.Blocks, m.sums = make([]Block, room), make([]nn.Wide, room)
	}
	m.Inputs, m.Terms, m.Blocks, m.sums = m.Inputs[:blocks*m.in], m.Terms[:blocks*m.terms], m.Blocks[:blocks], m.sums[:blocks]
	for i := range m.Blocks {
		m.Blocks[i].Len = min(n-i*nn.Lanes, nn.Lanes)
	}
}

// Predict runs the net, once the batch is filled in.
func (m *Model) Predict() {
	outputs := m.net.ApplyTo(m.n, m.Inputs)
	nn.Weigh(m.sums, m.Terms, outputs)
	for i := range m.Blocks {
		b := &m.Blocks[i]
		b.controls, b.slopes = (*[Controls]nn.Vec)(outputs[i*m.out+m.terms:]), nil
		if m.credit++; m.credit >= m.every {
			b.slopes, m.credit = m.net.Keep(m.Inputs, i), 0
		}
		if forecast(&m.span, b, b.controls, &m.sums[i], b.Len); !m.coder.Decoding {
			measure(&m.span, b, b.Len)
		}
	}
}

// Flag codes a bit beside a value. A decoder ignores the argument.
func (m *Model) Flag(b *Block, lane, which int, bit int32) int32 {
	lane &= nn.Lanes - 1
	// No flag is so sure that an exception would cost over 16 bits.
	share := entropy.Logistic.At(clamp(int32(b.controls[outFlag+which][lane]), 11*nn.OutputOne) << (oddsShift - 10))
	bit = m.coder.Bit(share, bit)
	if b.slopes != nil {
		b.slopes[m.terms+outFlag+which][lane] = int16((share - bit<<entropy.TotalBits + 1<<14) >> 15)
	}
	return bit
}

// Code writes or reads a block's Value in one lane, and returns it.
func (m *Model) Code(b *Block, lane int) int32 {
	lane &= nn.Lanes - 1
	if b.coded[lane] = -1; m.coder.Decoding {
		b.Value[lane], b.from[lane], b.to[lane] = m.find(b, lane, m.coder.Peek())
	}
	v := b.Value[lane]
	m.coder.Take(b.from[lane], b.to[lane])
	return v
}

// End learns from the values of the batch that have been coded.
func (m *Model) End() {
	for i := range m.Blocks {
		if b := &m.Blocks[i]; b.slopes != nil {
			m.teach(b, m.Terms[i*m.terms:][:m.terms])
		}
	}
}
