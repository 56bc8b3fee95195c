package jpeg

import (
	"math/bits"

	"github.com/edged/edged/codec/entropy"
)

// A model is all that is learnt about one component.
//
// A coefficient is coded as yes-or-no questions. The log-odds of each answer are
// a sum of terms, one from each of several tables, and every term then takes a
// gradient step. That gains most of what mixing predictions would, at a fraction
// of its cost.
type model struct {
	// Linear estimates of a coefficient and of its magnitude, by position.
	mean  [64]weights
	scale [64]weights

	size [sizeTables][tableSize]ladder
	sign [signTables][tableSize]int32
	more [moreTables][tableSize]int32
	low  [16][2]int32
}

const (
	sizeTables = 6
	signTables = 3
	moreTables = 7
	tableSize  = 1024
	rungs      = 8
	features   = 8

	modelBytes = 4 * (2*64*features + (sizeTables*rungs+signTables+moreTables)*tableSize + 32)
)

// A ladder holds the terms for "is the magnitude past this rung?".
type ladder [rungs]int32

// weights are in units of 1/65536.
type weights [features]int32

func (w *weights) dot(f *[features]int32) int32 {
	return int32((int64(w[0])*int64(f[0]) + int64(w[1])*int64(f[1]) + int64(w[2])*int64(f[2]) + int64(w[3])*int64(f[3]) +
		int64(w[4])*int64(f[4]) + int64(w[5])*int64(f[5]) + int64(w[6])*int64(f[6]) + int64(w[7])*int64(f[7])) >> 16)
}

// Log-odds are in units of 1/65536, and are looked up in steps of 1/128 up to ±16.
const (
	oddsShift = 9
	oddsRange = 2048
)

// chances is the logistic function.
var chances = func() (t [2 * oddsRange]uint16) {
	const one, step = 1 << 30, 1065385899 // step is one/e^(1/128)
	against := uint64(one)
	for i := range oddsRange {
		c := min((one<<entropy.ChanceBits+one/2)/(one+against), 1<<entropy.ChanceBits-2)
		t[oddsRange+i], t[oddsRange-1-i] = uint16(c), uint16(1<<entropy.ChanceBits-c)
		against = against * step >> 30
	}
	return t
}()

// A coder encodes or decodes, so that the model is written once. Its methods take
// the value to encode, which a decoder ignores, and return the value coded.
type coder struct {
	encoder *entropy.BitEncoder
	decoder *entropy.BitDecoder
	rate    int32 // of learning, in units of 1/4096
}

// ask codes a bit, and returns the step by which each term of its odds moves.
func (c *coder) ask(odds int32, yes bool) (answer bool, step int32) {
	chance := chances[min(max(odds>>oddsShift+oddsRange, 0), 2*oddsRange-1)]
	bit := count(yes)
	if c.decoder != nil {
		bit = c.decoder.DecodeChance(uint32(chance))
	} else {
		c.encoder.EncodeChance(uint32(chance), bit)
	}
	return bit != 0, ((int32(bit)<<entropy.ChanceBits-int32(chance))*c.rate + 1<<11) >> 12
}

// plain codes n bits of v as they are.
func (c *coder) plain(v int32, n int) int32 {
	if c.decoder != nil {
		return int32(c.decoder.DecodeBits(n))
	}
	c.encoder.EncodeBits(uint32(v), n)
	return v & (1<<n - 1)
}

// escape codes a number below 1<<16 that the model did not expect.
func (c *coder) escape(v int32) int32 {
	n := 0
	for n < 15 && c.plain(int32(count(v+1 >= 2<<n)), 1) != 0 {
		n++
	}
	return 1<<n + c.plain(v+1, n) - 1
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// level is 4·log2(v), roughly. It is v itself below 8.
func level(v int32) uint {
	n := uint(bits.Len32(uint32(v)|4)) - 3
	return n<<2 + uint(uint32(v)>>(n&31))
}

// coarse is 2·log2(v), roughly, and at most limit. It is v itself below 4.
func coarse(v int32, limit uint) uint {
	n := uint(bits.Len32(uint32(v)|2)) - 2
	return min(n<<1+uint(uint32(v)>>(n&31)), limit)
}
