package mixture

import "github.com/edged/edged/codec/internal/entropy"

const oddsShift, oddsLimit = entropy.OddsShift, entropy.OddsLimit

// quantiles is the inverse of entropy.Logistic in 256 steps, in units of 1/32.
var quantiles = func() (t [256]int16) {
	at := 0
	for i := range t {
		for entropy.Logistic.At(int32(at-512)<<(oddsShift-5)) < int32(2*i+1)<<(entropy.TotalBits-9) {
			at++
		}
		t[i] = int16(at - 512)
	}
	return t
}()

// Scales are graded in 1/32 of an octave, from 2^leastScale steps up.
const (
	leastScale = -5
	grades     = 640
)

// A scale is what follows from a grade.
type scale struct {
	sharpness int32 // 2^24 over the scale
	spread    int32 // 2^8 times it
	inside    int32 // x/(e^x-1), with oddsShift fraction bits, where x is 1 over it
}

var scales = func() (t [grades]scale) {
	const one, step = 1 << 30, 1050733751 // step is one/2^(1/32)
	v := int64(1) << (24 - leastScale)
	for i := range t {
		sum, term := int64(0), int64(1<<16) // of the series of (e^x-1)/x
		for n := int64(2); term > 0 && sum < 1<<30; n++ {
			sum, term = sum+term, term*v>>24/n
		}
		t[i] = scale{int32(v), int32(1 << 32 / v), int32(1 << (16 + oddsShift) / sum)}
		v = (v*step + one/2) >> 30
	}
	return t
}()
