package container

import (
	"slices"

	"github.com/edged/edged/codec/internal/spill"
)

// A banded raster lies in a Space, and only the bands of rows that are in use are
// in memory. It has no Pix8 or Pix16. Row and Edit serve for rasters of both kinds.

// bandRows is how many rows of a banded raster a coder works on at once.
const bandRows = 160

// A Row holds the samples of one row, as a Raster does those of all.
type Row struct {
	Pix8  []uint8
	Pix16 []uint16
}

// At returns a sample.
func (r Row) At(i int) uint16 {
	if r.Pix8 != nil {
		return uint16(r.Pix8[i])
	}
	return r.Pix16[i]
}

// Set changes a sample.
func (r Row) Set(i int, v uint16) {
	if r.Pix8 != nil {
		r.Pix8[i] = uint8(v)
	} else {
		r.Pix16[i] = v
	}
}

// Copy fills the row with the samples of another, from its ith on.
func (r Row) Copy(from Row, i int) {
	if r.Pix8 != nil {
		copy(r.Pix8, from.Pix8[i:])
	} else {
		copy(r.Pix16, from.Pix16[i:])
	}
}

// NewBandedRaster is NewRaster for a caller that uses only Row and Edit. The
// raster is banded if mem has a Space, and little room.
func NewBandedRaster(s Shape, mem *Allowance) (*Raster, error) {
	space, err := mem.TakeRaster(s)
	if err != nil {
		return nil, err
	}
	return RasterIn(space, s), nil
}

// TakeRaster takes the memory for a raster, and returns where it is to lie.
func (a *Allowance) TakeRaster(s Shape) (space *spill.Space, _ error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if a.expect(s); a.resident+s.Bytes() > a.limit/4 {
		space = a.space
	}
	return space, a.TakeIn(space, s.Bytes(), s.Window())
}

// Window is how many bytes of a banded raster must be in memory at once.
func (s Shape) Window() int64 { return s.Bytes() / int64(s.Height) * int64(min(s.Height, bandRows)) }

// RasterIn returns a raster of zeros whose memory the caller has taken. It is banded unless space is nil.
func RasterIn(space *spill.Space, s Shape) *Raster {
	r := &Raster{Shape: s, space: space}
	switch {
	case space == nil && s.Depth <= 8:
		r.Pix8 = make([]uint8, s.Samples())
	case space == nil:
		r.Pix16 = make([]uint16, s.Samples())
	case s.Depth <= 8:
		r.rows8 = spill.NewTable[uint8](space, s.Height, s.Width*s.Channels)
	default:
		r.rows16 = spill.NewTable[uint16](space, s.Height, s.Width*s.Channels)
	}
	return r
}

// Space is nil unless the raster is banded.
func (r *Raster) Space() *spill.Space { return r.space }

// Row returns a row, which must not be changed.
func (r *Raster) Row(y int) Row {
	switch n := r.Width * r.Channels; {
	case r.Pix8 != nil:
		return Row{Pix8: r.Pix8[y*n:][:n]}
	case r.Pix16 != nil:
		return Row{Pix16: r.Pix16[y*n:][:n]}
	case r.Depth <= 8:
		return Row{Pix8: r.rows8.Row(y)}
	}
	return Row{Pix16: r.rows16.Row(y)}
}

// Edit lets change write to a row. change must not call Row or Edit.
func (r *Raster) Edit(y int, change func(Row)) {
	switch {
	case r.space == nil:
		change(r.Row(y))
	case r.Depth <= 8:
		r.rows8.Edit(y, func(row []uint8) { change(Row{Pix8: row}) })
	default:
		r.rows16.Edit(y, func(row []uint16) { change(Row{Pix16: row}) })
	}
}

// Clone returns a raster of the same kind that shares no samples with r.
func (r *Raster) Clone() *Raster {
	if r.space == nil {
		return &Raster{Shape: r.Shape, Keep: r.Keep, NoData: r.NoData, Pix8: slices.Clone(r.Pix8), Pix16: slices.Clone(r.Pix16)}
	}
	clone := RasterIn(r.space, r.Shape)
	clone.Keep, clone.NoData = r.Keep, r.NoData
	for y := range r.Height {
		from := r.Row(y)
		clone.Edit(y, func(to Row) { to.Copy(from, 0) })
	}
	return clone
}

// Drop frees the cache of a banded raster that will not be used again.
func (r *Raster) Drop() {
	r.rows8.Drop()
	r.rows16.Drop()
}
