package png

import (
	"errors"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// rows turns inflated image data into a raster and back, a row at a time.
//
// What the raster lacks of a row is its note: the filter type, and one more
// byte of padding if the row ends within a byte.
type rows struct {
	raster   *container.Raster
	all      []pass
	row      *pack.Row
	above    []byte
	filtered []byte
	step     int // bytes in a pixel, or 1

	passes []pass // the current one and those after it
	y      int    // the next row of the current pass
	notes  []byte
	unread []byte
}

func newRows(h *header, raster *container.Raster, mem *container.Allowance) (*rows, error) {
	samples := int64(h.shape.Width * h.shape.Channels)
	size := h.layout.Size(samples)
	row, err := pack.NewRow(h.layout, samples, size, mem)
	if err != nil {
		return nil, err
	}
	if err := mem.Take(2*size + 1); err != nil {
		return nil, err
	}
	return &rows{
		raster: raster, all: h.passes(), row: row, above: make([]byte, size), filtered: make([]byte, size+1),
		step: int(h.layout.Size(int64(h.shape.Channels))),
	}, nil
}

// next sizes the buffers for the next row and returns its place.
func (r *rows) next() (place pack.Place, ok bool) {
	if len(r.passes) == 0 {
		return place, false
	}
	p := r.passes[0]
	if r.y == 0 {
		samples := p.width * r.raster.Channels
		r.row.Resize(samples, int(r.row.Size(int64(samples))))
		clear(r.above)
	}
	place = pack.Line(r.raster, p.x, p.y+r.y*p.dy)
	place.Step *= p.dx
	if r.y++; r.y == p.height {
		r.passes, r.y = r.passes[1:], 0
	}
	return place, true
}

// decode fills the raster from plain, and appends the rows' notes to notes.
func (r *rows) decode(plain io.Reader, notes []byte) ([]byte, error) {
	r.passes, r.y = r.all, 0
	for place, ok := r.next(); ok; place, ok = r.next() {
		line := r.filtered[:1+len(r.row.Bytes)]
		if _, err := io.ReadFull(plain, line); err != nil {
			return nil, err
		}
		if line[0] > filterPaeth {
			return nil, errors.New("unknown row filter")
		}
		unfilter(line[0], line[1:], r.above, r.step)
		copy(r.above, line[1:])
		copy(r.row.Bytes, line[1:])
		notes = append(append(notes, line[0]), r.row.Unpack()...)
		place.Store(r.raster, r.row.Samples)
	}
	return notes, nil
}

// encode returns the image data that decode read. Without notes it picks the
// filters itself. Only the latest reader may be used.
func (r *rows) encode(notes []byte) io.Reader {
	r.passes, r.y, r.notes, r.unread = r.all, 0, notes, nil
	return r
}

func (r *rows) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		place, ok := r.next()
		if !ok {
			return 0, io.EOF
		}
		r.encodeRow(place)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *rows) encodeRow(place pack.Place) {
	note := []byte{filterPaeth}
	if r.notes != nil {
		n := 1 + r.row.PaddingSize()
		note, r.notes = r.notes[:n], r.notes[n:]
	} else if r.row.Bits < 8 || r.row.Palette != nil {
		note[0] = filterNone
	}
	place.Load(r.raster, r.row.Samples)
	r.row.Pack(note[1:])
	r.unread = r.filtered[:1+len(r.row.Bytes)]
	r.unread[0] = note[0]
	applyFilter(note[0], r.unread[1:], r.row.Bytes, r.above, r.step)
	copy(r.above, r.row.Bytes)
}
