package layer

import "math"

// Slopes of the activation below zero.
const (
	ReLU      = 0
	LeakyReLU = 0.2
)

const normEpsilon = 1e-5

// norm is instance normalisation and its activation in one, which saves two passes over the image.
type norm struct {
	gain, offset *param
	slopes       [2]float32 // indexed by the sign bit, since a branch would be mispredicted
	mean, scale  []float32
	x, y, dx     []float32
}

// Norm adds instance normalisation with a learnt gain and offset, then an activation of the given slope.
func (b *Builder) Norm(slope float32) { b.norm(1, slope) }

// QuietNorm adds instance normalisation with no activation and a first gain of zero.
// A residual block that ends with it starts as the identity, and trains sooner.
func (b *Builder) QuietNorm() { b.norm(0, 1) }

func (b *Builder) norm(gain float64, slope float32) {
	c := b.shape.Channels
	b.layers = append(b.layers, &norm{
		gain: b.param(c, gain, 0), offset: b.param(c, 0, 0), slopes: [2]float32{1, slope},
		mean: make([]float32, c), scale: make([]float32, c), y: b.buffer(), dx: b.buffer(),
	})
}

func (l *norm) slope(v float32) float32 { return l.slopes[math.Float32bits(v)>>31] }

func (l *norm) forward(x []float32) []float32 {
	l.x = x
	step, y := len(l.mean), l.y[:len(x)]
	n := float64(len(x) / step)
	for c := range step {
		var sum, squares float64
		for i := c; i < len(x); i += step {
			v := float64(x[i])
			sum += v
			squares += v * v
		}
		mean := float32(sum / n)
		scale := float32(1 / math.Sqrt(squares/n-sum*sum/(n*n)+normEpsilon))
		l.mean[c], l.scale[c] = mean, scale
		gain, offset := scale*l.gain.value[c], l.offset.value[c]
		for i := c; i < len(x); i += step {
			v := (x[i]-mean)*gain + offset
			y[i] = v * l.slope(v)
		}
	}
	return y
}

func (l *norm) backward(dy []float32, learn bool) []float32 {
	step, x, dx := len(l.mean), l.x[:len(dy)], l.dx[:len(dy)]
	n := float32(len(x) / step)
	for c := range step {
		mean, scale := l.mean[c], l.scale[c]
		gain, offset := scale*l.gain.value[c], l.offset.value[c]
		var sum, dot float32
		for i := c; i < len(x); i += step {
			v := x[i] - mean
			d := dy[i] * l.slope(v*gain+offset)
			dx[i] = d
			sum += d
			dot += d * v
		}
		if learn {
			l.gain.grad[c] += dot * scale
			l.offset.grad[c] += sum
		}
		shift, tilt := sum/n, dot*scale*scale/n
		for i := c; i < len(x); i += step {
			dx[i] = gain * (dx[i] - shift - tilt*(x[i]-mean))
		}
	}
	return dx
}
