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

// A part is one logistic distribution, times its share.
type part struct {
	mean      int64 // in 1/256 of a step
	sharpness int64
	share     int64
}

// odds are those of a value less than v.
func (p *part) odds(v int32) int64 {
	return (int64(v)<<8 - 128 - p.mean) * p.sharpness >> (32 - oddsShift)
}

type forecast [2]part

// below is the share of all values less than v. Each has at least 1.
func (m *Model) below(f *forecast, v int32) int32 {
	if v <= m.least {
		return 0
	}
	if v > m.most {
		return entropy.Total
	}
	return int32((f[0].share*entropy.Logistic(f[0].odds(v))+f[1].share*entropy.Logistic(f[1].odds(v)))>>entropy.TotalBits) + v - m.least
}

func grade(output int16, octaves int32) int32 {
	return min(max(int32(output)>>5+(octaves-leastScale)*32, 0), grades-1)
}

// Value codes value i of the batch, which a decoder ignores. The terms are added
// to base. first and second are where else the value may well lie. It returns
// the value, and the mean that was expected.
func (m *Model) Value(i int, v, base, first, second int32) (value, mean int32) {
	block, lane := uint(i)/nn.Lanes, uint(i)%nn.Lanes
	out := (*[Controls]nn.Vec)(m.outputs[int(block)*m.out+m.terms:])
	const limit = 1 << 25
	// These have the 10 fraction bits of an output.
	one := min(max(int64(base)<<10+int64(m.sums[block][lane]), -limit), limit)
	toFirst, toSecond := int64(first)-one>>10, int64(second)-one>>10
	two := min(max(one+toFirst*int64(out[outFirst][lane])+toSecond*int64(out[outSecond][lane]), -limit), limit)
	narrow, wide := grade(out[outNarrow][lane], -1), grade(out[outWide][lane], 0)
	share, room := entropy.Logistic(int64(out[outShare][lane])<<(oddsShift-10)), int64(entropy.Total-(m.most-m.least+1))
	f := forecast{
		{one * m.perStep >> 26, int64(sharpness[narrow]), share * room >> entropy.TotalBits},
		{two * m.perStep >> 26, int64(sharpness[wide]), room - share*room>>entropy.TotalBits},
	}
	expected := two + (one-two)*share>>entropy.TotalBits

	var from, to int32
	if m.coder.Decoding {
		at := m.coder.Peek()
		width := int64(spread[wide]) + int64(spread[narrow]-spread[wide])*share>>entropy.TotalBits
		guess := (expected*m.perStep>>26 + width*int64(quantiles[uint8(at>>(entropy.TotalBits-8))])>>5 + 128) >> 8
		v = int32(min(max(guess, int64(m.least)), int64(m.most)))
		if from, to = m.below(&f, v), m.below(&f, v+1); at < from || at >= to {
			v, from, to = m.search(&f, at, v, from, to)
		}
	} else {
		from, to = m.below(&f, v), m.below(&f, v+1)
	}
	m.coder.Take(from, to)
	if m.slopes[block] != nil {
		m.teach(block, lane, &f, v, [2]int64{toFirst, toSecond}, [2]int32{narrow, wide})
	}
	return v, int32((expected + 512) >> 10)
}

// search finds the value whose share holds at, given the share of a wrong guess.
// It takes ever longer strides, and then halves.
func (m *Model) search(f *forecast, at, guess, from, to int32) (int32, int32, int32) {
	low, high := guess, guess+1
	for stride := int32(1); at < from; stride *= 2 {
		high, to, low = low, from, max(low-stride, m.least)
		from = m.below(f, low)
	}
	for stride := int32(1); at >= to; stride *= 2 {
		low, from, high = high, to, min(high+stride, m.most+1)
		to = m.below(f, high)
	}
	for high-low > 1 {
		middle := (low + high) >> 1
		if share := m.below(f, middle); at < share {
			high, to = middle, share
		} else {
			low, from = middle, share
		}
	}
	return low, from, to
}
