package tiff

import (
	"encoding/binary"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// segmentMemory is about what a segment takes, with its entries in lists.
const segmentMemory = 256

// A segment is a strip or a tile.
type segment struct {
	span
	page        *page
	index       int64 // in the page's tables
	x, y, plane int
	// padding is what the rows hold besides samples: spare bits, and the part of
	// a tile that overhangs the page.
	padding []byte
}

func (s *segment) rows() int { return min(s.page.tileHeight, s.page.height-s.y) }

func (s *segment) storedRows() int {
	if s.page.tiled {
		return s.page.tileHeight
	}
	return s.rows()
}

func (s *segment) rowSamples() int {
	return min(s.page.tileWidth, s.page.width-s.x) * s.page.interleaved()
}

func (s *segment) plainSize() int64 { return int64(s.storedRows()) * s.page.stride() }

func (s *segment) paddingSize() int64 {
	return s.plainSize() - int64(s.rows())*(int64(s.rowSamples())*int64(s.page.layout.Bits)/8)
}

// sizedRow returns the page's buffer, sized for the segment's nth row.
func (s *segment) sizedRow(n int) *pack.Row {
	row, samples := s.page.row, 0
	if n < s.rows() {
		samples = s.rowSamples()
	}
	row.Resize(samples, len(row.Bytes))
	return row
}

// move calls Place.Store or Place.Load for the samples of the nth row.
func (s *segment) move(n int, samples []uint16, move func(pack.Place, *container.Raster, []uint16)) {
	p, y := s.page, s.y+n
	switch r := p.rasters[0]; {
	case len(samples) == 0:
	case p.mosaic:
		move(pack.Mosaic(r, s.x, y), r, samples)
	case len(p.rasters) == 1 && p.planar:
		move(pack.Plane(r, s.x, y, s.plane), r, samples)
	case len(p.rasters) == 1:
		move(pack.Line(r, s.x, y), r, samples)
	case p.planar:
		move(pack.Line(r, s.x, y), p.rasters[s.plane], samples)
	default:
		for i := range samples {
			move(pack.Line(r, s.x+i/p.samples, y), p.rasters[i%p.samples], samples[i:i+1])
		}
	}
}

// decode fills the rasters and the padding from the segment's plain bytes.
func (s *segment) decode(plain io.Reader) error {
	for n := range s.storedRows() {
		row := s.sizedRow(n)
		if _, err := io.ReadFull(plain, row.Bytes); err != nil {
			return err
		}
		if s.page.differenced {
			accumulate(row, s.page.interleaved())
		}
		s.padding = append(s.padding, row.Unpack()...)
		s.move(n, row.Samples, pack.Place.Store)
	}
	return nil
}

// plainRows gives back what decode read. A page has one buffer, so only one of
// its segments can be read at a time.
type plainRows struct {
	segment         *segment
	n               int
	padding, unread []byte
}

func (s *segment) plain() *plainRows { return &plainRows{segment: s, padding: s.padding} }

// next returns a row, or nil after the last.
func (r *plainRows) next() []byte {
	s := r.segment
	if r.n == s.storedRows() {
		return nil
	}
	row := s.sizedRow(r.n)
	s.move(r.n, row.Samples, pack.Place.Load)
	row.Pack(r.padding[:row.PaddingSize()])
	r.n, r.padding = r.n+1, r.padding[row.PaddingSize():]
	if s.page.differenced {
		difference(row, s.page.interleaved())
	}
	return row.Bytes
}

func (r *plainRows) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if r.unread = r.next(); r.unread == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func wordOrder(row *pack.Row) binary.ByteOrder {
	if row.LowFirst {
		return binary.LittleEndian
	}
	return binary.BigEndian
}

// accumulate adds to each sample in row.Bytes the one step before it.
func accumulate(row *pack.Row, step int) {
	b, order := row.Bytes, wordOrder(row)
	if row.Bits == 8 {
		for i := step; i < len(b); i++ {
			b[i] += b[i-step]
		}
		return
	}
	for i := 2 * step; i < len(b); i += 2 {
		order.PutUint16(b[i:], order.Uint16(b[i:])+order.Uint16(b[i-2*step:]))
	}
}

// difference is the inverse of accumulate.
func difference(row *pack.Row, step int) {
	b, order := row.Bytes, wordOrder(row)
	if row.Bits == 8 {
		for i := len(b) - 1; i >= step; i-- {
			b[i] -= b[i-step]
		}
		return
	}
	for i := len(b) - 2; i >= 2*step; i -= 2 {
		order.PutUint16(b[i:], order.Uint16(b[i:])-order.Uint16(b[i-2*step:]))
	}
}
