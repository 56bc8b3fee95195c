// Package nn holds the arithmetic of the project's neural nets.
//
// Training uses floats: a matrix product, dense layers and two optimisers.
// Inference uses integers, since two nodes must agree on every bit. Each integer
// kernel works on Lanes independent samples at once, has forms for AVX2, NEON and
// mostly ARMv6, and has a plain Go twin that defines its result.
package nn

import "math"

// Lanes is how many samples a kernel works on at once.
const Lanes = 16

// A Vec holds one value for each lane.
type Vec [Lanes]int16

// A Wide is a Vec of 32-bit values.
type Wide = [Lanes]int32

// Vecs is how many Vecs hold n lanes.
func Vecs(n int) int { return (n + Lanes - 1) / Lanes }

func saturate(v int32) int16 { return int16(min(max(v, math.MinInt16), math.MaxInt16)) }

// Dot sums, over all lanes, the products of rows i and j of each block of
// blocks, which is whole blocks of stride rows. The sum wraps at 32 bits.
func Dot(blocks []Vec, stride, i, j int) int32 {
	if len(blocks) == 0 {
		return 0
	}
	last := len(blocks) - stride
	return dot(blocks[i:i+last+1], blocks[j:j+last+1], stride)
}
