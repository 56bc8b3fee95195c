package residual

import "github.com/edged/edged/codec/internal/entropy"

// Bilevel codes a plane of zeros and ones, each under the pattern of its 14
// nearest coded neighbours. A logistic is the wrong shape for two values.
func Bilevel(c entropy.Coder, pix []uint16, width int) {
	const spare = 3
	probs := make([]entropy.Prob, 1<<14)
	above2, above, row := make([]uint8, width+spare), make([]uint8, width+spare), make([]uint8, width+spare)
	for ; len(pix) > 0; pix = pix[width:] {
		// Each of these holds a row's latest neighbours, the rightmost lowest.
		far, near, own := uint(above2[0]), uint(above[0]<<2|above[1]<<1|above[2]), uint(0)
		for x, v := range pix[:width] {
			far, near = far<<1|uint(above2[x+1]), near<<1|uint(above[x+3])
			bit := c.Bit(&probs[far&7<<11|near&127<<4|own&15], int(v))
			pix[x], row[x], own = uint16(bit), uint8(bit), own<<1|uint(bit)
		}
		above2, above, row = above, row, above2
	}
}
