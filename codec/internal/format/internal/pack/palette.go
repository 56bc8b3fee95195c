package pack

import (
	"cmp"
	"slices"
)

// A Palette renumbers indices from dark to bright, so that they can be
// predicted like grey levels.
type Palette struct {
	rank, index [256]uint8
}

// SortPalette orders the first n indices, at most 256, by the brightness of
// their colours. Indices past them keep their numbers.
func SortPalette(n int, colour func(i int) (r, g, b int)) *Palette {
	p := new(Palette)
	for i := range p.index {
		p.index[i] = uint8(i)
	}
	luma := func(i uint8) int {
		r, g, b := colour(int(i))
		return 299*r + 587*g + 114*b
	}
	slices.SortStableFunc(p.index[:n], func(a, b uint8) int { return cmp.Compare(luma(a), luma(b)) })
	for rank, i := range p.index {
		p.rank[i] = uint8(rank)
	}
	return p
}

// Colours lists the colours of the first n indices in the order of their samples.
func (p *Palette) Colours(n int, colour func(i int) (r, g, b int)) [][3]uint8 {
	colours := make([][3]uint8, len(p.index))
	for rank, i := range p.index[:n] {
		r, g, b := colour(int(i))
		colours[rank] = [3]uint8{uint8(r), uint8(g), uint8(b)}
	}
	return colours
}
