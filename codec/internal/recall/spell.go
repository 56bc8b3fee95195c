package recall

import (
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

// A speller codes a pixel that was not offered, sample by sample.
type speller struct {
	// partners holds, by a hash of a pixel's first samples, the one that came next.
	partners [1 << 15]uint16
	partner  [4][2]entropy.Prob
	sizes    [4][10]entropy.Size
	signs    [4][9]entropy.Prob
}

func (s *speller) spell(c entropy.Coder, tops []int, v, left, above, corner pixel) (out pixel) {
	miss, known := 0, 0
	for p, top := range tops {
		w, n, nw, sample := left.sample(p), above.sample(p), corner.sample(p), v.sample(p)
		guess := min(max(w+n-nw, min(w, n)), max(w, n))
		partner := &s.partners[mix(uint64(p), out, 0)>>49]
		if p > 0 && c.Flag(&s.partner[p][known], sample == int(*partner)) {
			sample, known = int(*partner), 1
		} else {
			// The planes of a colour image tend to err alike.
			from := min(max(guess+miss, 0), top)
			spread := min(bits.Len(uint(max(w-nw, nw-w)+max(n-nw, nw-n)+max(miss, -miss))), 9)
			size := c.Number(&s.sizes[p][spread], max(sample-from, from-sample))
			if size != 0 && c.Flag(&s.signs[p][8*from/top], sample < from) {
				size = -size
			}
			sample, known = from+size, 0
		}
		sample = min(max(sample, 0), top)
		*partner, miss = uint16(sample), sample-guess
		out |= pixel(sample) << (16 * p)
	}
	return out
}
