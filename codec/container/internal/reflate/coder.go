package reflate

import (
	"math/bits"

	"github.com/edged/edged/codec/entropy"
)

// A coder writes a recipe or reads one, so that one model serves both ways.
// Each method is given the value to write, which a reader ignores, and returns
// the value in the recipe.
type coder struct {
	enc *entropy.BitEncoder
	dec *entropy.BitDecoder
}

func (c *coder) writing() bool { return c.enc != nil }

func (c *coder) flag(p *entropy.Prob, v bool) bool {
	if c.writing() {
		c.enc.Encode(p, oneIf(v))
		return v
	}
	return c.dec.Decode(p) == 1
}

// raw codes n bits that cannot be predicted.
func (c *coder) raw(v, n int) int {
	if c.writing() {
		c.enc.EncodeBits(uint32(v), n)
		return v & (1<<n - 1)
	}
	return int(c.dec.DecodeBits(n))
}

// symbol codes a value below len(tree), which is a power of two.
func (c *coder) symbol(tree []entropy.Prob, v int) int {
	at := 1
	for bit := len(tree) >> 1; bit > 0; bit >>= 1 {
		at = 2*at + oneIf(c.flag(&tree[at], v&bit != 0))
	}
	return at - len(tree)
}

// A numberModel learns the size and the top bits of numbers up to 1<<17 - 2.
type numberModel struct {
	longer [16]entropy.Prob
	top    [17][4]entropy.Prob
}

func (c *coder) number(m *numberModel, v int) int {
	v++
	n := 0
	for n < len(m.longer) && c.flag(&m.longer[n], n+1 < bits.Len(uint(v))) {
		n++
	}
	learnt := min(n, 2)
	low := n - learnt
	top := c.symbol(m.top[n][:1<<learnt], v>>low)
	return (1<<learnt|top)<<low + c.raw(v, low) - 1
}
