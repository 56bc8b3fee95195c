package mixture

import "github.com/edged/edged/codec/entropy"

const oddsShift, oddsLimit = entropy.OddsShift, entropy.OddsLimit

// quantiles is the inverse of entropy.Logistic in 256 steps, in units of 1/32.
var quantiles = func() (t [256]int16) {
	at := 0
	for i := range t {
		for entropy.Logistic(int64(at-512)<<(oddsShift-5)) < int64(2*i+1)<<(entropy.TotalBits-9) {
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

// sharpness is 2^24 over the scale of each grade, and spread 2^8 times it.
var sharpness, spread = func() (inverse, scale [grades]int32) {
	const one, step = 1 << 30, 1050733751 // step is one/2^(1/32)
	v := int64(1) << (24 - leastScale)
	for i := range inverse {
		inverse[i], scale[i] = int32(v), int32(1<<32/v)
		v = (v*step + one/2) >> 30
	}
	return inverse, scale
}()
