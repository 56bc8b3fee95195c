package qwlstm

// The key matrix is made of low-order digits, so every bit of the arithmetic
// must be the same on every processor. Two rules see to that throughout this
// package. Each product is converted explicitly, which forbids a fused
// multiply-add. And package math, whose functions differ between processors,
// gives way to the series below.

// sincos is accurate for angles up to π/2.
func sincos(angle float64) (sin, cos float64) {
	square := float64(angle * angle)
	sin, cos = 1, 1
	for n := 24.0; n > 0; n -= 2 {
		sin = 1 - float64(square*sin)/float64(n*(n+1))
		cos = 1 - float64(square*cos)/float64(n*(n-1))
	}
	return float64(sin * angle), cos
}

func sigmoid(x float64) float64 {
	// exp(-x) is exp(-x/64) squared six times.
	small, exp := -max(-32, min(32, x))/64, 1.0
	for _, inverse := range [...]float64{1. / 8, 1. / 7, 1. / 6, 1. / 5, 1. / 4, 1. / 3, 1. / 2, 1} {
		exp = 1 + float64(exp*float64(small*inverse))
	}
	for range 6 {
		exp = float64(exp * exp)
	}
	return 1 / (1 + exp)
}

func tanh(x float64) float64 { return float64(2*sigmoid(x+x)) - 1 }

// dot keeps four sums, so that the additions need not wait for one another.
func dot(a, b []float64) float64 {
	var s0, s1, s2, s3 float64
	b = b[:len(a)]
	i := 0
	for ; i+3 < len(a); i += 4 {
		s0 += float64(a[i] * b[i])
		s1 += float64(a[i+1] * b[i+1])
		s2 += float64(a[i+2] * b[i+2])
		s3 += float64(a[i+3] * b[i+3])
	}
	for ; i < len(a); i++ {
		s0 += float64(a[i] * b[i])
	}
	return (s0 + s1) + (s2 + s3)
}

func addScaled(dst []float64, scale float64, src []float64) {
	for i := range dst {
		dst[i] += float64(scale * src[i])
	}
}
