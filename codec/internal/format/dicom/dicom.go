// Package dicom splits DICOM files whose pixel data are not compressed, and
// finds the frames of those that are.
package dicom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/flat"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// Format is the container for DICOM.
type Format struct{}

// Name implements container.Format.
func (Format) Name() string { return "dicom" }

// Match implements container.Format. Older devices write no preamble, and start
// with one of the first elements of group 2 or 8.
func (Format) Match(head []byte) bool {
	return hasPreamble(head) ||
		len(head) >= 8 && (head[0] == 2 || head[0] == 8) && head[1] == 0 && head[2] <= 0x18 && head[3] == 0 &&
			(isUpper(head[4]) && isUpper(head[5]) || head[5]|head[6]|head[7] == 0)
}

// Split implements container.Format. Medical images are never changed, so the
// parts are exact even if lossy ones were asked for.
func (Format) Split(file *io.SectionReader, _ container.Options, mem *container.Allowance) (*container.Parts, error) {
	d, err := readDataSet(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return nil, err
	}
	m, err := d.image(false)
	if err != nil {
		return nil, err
	}
	p, err := m.Split(file, false, mem)
	if !errors.Is(err, errHighBits) {
		return p, err
	}
	if m, err = d.image(true); err != nil {
		return nil, err
	}
	return m.Split(file, false, mem)
}

// Join implements container.Format.
func (Format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	return flat.Join(w, p, mem, func(header []byte) (*flat.Image, error) {
		d, err := readDataSet(bytes.NewReader(header))
		if err != nil {
			return nil, err
		}
		return d.image(len(p.Rasters) > 1)
	})
}

// image describes the pixel data as one raster, with the frames one below the
// other. With highBits, a second one holds the bits above the stored ones.
func (d *dataSet) image(highBits bool) (*flat.Image, error) {
	if d.compressed || d.pixelSize == undefinedLength {
		return nil, errCompressed
	}
	frames, err := strconv.Atoi(d.text(frameCount))
	if err != nil || frames < 1 {
		frames = 1
	}
	rows, allocated := d.number(rowCount, 0), d.number(bitsAllocated, 0)
	if allocated != 1 && allocated != 8 && allocated != 16 {
		return nil, fmt.Errorf("DICOM samples of %d bits are not supported", allocated)
	}
	if rows == 0 || frames > container.MaxSide/rows {
		return nil, errors.New("the DICOM has no rows, or too many")
	}
	shape := container.Shape{Width: d.number(columnCount, 0), Height: rows * frames, Channels: d.number(samplesPerPixel, 1), Depth: allocated}
	m := &flat.Image{
		Layout: pack.Layout{Bits: allocated, LowFirst: allocated == 1 || d.order == binary.LittleEndian},
		Offset: d.pixelOffset, Rows: shape.Height,
	}
	place := func(r *container.Raster, n int) pack.Place { return pack.Line(r, 0, n) }
	switch {
	case d.text(photometric) == "YBR_FULL_422": // two lumas, then their two chromas
		shape.Width, shape.Channels = shape.Width/2, 4
		m.Samples = int64(shape.Width) * 4
	case allocated == 1: // rows are not padded, but eight of them fill whole bytes
		shape.Height &^= 7
		m.Rows, m.Samples = shape.Height/8, 8*int64(shape.Width)*int64(shape.Channels)
		place = func(r *container.Raster, n int) pack.Place { return pack.Line(r, 0, 8*n) }
	case d.number(planar, 0) == 1 && shape.Channels <= 4:
		m.Rows, m.Samples = shape.Height*shape.Channels, int64(shape.Width)
		place = func(r *container.Raster, n int) pack.Place {
			return pack.Plane(r, 0, n/rows/r.Channels*rows+n%rows, n/rows%r.Channels)
		}
	default:
		m.Samples = int64(shape.Width) * int64(shape.Channels)
	}
	m.Stride, m.Shapes = m.Layout.Size(m.Samples), []container.Shape{shape}
	if err := m.Check(d.pixelOffset + d.pixelSize); err != nil {
		return nil, err
	}

	if d.text(photometric) == "PALETTE COLOR" && allocated == 8 {
		m.Layout.Palette = d.palette()
	}
	cells := cells{allocated: allocated, stored: d.number(bitsStored, allocated), signed: d.number(signed, 0) == 1}
	if cells.stored < 1 || cells.stored > allocated || d.number(highBit, cells.stored-1) != cells.stored-1 {
		cells.stored = allocated
	}
	cells.describe(m, place, highBits)
	return m, nil
}

// palette returns nil unless the file has the usual one, of 256 words a colour.
func (d *dataSet) palette() *pack.Palette {
	r, g, b := d.values[redPalette], d.values[greenPalette], d.values[bluePalette]
	if min(len(r), len(g), len(b)) < maxValue {
		return nil
	}
	return pack.SortPalette(256, func(i int) (int, int, int) {
		return int(d.order.Uint16(r[2*i:])), int(d.order.Uint16(g[2*i:])), int(d.order.Uint16(b[2*i:]))
	})
}
