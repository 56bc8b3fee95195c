package jpeg

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

// A model is all that is learnt about one component.
//
// A coefficient is coded as yes-or-no questions. The log-odds of each answer are
// a sum of terms, one from each of several tables, and every term then takes a
// gradient step. That gains most of what mixing predictions would, at a fraction
// of its cost.
type model struct {
	linear [64]weights // by position
	size   [4][tableSize]ladder
	more   [4][tableSize]odds
	sign   [tableSize]odds
	half   [32]odds // whether a magnitude is in the upper half of a wide rung
}

const (
	tableSize  = 1024
	modelBytes = 64*len(weights{})*4 + (4*8+4*2+2)*tableSize + 32*2
)

// odds are log-odds, or a term of them, in units of 1/2048. Learning stops well
// before their sum wraps around, and a wrap would only cost bits.
type odds = int16

// A ladder packs four odds, so that one addition serves them all: that a
// magnitude is past rung 0, rung 1, rung 2, and any later rung.
type ladder = uint64

// chances is the logistic function of the top 12 bits of odds.
var chances = func() (t [1 << 12]uint16) {
	const one, step = 1 << 30, 1065385899 // step is one/e^(1/128)
	against := uint64(one)
	for i := range len(t) / 2 {
		c := min(one<<entropy.ChanceBits/(one+against), 1<<entropy.ChanceBits-2)
		t[i], t[len(t)-1-i] = uint16(c), uint16(1<<entropy.ChanceBits-c)
		against = against * step >> 30
	}
	return t
}()

// A coder encodes or decodes, so that the model is written once. Its methods take
// the value to encode, which a decoder ignores, and return the value coded.
type coder struct {
	encoder *entropy.BitEncoder
	decoder *entropy.BitDecoder
	rate    int32  // of learning, in units of 1/4096
	dither  uint32 // lets steps that are smaller than a unit add up

	queue entropy.BitQueue
}

// blockBits bounds what a block adds to the stream. A coefficient has up to 24 questions and 46 plain bits.
const blockBits = 64 * (24*entropy.ChanceBits + 46)

// ask codes a bit, and returns the step by which each term of its odds moves.
func (c *coder) ask(sum odds, bit int) (answer int, step odds) {
	chance := chanceOf(sum)
	if c.decoder != nil {
		bit = c.decoder.DecodeChance(chance)
	} else {
		c.queue.Put(uint64(chance), uint64(bit))
	}
	return bit, c.stepFor(chance, bit)
}

func chanceOf(sum odds) uint32 { return uint32(chances[uint16(sum)>>4]) }

func (c *coder) stepFor(chance uint32, bit int) odds {
	c.dither += 0x9e3779b9
	return odds(((int32(bit)<<12-int32(chance+8)>>4)*c.rate + int32(c.dither>>19)) >> 13)
}

// plain codes n bits of v as they are.
func (c *coder) plain(v int32, n int) int32 {
	if c.decoder != nil {
		return int32(c.decoder.DecodeBits(n))
	}
	for i := n - 1; i >= 0; i-- {
		c.queue.Put(1<<(entropy.ChanceBits-1), uint64(v>>(i&31)&1))
	}
	return v & (1<<n - 1)
}

// escape codes a number below 1<<16 that the model did not expect.
func (c *coder) escape(v int32) int32 {
	n := 0
	for n < 15 && c.plain(int32(oneIf(v+1 >= 2<<n)), 1) != 0 {
		n++
	}
	return 1<<n + c.plain(v+1, n) - 1
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// atMost is min without a branch, which the compiler would use for an index.
func atMost(v, limit int32) int32 { return limit + (v-limit)&((v-limit)>>31) }

// levels holds 4·log2(v), roughly, and v itself below 8.
var levels = func() (t [1 << 13]uint8) {
	for v := range t {
		n := bits.Len(uint(v|4)) - 3
		t[v] = uint8(n<<2 + v>>n)
	}
	return t
}()

// level is at most 47.
func level(v int32) int32 { return int32(levels[min(uint32(v), uint32(len(levels)-1))]) }

// coarse is half as fine as level, and at most 15. It is v itself below 4.
func coarse(v int32) int32 { return int32(coarseLevels[min(uint32(v), uint32(len(coarseLevels)-1))]) }

// few is coarse for a count of coefficients, which is below 256.
func few(v int32) int32 { return int32(coarseLevels[uint8(v)]) }

var coarseLevels = func() (t [1 << 8]uint8) {
	for v := range t {
		n := bits.Len(uint(v|2)) - 2
		t[v] = uint8(n<<1 + v>>n)
	}
	return t
}()
