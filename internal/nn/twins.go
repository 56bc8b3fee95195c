package nn

import "math/bits"

// Log2One is the Log2 of 2.
const Log2One = 128

// Log2 is the logarithm of a positive v, straight between powers of two. The
// kernels read it off the exponent and fraction of v as a float.
func Log2(v int32) int32 {
	whole := bits.Len32(uint32(v)) - 1
	return int32(whole)*Log2One + int32(uint32(v)<<(31-whole)>>24)%Log2One
}

func denseTwin(dst, src []Vec, weights []int16, bias []int32, in, shift int, floor int16) {
	for ; len(dst) > 0; dst, src = dst[len(bias):], src[in:] {
		for o, b := range bias {
			w := weights[o/4*4*in+o%4*2:]
			// Four lanes at a time stay in registers even on 32-bit arm.
			for lane := 0; lane < Lanes; lane += 4 {
				s0, s1, s2, s3 := b, b, b, b
				for i := 0; i < in; i += 2 {
					x, y := (*[4]int16)(src[i][lane:]), (*[4]int16)(src[i+1][lane:])
					wx, wy := int32(w[4*i]), int32(w[4*i+1])
					s0 += wx*int32(x[0]) + wy*int32(y[0])
					s1 += wx*int32(x[1]) + wy*int32(y[1])
					s2 += wx*int32(x[2]) + wy*int32(y[2])
					s3 += wx*int32(x[3]) + wy*int32(y[3])
				}
				for k, s := range [4]int32{s0, s1, s2, s3} {
					dst[o][lane+k] = max(saturate(s>>shift), floor)
				}
			}
		}
	}
}

// cells returns the two Vecs whose difference is the tap at a position.
func (t Tap) cells(field []int16, at int) (a, b *Vec) {
	return (*Vec)(field[at+int(t.a):]), (*Vec)(field[at&int(t.moves)+int(t.b):])
}

func blendTwin(dst, field []int16, at int, taps []Tap, weights []int16, bias int32, low, high int16, absolute bool) {
	for ; len(dst) > 0; dst, at = dst[Lanes:], at+Lanes {
		var sums [Lanes]int32
		for i, t := range taps {
			a, b := t.cells(field, at)
			for lane := range sums {
				d := int32(a[lane]) - int32(b[lane])
				if absolute {
					d = max(d, -d)
				}
				sums[lane] += int32(weights[i]) * int32(saturate(d))
			}
		}
		for lane, sum := range sums {
			dst[lane] = min(max(saturate((sum+bias)>>WeightShift), low), high)
		}
	}
}

func featuresTwin(dst []Vec, stride int, field []int16, at int, taps []Tap, activity []int16) {
	for ; len(activity) > 0; dst, at, activity = dst[stride:], at+Lanes, activity[Lanes:] {
		var gains [Lanes]int32
		for lane, v := range activity[:Lanes] {
			gains[lane] = FeatureOne << gainShift / int32(v)
			dst[len(taps)][lane] = int16(Log2(int32(v)))
		}
		for i, t := range taps {
			a, b := t.cells(field, at)
			for lane, gain := range gains {
				f := int32(saturate(int32(a[lane])-int32(b[lane]))) * gain >> gainShift
				dst[i][lane] = int16(min(max(f, -FeatureLimit), FeatureLimit))
			}
		}
	}
}

func dotTwin(a, b []Vec, stride int) (sum int32) {
	for i := 0; i < len(a); i += stride {
		for lane := range Lanes {
			sum += int32(a[i][lane]) * int32(b[i][lane])
		}
	}
	return sum
}
