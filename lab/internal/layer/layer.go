// Package layer holds the differentiable layers of the lab's convolutional networks.
//
// A network is built for one input size and works on one image at a time,
// stored row by row with the channels interleaved. Layers own their buffers,
// so a pass allocates nothing, and a result lasts until the layer's next pass.
package layer

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/gonum"
)

// Shape is the size of a square image.
type Shape struct{ Side, Channels int }

// Len returns the number of values in the image.
func (s Shape) Len() int { return s.Side * s.Side * s.Channels }

type layer interface {
	forward(x []float32) []float32
	// backward turns the gradient at the last forward's output into that at
	// its input. If learn is set, it adds to its parameters' gradient too.
	backward(dy []float32, learn bool) []float32
}

type sequence []layer

func (s sequence) forward(x []float32) []float32 {
	for _, l := range s {
		x = l.forward(x)
	}
	return x
}

func (s sequence) backward(dy []float32, learn bool) []float32 {
	for i := len(s) - 1; i >= 0; i-- {
		dy = s[i].backward(dy, learn)
	}
	return dy
}

// param is one layer's part of a network's parameters, and how it starts.
type param struct {
	value, grad  []float32
	n            int
	mean, spread float64
}

// Builder stacks layers into a network.
type Builder struct {
	shape  Shape // of the output so far
	layers sequence
	params []*param
}

// NewBuilder starts a network that takes images of the given shape.
func NewBuilder(input Shape) *Builder { return &Builder{shape: input} }

func (b *Builder) param(n int, mean, spread float64) *param {
	p := &param{n: n, mean: mean, spread: spread}
	b.params = append(b.params, p)
	return p
}

func (b *Builder) buffer() []float32 { return make([]float32, b.shape.Len()) }

// Network is a stack of layers whose parameters lie in one slice.
type Network struct {
	Params, Grad []float32

	layers sequence
}

// Build returns the network, with random weights.
func (b *Builder) Build(r *rand.Rand) *Network {
	total := 0
	for _, p := range b.params {
		total += p.n
	}
	net := &Network{Params: make([]float32, total), Grad: make([]float32, total), layers: b.layers}
	at := 0
	for _, p := range b.params {
		p.value, p.grad = net.Params[at:at+p.n], net.Grad[at:at+p.n]
		at += p.n
		for i := range p.value {
			p.value[i] = float32(p.mean + p.spread*r.NormFloat64())
		}
	}
	return net
}

// Forward returns the network's output. x must not change until the matching backward passes are done.
func (n *Network) Forward(x []float32) []float32 { return n.layers.forward(x) }

// Backward adds to Grad, given the gradient at the last output, and returns the gradient at the input.
func (n *Network) Backward(dy []float32) []float32 { return n.layers.backward(dy, true) }

// InputGradient is [Network.Backward] without the change to Grad.
func (n *Network) InputGradient(dy []float32) []float32 { return n.layers.backward(dy, false) }

// Add adds src to dst.
func Add(dst, src []float32) { gonum.Implementation{}.Saxpy(len(src), 1, src, 1, dst, 1) }

type residual struct{ body sequence }

// Residual adds the layers that body stacks, with a skip connection around them. They must keep the shape.
func (b *Builder) Residual(body func()) {
	before := b.layers
	b.layers = nil
	body()
	before = append(before, residual{b.layers})
	b.layers = before
}

func (r residual) forward(x []float32) []float32 {
	y := r.body.forward(x)
	Add(y, x)
	return y
}

func (r residual) backward(dy []float32, learn bool) []float32 {
	dx := r.body.backward(dy, learn)
	Add(dx, dy)
	return dx
}

type bias struct {
	offset *param
	y      []float32
}

// Bias adds a learnt offset to each channel. Convolutions have none of their
// own, since a normalisation would take it out again.
func (b *Builder) Bias() {
	b.layers = append(b.layers, bias{b.param(b.shape.Channels, 0, 0), b.buffer()})
}

func (l bias) forward(x []float32) []float32 {
	for c, offset := range l.offset.value {
		for i := c; i < len(x); i += l.offset.n {
			l.y[i] = x[i] + offset
		}
	}
	return l.y
}

func (l bias) backward(dy []float32, learn bool) []float32 {
	if learn {
		for i, d := range dy {
			l.offset.grad[i%l.offset.n] += d
		}
	}
	return dy
}

type tanh struct{ y, dx []float32 }

// Tanh squashes every value into (-1, 1).
func (b *Builder) Tanh() { b.layers = append(b.layers, tanh{b.buffer(), b.buffer()}) }

func (l tanh) forward(x []float32) []float32 {
	for i, v := range x {
		l.y[i] = float32(math.Tanh(float64(v)))
	}
	return l.y
}

func (l tanh) backward(dy []float32, _ bool) []float32 {
	for i, y := range l.y {
		l.dx[i] = dy[i] * (1 - y*y)
	}
	return l.dx
}
