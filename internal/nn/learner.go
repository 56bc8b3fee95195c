package nn

import (
	"math"
	"math/bits"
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
	// Rate is about how far a weight moves in a step, in units of 2^-24.
	Rate int32

	layers []layer
	values [][]Vec // of the latest Apply, after each layer
	// The examples for the next step: values before each layer, and slopes after it.
	kept, slopes [][]Vec
	blocks, full int
	sums         []int32
	steps        uint
}

type layer struct {
	forward, backward *Dense
	weights           []weight // by output, then by input
}

type weight struct {
	value int32 // with fineShift more bits
	usual int32 // size of its slope
	speed int32 // running mean of its slope
	// Its places in the layer's two Denses.
	forward, backward uint16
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
		y.weights = make([]weight, in*out)
		for j := range y.weights {
			o, i := j/in, j%in
			w := weight{value: int32(weights[j])<<fineShift + 1<<(fineShift-1), forward: place(o, i, in), backward: place(i, o, out)}
			y.weights[j], y.forward.weights[w.forward], y.backward.weights[w.backward] = w, weights[j], weights[j]
		}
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

// place is where a Dense keeps the weight from input i to output o.
func place(o, i, in int) uint16 { return uint16(o/4*4*in + i/2*8 + o%4*2 + i%2) }

// Weights returns the weights as NewLearner takes them.
func (l *Learner) Weights() (weights []int16) {
	for _, y := range l.layers {
		for _, w := range y.weights {
			weights = append(weights, int16(w.value>>fineShift))
		}
	}
	return weights
}

// Apply returns a block of outputs, in units of OutputOne, for each block of
// inputs. They last until the next call.
func (l *Learner) Apply(inputs []Vec) []Vec {
	blocks := len(inputs) / l.layers[0].forward.in
	for n, y := range l.layers {
		if len(l.values[n]) < blocks*y.forward.out {
			l.values[n] = make([]Vec, blocks*y.forward.out)
		}
		inputs = y.forward.Apply(l.values[n], inputs)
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
	// Until there are enough steps, the usual size is about the mean of all so far.
	memory := uint(min(bits.Len(l.steps), 5))
	l.steps++
	for n := len(l.layers) - 1; n >= 0; n-- {
		y := &l.layers[n]
		outer(l.sums, l.slopes[n], l.kept[n], y.forward.in, y.forward.out)
		if n > 0 {
			gate(y.backward.Apply(l.slopes[n-1], l.slopes[n]), l.kept[n])
		}
		y.descend(l.sums, int64(l.Rate), memory)
	}
}

// descend is Adam, with the mean size of a slope, rounded up to a power of two,
// in place of its root mean square.
func (y *layer) descend(slopes []int32, rate int64, memory uint) {
	const most = 1<<(15+fineShift) - 1
	forward, backward := y.forward.weights, y.backward.weights
	slopes = slopes[:len(y.weights)]
	for j := range y.weights {
		w, slope := &y.weights[j], slopes[j]>>2
		w.usual += (max(slope, -slope) - w.usual) >> (memory & 31)
		w.speed += (slope - w.speed) >> 2
		step := int64(w.speed) * rate >> (bits.Len32(uint32(w.usual)|1<<10) & 63)
		w.value = min(max(w.value-int32(step), -most), most)
		forward[w.forward], backward[w.backward] = int16(w.value>>fineShift), int16(w.value>>fineShift)
	}
}
