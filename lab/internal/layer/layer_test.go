package layer

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/lab/internal/gradcheck"
)

func build(r *rand.Rand, input Shape, stack func(*Builder)) *Network {
	b := NewBuilder(input)
	stack(b)
	net := b.Build(r)
	copy(net.Params, gradcheck.Random(r, len(net.Params)))
	return net
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestEveryLayerMatchesFiniteDifferences(t *testing.T) {
	for name, stack := range map[string]func(*Builder){
		"strided convolution":    func(b *Builder) { b.Conv(4, 4, 2) },
		"convolution":            func(b *Builder) { b.Conv(2, 3, 1) },
		"transposed convolution": func(b *Builder) { b.TransposedConv(5, 4, 2) },
		"flipped convolution":    func(b *Builder) { b.TransposedConv(1, 3, 1) },
		"norm and ReLU":          func(b *Builder) { b.Norm(ReLU) },
		"norm and leaky ReLU":    func(b *Builder) { b.Norm(LeakyReLU) },
		"bias and tanh":          func(b *Builder) { b.Bias(); b.Tanh() },
		"residual":               func(b *Builder) { b.Bias(); b.Residual(func() { b.Conv(3, 3, 1); b.QuietNorm() }) },
	} {
		r, shape := rand.New(rand.NewPCG(1, 2)), Shape{6, 3}
		net, x := build(r, shape, stack), gradcheck.Random(r, shape.Len())
		dy := gradcheck.Random(r, len(net.Forward(x)))
		alone := slices.Clone(net.InputGradient(dy))
		if slices.ContainsFunc(net.Grad, func(g float32) bool { return g != 0 }) || !slices.Equal(alone, net.Backward(dy)) {
			t.Errorf("%s: InputGradient changes Grad, or differs from Backward", name)
		}
		loss := func() float64 { return dot(net.Forward(x), dy) }
		gradcheck.Check(t, name+", input", x, alone, 1e-3, loss)
		gradcheck.Check(t, name+", parameters", net.Params, net.Grad, 1e-3, loss)
	}
}

func TestConvolutionMatchesTheDefinition(t *testing.T) {
	const side, channels, filters, kernel = 6, 2, 3, 4
	r := rand.New(rand.NewPCG(1, 2))
	net, x := build(r, Shape{side, channels}, func(b *Builder) { b.Conv(filters, kernel, 2) }), gradcheck.Random(r, side*side*channels)
	for i, got := range net.Forward(x) {
		var want float32
		for tap := range kernel * kernel * channels {
			row, col := i/filters/3*2-1+tap/channels/kernel, i/filters%3*2-1+tap/channels%kernel
			if row >= 0 && row < side && col >= 0 && col < side {
				want += x[(row*side+col)*channels+tap%channels] * net.Params[tap*filters+i%filters]
			}
		}
		if math.Abs(float64(got-want)) > 1e-5 {
			t.Fatalf("output %d is %v, want %v", i, got, want)
		}
	}
}
