package jpeg

import (
	"math/bits"

	"github.com/edged/edged/codec/container"
)

func (c *component) grid() container.Grid {
	return container.Grid{Cols: c.cols, Rows: c.rows, H: c.h, V: c.v}
}

// apart reports whether the picture's coefficients travel in its spectrum.
func (p *picture) apart() bool { return p.spectrum != nil && p.spectrum.Apart }

// startSpectrum has the picture's coefficients copied to s, which may be nil.
func (p *picture) startSpectrum(s *container.Spectrum) {
	if p.spectrum = s; s == nil {
		return
	}
	s.Components = nil
	for _, c := range p.components {
		out := container.Component{Grid: c.grid(), DC: c.dc, AC: c.grid().NewAC(s.Space)}
		for k, step := range c.quant {
			out.Steps[k] = uint16(max(step, 1))
		}
		s.Components = append(s.Components, out)
	}
}

// copyRow adds a window to the spectrum, if there is one.
func (p *picture) copyRow(w window, mcuRow int) error {
	if p.spectrum == nil {
		return nil
	}
	count := func(b *block) int { return bits.Len64(b.nonzero >> 1) }
	for i, c := range p.components {
		for y := range c.v {
			blocks, size := w[i][y*c.cols:][:c.cols], c.cols
			for x := range blocks {
				size += count(&blocks[x])
			}
			// The DC plane is counted too, since the spectrum keeps it alive.
			if err := p.spectrum.Memory.Take(int64(2*(size+c.cols) + 64)); err != nil {
				if p.spectrum.Components = nil; p.apart() {
					return err
				}
				p.spectrum = nil
				return nil
			}
			row := make([]int16, 0, size)
			for x := range blocks {
				n := count(&blocks[x])
				row = append(append(row, int16(n)), blocks[x].coef[1:1+n]...)
			}
			p.spectrum.Components[i].AC.Set(mcuRow*c.v+y, row)
		}
	}
	return nil
}

// useSpectrum takes the picture's coefficients from s, if it has their shape.
func (p *picture) useSpectrum(s *container.Spectrum) bool {
	if len(s.Components) != len(p.components) {
		return false
	}
	for i, c := range p.components {
		if s.Components[i].Grid != c.grid() {
			return false
		}
		c.dc = s.Components[i].DC
	}
	p.spectrum = s
	return true
}

// loadRow fills a window's AC coefficients from the spectrum.
func (p *picture) loadRow(w window, row int) {
	for i, c := range p.components {
		clear(w[i])
		for y := range c.v {
			from := p.spectrum.Components[i].AC.Row(row*c.v + y)
			for x := range c.cols {
				b, n := &w[i][y*c.cols+x], int(from[0])
				for k, v := range from[1 : 1+n] {
					b.coef[(k+1)&63] = v
					b.nonzero |= uint64(oneIf(v != 0)) << ((k + 1) & 63)
				}
				from = from[1+n:]
			}
		}
	}
}
