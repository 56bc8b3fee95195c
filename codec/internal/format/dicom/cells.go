package dicom

import (
	"errors"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/flat"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

var errHighBits = errors.New("the DICOM's unused bits are in use")

// cells says how samples sit in the low bits of their bytes or words. The bits
// above should be zero, or repeat the sign, but may hold an overlay or junk.
type cells struct {
	allocated, stored int
	signed            bool
}

// sample returns the stored bits of a cell, offset if they are signed.
func (c cells) sample(cell uint16) uint16 { return (cell + c.offset()) & (1<<c.stored - 1) }

// cell returns the clean cell of a sample.
func (c cells) cell(sample uint16) uint16 { return (sample - c.offset()) & (1<<c.allocated - 1) }

func (c cells) offset() uint16 {
	if c.signed {
		return 1 << (c.stored - 1)
	}
	return 0
}

// describe gives m its depth, and the means to move its rows.
func (c cells) describe(m *flat.Image, place func(r *container.Raster, n int) pack.Place, highBits bool) {
	m.Shapes[0].Depth = c.stored
	if highBits && c.stored < c.allocated {
		high := m.Shapes[0]
		high.Depth = c.allocated - c.stored
		m.Shapes = append(m.Shapes, high)
	}
	high := make([]uint16, m.Samples*int64(len(m.Shapes)-1)) // sides are 16-bit numbers, so this is small

	m.Store = func(rs []*container.Raster, n int, row []uint16) error {
		for i, cell := range row {
			row[i] = c.sample(cell)
			if stray := (cell ^ c.cell(row[i])) >> c.stored; i < len(high) {
				high[i] = stray
			} else if stray != 0 {
				return errHighBits
			}
		}
		place(rs[0], n).Store(rs[0], row)
		if len(high) > 0 {
			place(rs[1], n).Store(rs[1], high)
		}
		return nil
	}
	m.Load = func(rs []*container.Raster, n int, row []uint16) {
		place(rs[0], n).Load(rs[0], row)
		for i, sample := range row {
			row[i] = c.cell(sample)
		}
		if len(high) > 0 {
			place(rs[1], n).Load(rs[1], high)
			for i, stray := range high {
				row[i] ^= stray << c.stored
			}
		}
	}
}
