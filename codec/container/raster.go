package container

import (
	"fmt"

	"github.com/edged/edged/codec/internal/spill"
)

// MaxSide is the greatest width or height of a raster.
const MaxSide = 1 << 24

// Shape is the size of a raster.
type Shape struct {
	Width, Height int
	Channels      int // 1 to 4; with three or more, the second is green or luma-like
	Depth         int // bits in a sample, 1 to 16
}

// Check reports a shape that no raster can have.
func (s Shape) Check() error {
	if s.Width < 1 || s.Width > MaxSide || s.Height < 1 || s.Height > MaxSide ||
		s.Channels < 1 || s.Channels > 4 || s.Depth < 1 || s.Depth > 16 {
		return fmt.Errorf("an image of %d×%d with %d channels of %d bits is not supported", s.Width, s.Height, s.Channels, s.Depth)
	}
	return nil
}

// Samples counts the samples of all channels.
func (s Shape) Samples() int64 { return int64(s.Width) * int64(s.Height) * int64(s.Channels) }

// Bytes is the memory that a raster of this shape takes.
func (s Shape) Bytes() int64 { return s.Samples() * int64((s.Depth+7)/8) }

// Max is the greatest value that a sample can have.
func (s Shape) Max() int { return 1<<s.Depth - 1 }

// A Raster holds unsigned samples row by row, with the channels of a pixel
// side by side. Neighbouring values should mean similar brightness: formats
// offset signed samples and sort palettes.
type Raster struct {
	Shape
	// Keep has bit c set if no fidelity may change channel c, as with alpha,
	// palette indices and colour keys.
	Keep uint8
	// NoData, if set, is a value that stands for a missing sample. No fidelity
	// may change it, or change another into it.
	NoData *uint16

	Pix8  []uint8  // the samples, if Depth is at most 8
	Pix16 []uint16 // the samples otherwise

	// A banded raster has these instead.
	space  *spill.Space
	rows8  *spill.Table[uint8]
	rows16 *spill.Table[uint16]
}

// NewRaster takes a raster of zeros from mem.
func NewRaster(s Shape, mem *Allowance) (*Raster, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	mem.expect(s)
	if err := mem.Take(s.Bytes()); err != nil {
		return nil, err
	}
	return RasterIn(nil, s), nil
}

func (a *Allowance) expect(s Shape) {
	if a.Beside != nil {
		a.beside = a.Beside(s)
	}
}

// Index is the position of a sample in Pix8 or Pix16.
func (r *Raster) Index(x, y, c int) int { return (y*r.Width+x)*r.Channels + c }

// At returns the sample at an Index.
func (r *Raster) At(i int) uint16 {
	if r.Depth <= 8 {
		return uint16(r.Pix8[i])
	}
	return r.Pix16[i]
}

// Set changes the sample at an Index.
func (r *Raster) Set(i int, v uint16) {
	if r.Depth <= 8 {
		r.Pix8[i] = uint8(v)
	} else {
		r.Pix16[i] = v
	}
}
