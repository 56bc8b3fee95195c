package nn

import (
	"errors"
	"math"
)

// A Layer is a fully connected layer in fixed point. Output o is
//
//	(Bias[o] + Σ Weights[o*In+i]·input[i]) >> Shift
//
// where the sum wraps at 32 bits and the result saturates at 16.
type Layer struct {
	In, Out int // In is even, and Out is a multiple of 4
	Shift   uint8
	ReLU    bool
	Weights []int16
	Bias    []int32
}

// Check reports a layer that Dense cannot run.
func (l *Layer) Check() error {
	if l.In < 2 || l.In%2 != 0 || l.Out < 4 || l.Out%4 != 0 || l.Shift > 30 ||
		len(l.Weights) != l.In*l.Out || len(l.Bias) != l.Out {
		return errors.New("a layer has an impossible shape")
	}
	return nil
}

// Dense is a Layer arranged for the kernels.
type Dense struct {
	in, out int
	shift   int
	floor   int16
	// weights holds, for four outputs at a time and two inputs at a time, each
	// of the outputs' pair of weights: one vector load, or four broadcasts.
	weights []int16
	bias    []int32
}

// NewDense arranges a layer that has passed Check.
func NewDense(l *Layer) *Dense {
	d := &Dense{in: l.In, out: l.Out, shift: int(l.Shift), floor: math.MinInt16, bias: l.Bias}
	if l.ReLU {
		d.floor = 0
	}
	d.weights = make([]int16, len(l.Weights))
	d.arrange(l.Weights)
	return d
}

// arrange takes weights in a Layer's order.
func (d *Dense) arrange(weights []int16) {
	type pair = [2]int16
	in := d.in
	for to := d.weights; len(weights) > 0; weights = weights[4*in:] {
		a, b, c, e := weights[:in], weights[in:][:in], weights[2*in:][:in], weights[3*in:][:in]
		for i := 0; i+2 <= in; i, to = i+2, to[8:] {
			group := (*[8]int16)(to)
			*(*pair)(group[0:]), *(*pair)(group[2:]) = pair(a[i:i+2]), pair(b[i:i+2])
			*(*pair)(group[4:]), *(*pair)(group[6:]) = pair(c[i:i+2]), pair(e[i:i+2])
		}
	}
}

// Apply runs the layer on each block of In rows of src, and returns the start
// of dst, which then holds as many blocks of Out rows.
func (d *Dense) Apply(dst, src []Vec) []Vec { return d.ApplyTo(len(src)/d.in*Lanes, dst, src) }

// ApplyTo is Apply for the first n lanes. The rest of their last block may hold anything afterwards.
func (d *Dense) ApplyTo(n int, dst, src []Vec) []Vec {
	dst, src = dst[:Vecs(n)*d.out], src[:Vecs(n)*d.in]
	if n > 0 {
		dense(dst, src, d.weights, d.bias, d.in, d.shift, d.floor, n)
	}
	return dst
}
