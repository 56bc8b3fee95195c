package nn

import (
	"math"
	"math/bits"
	"slices"
)

// The fixed point of a Learner.
const (
	// InputOne is the input, and the value of a hidden unit, that stands for 1.
	InputOne = 1 << inputShift
	// SlopeOne is the slope of the loss, against an output, that stands for 1.
	SlopeOne = 1 << 9

	inputShift = 8
	// fineShift is how many more bits a weight has while it is trained.
	fineShift = 12
)

// A Learner is a stack of dense layers, without biases, that goes on learning
// while it is used. It does so in integers, so two nodes that show it the same
// examples keep the same weights.
type Learner struct {
	// Rate is about how far a weight moves in a step, in units of 2^-24. It is below 1<<20.
	Rate int32

	layers []layer
	values [][]Vec // of the latest Apply, after each layer
	// The examples for the next step: values before each layer, and slopes after it.
	kept, slopes [][]Vec
	blocks, full int
	sums         []int32
	steps        uint
}

// A layer's slices go by output, then by input.
type layer struct {
	forward, backward *Dense
	weights           []int16
	fine              []int32 // the weights with fineShift more bits
	usual             []int32 // the size of each one's slope
}

// Weights counts the weights of a Learner of the given widths.
func Weights(widths []int) (n int) {
	for i := 1; i < len(widths); i++ {
		n += widths[i-1] * widths[i]
	}
	return n
}

// NewLearner starts from weights, which have WeightShift fraction bits. All
// widths but the last are multiples of 8, and that one of 4. It takes a step for
// each batch of so many blocks of examples.
func NewLearner(widths []int, weights []int16, batch int) *Learner {
	l := &Learner{full: batch, values: make([][]Vec, len(widths)-1)}
	for n, out := range widths[1:] {
		in := widths[n]
		y := layer{forward: rounding(in, out, WeightShift, 0), backward: rounding(out, in, WeightShift, math.MinInt16)}
		if n == len(widths)-2 {
			y.forward = rounding(in, out, WeightShift+inputShift-outputShift, math.MinInt16)
		}
		y.weights, y.fine, y.usual = slices.Clone(weights[:in*out]), make([]int32, in*out), make([]int32, in*out)
		for j, w := range y.weights {
			y.fine[j] = int32(w)<<fineShift + 1<<(fineShift-1)
		}
		y.forward.arrange(y.weights)
		weights = weights[in*out:]
		l.layers = append(l.layers, y)
		l.kept, l.slopes = append(l.kept, make([]Vec, batch*in)), append(l.slopes, make([]Vec, batch*out))
		if len(l.sums) < in*out {
			l.sums = make([]int32, in*out)
		}
	}
	return l
}

// rounding returns a layer of zeros whose bias only rounds.
func rounding(in, out, shift int, floor int16) *Dense {
	d := &Dense{in: in, out: out, shift: shift, floor: floor, weights: make([]int16, in*out), bias: make([]int32, out)}
	for o := range d.bias {
		d.bias[o] = 1 << (shift - 1)
	}
	return d
}

// Weights returns the weights as NewLearner takes them.
func (l *Learner) Weights() (weights []int16) {
	for _, y := range l.layers {
		weights = append(weights, y.weights...)
	}
	return weights
}

// Apply returns a block of outputs, in units of OutputOne, for each block of
// inputs. They last until the next call.
func (l *Learner) Apply(inputs []Vec) []Vec {
	return l.ApplyTo(len(inputs)/l.layers[0].forward.in*Lanes, inputs)
}

// ApplyTo is Apply for so many lanes, as in Dense. The slopes of the others must stay zero.
func (l *Learner) ApplyTo(lanes int, inputs []Vec) []Vec {
	blocks := Vecs(lanes)
	for n, y := range l.layers {
		if len(l.values[n]) < blocks*y.forward.out {
			l.values[n] = make([]Vec, blocks*y.forward.out)
		}
		inputs = y.forward.ApplyTo(lanes, l.values[n], inputs)
	}
	return inputs
}

// Keep makes one block of the latest Apply an example. It returns the slopes of
// the loss against that block's outputs, all zero, for the caller to fill in
// before Step. It returns nil if the batch is full.
func (l *Learner) Keep(inputs []Vec, block int) (slopes []Vec) {
	if l.blocks == l.full {
		return nil
	}
	for n, y := range l.layers {
		in, out := y.forward.in, y.forward.out
		copy(l.kept[n][l.blocks*in:], inputs[block*in:][:in])
		inputs, slopes = l.values[n], l.slopes[n][l.blocks*out:][:out]
	}
	l.blocks++
	clear(slopes)
	return slopes
}

// Step learns from the batch, if it is full.
func (l *Learner) Step() {
	if l.blocks < l.full {
		return
	}
	l.blocks = 0
	// The first steps are short, and take the usual size of a slope from the few so far.
	memory, rate := min(bits.Len(l.steps), 7), l.Rate*int32(min(l.steps, 8))/8
	for n := len(l.layers) - 1; n >= 0; n-- {
		y := &l.layers[n]
		outer(l.sums, l.slopes[n], l.kept[n], y.forward.in, y.forward.out)
		if n > 0 {
			// Weights move slowly, so slopes can go back through ones that are a little old.
			if l.steps%8 == 0 {
				y.transpose()
			}
			gate(y.backward.Apply(l.slopes[n-1], l.slopes[n]), l.kept[n])
		}
		descend(y.weights, y.fine, y.usual, l.sums, rate, memory)
		y.forward.arrange(y.weights)
	}
	l.steps++
}

func (y *layer) transpose() {
	in, out := y.forward.in, y.forward.out
	turned := make([]int16, len(y.weights))
	for o := range out {
		for i, w := range y.weights[o*in:][:in] {
			turned[i*out+o] = w
		}
	}
	y.backward.arrange(turned)
}

// descendTwin is RMSProp, with the mean size of a slope, rounded up to a power of
// two, in place of its root mean square. That size leaves out the latest slope, or
// skewed slopes would settle off their mean. There is a multiple of 8 of weights.
func descendTwin(weights []int16, fine, usual, slopes []int32, rate int32, memory int) {
	const most = 1<<(15+fineShift) - 1
	for j := range weights {
		slope := slopes[j] >> 2
		// In 1/256 of the usual size.
		relative := min(max((slope>>(bits.Len32(uint32(usual[j]>>7|8))-2)+1)>>1, -2048), 2048)
		usual[j] += (max(slope, -slope) - usual[j]) >> memory
		fine[j] = min(max(fine[j]-relative*rate>>8, -most), most)
		weights[j] = int16(fine[j] >> fineShift)
	}
}
