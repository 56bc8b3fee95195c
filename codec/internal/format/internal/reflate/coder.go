package reflate

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

// A coder writes a recipe or reads one, so that one model serves both ways.
// Each method is given the value to write, which a reader ignores, and returns
// the value in the recipe.
type coder struct {
	entropy.Coder
	enc *entropy.BitEncoder // nil in a reader
}

func writingTo(enc *entropy.BitEncoder) coder { return coder{entropy.Writing(enc), enc} }

func (c *coder) writing() bool { return c.enc != nil }

// symbol codes a value below len(tree), which is a power of two.
func (c *coder) symbol(tree []entropy.Prob, v int) int {
	at := 1
	for bit := len(tree) >> 1; bit > 0; bit >>= 1 {
		at = 2*at + oneIf(c.Flag(&tree[at], v&bit != 0))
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
	for n < len(m.longer) && c.Flag(&m.longer[n], n+1 < bits.Len(uint(v))) {
		n++
	}
	learnt := min(n, 2)
	low := n - learnt
	top := c.symbol(m.top[n][:1<<learnt], v>>low)
	return (1<<learnt|top)<<low + c.Plain(v&(1<<low-1), low) - 1
}
