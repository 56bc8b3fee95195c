package page

import (
	"slices"

	"github.com/edged/edged/codec/container"
)

// A Lattice moves each sample to the nearest multiple of a step. Unlike the errors
// of a tile, that follows from the sample alone. The zero value moves none.
type Lattice struct {
	Step int
	// No sample of a channel is moved out of its range. High is 0 for a channel that stays as it is.
	Low, High [4]uint16
}

// Lattice returns the coarsest that keeps the promises of a page that has its sketch.
func (p *Page) Lattice() (l Lattice) {
	if p.ExactText || p.palette != nil || p.tolerance() == 0 {
		return l
	}
	for _, ch := range p.channels {
		switch {
		case ch.way == repeated:
			l.Low[ch.index], l.High[ch.index] = l.Low[ch.source], l.High[ch.source]
		case ch.way == predicted && !ch.pinned && ch.tolerance == p.tolerance() && int(ch.values[ch.top()]-ch.values[0]) == ch.top():
			l.Step, l.Low[ch.index], l.High[ch.index] = 2*ch.tolerance+1, ch.values[0], ch.values[ch.top()]
		}
	}
	return l
}

// Exact reports whether all samples of a page that has its sketch arrive as they are.
func (p *Page) Exact() bool {
	return !slices.ContainsFunc(p.channels, func(ch channel) bool { return ch.way == painted || ch.way == predicted && ch.tolerance > 0 })
}

// Number fills a raster with the number of the multiple for each sample of another.
func (l Lattice) Number(numbers, samples *container.Raster) {
	l.translate(numbers, samples, func(v, _ int) int { return (v + l.Step/2) / l.Step })
}

// Restore is the inverse of Number, but for the error.
func (l Lattice) Restore(samples, numbers *container.Raster) {
	l.translate(samples, numbers, func(n, c int) int { return min(max(n*l.Step, int(l.Low[c])), int(l.High[c]), samples.Max()) })
}

func (l Lattice) translate(dst, src *container.Raster, change func(v, channel int) int) {
	tables := make([][]uint16, src.Channels)
	for c := range tables {
		tables[c] = span(0, src.Max())
		for v := 0; v <= src.Max() && l.High[c] > 0 && l.Step > 0; v++ {
			tables[c][v] = uint16(change(v, c))
		}
	}
	for y := range src.Height {
		from := src.Row(y)
		dst.Edit(y, func(to container.Row) {
			for c, table := range tables {
				for i := c; i < src.Width*src.Channels; i += src.Channels {
					to.Set(i, table[from.At(i)])
				}
			}
		})
	}
}
