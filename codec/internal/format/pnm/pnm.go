// Package pnm splits binary PBM, PGM and PPM files.
package pnm

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/bits"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/flat"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// maxHeader bounds the search for the end of a header's comments.
const maxHeader = 1 << 20

var errHeader = errors.New("the PNM header is damaged")

// Format is the container for netpbm's formats.
type Format struct{}

// Name implements container.Format.
func (Format) Name() string { return "pnm" }

// Match implements container.Format.
func (Format) Match(head []byte) bool {
	return len(head) > 2 && head[0] == 'P' && '1' <= head[1] && head[1] <= '6' && (isSpace(head[2]) || head[2] == '#')
}

// Split implements container.Format.
func (Format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	m, err := parse(bufio.NewReader(io.NewSectionReader(file, 0, maxHeader)))
	if err != nil {
		return nil, err
	}
	return m.Split(file, opt.Lossy, mem)
}

// Join implements container.Format.
func (Format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	return flat.Join(w, p, mem, func(header []byte) (*flat.Image, error) { return parse(bytes.NewReader(header)) })
}

func parse(r io.ByteReader) (*flat.Image, error) {
	h := &scanner{r: r}
	p, kind := h.next(), h.next()
	if p != 'P' || kind < '1' || kind > '6' {
		return nil, errHeader
	}
	if kind < '4' {
		return nil, errors.New("the PNM's samples are written as text")
	}
	shape := container.Shape{Width: h.number(), Height: h.number(), Channels: 1}
	maxval, layout := 1, pack.Layout{Bits: 1, Flip: 1} // a PBM's 1 is black
	if kind != '4' {
		maxval, layout = h.number(), pack.Layout{Bits: 8}
	}
	if maxval > 255 {
		layout.Bits = 16
	}
	if kind == '6' {
		shape.Channels = 3
	}
	if h.failed {
		return nil, errHeader
	}
	shape.Depth = bits.Len(uint(maxval))
	samples := int64(shape.Width) * int64(shape.Channels)
	return &flat.Image{
		Shapes: []container.Shape{shape}, Verbatim: maxval == 255,
		Layout: layout, Offset: h.offset, Rows: shape.Height, Samples: samples, Stride: layout.Size(samples),
		Store: func(rs []*container.Raster, y int, samples []uint16) error {
			if maxval != 1<<layout.Bits-1 && int(slices.Max(samples)) > maxval {
				return errors.New("a sample exceeds the PNM's stated maximum")
			}
			pack.Line(rs[0], 0, y).Store(rs[0], samples)
			return nil
		},
		Load: func(rs []*container.Raster, y int, samples []uint16) { pack.Line(rs[0], 0, y).Load(rs[0], samples) },
	}, nil
}

// scanner reads a header, and gives zeros once it has failed.
type scanner struct {
	r      io.ByteReader
	offset int64
	failed bool
}

// next returns a byte. A comment counts as the line break that ends it, as in netpbm.
func (s *scanner) next() byte {
	for comment := false; ; {
		b, err := s.r.ReadByte()
		if err != nil {
			s.failed = true
			return 0
		}
		s.offset++
		comment = (comment || b == '#') && b != '\n' && b != '\r'
		if !comment {
			return b
		}
	}
}

// number reads a decimal number and the one space that ends it.
func (s *scanner) number() int {
	b := s.next()
	for isSpace(b) {
		b = s.next()
	}
	v := 0
	for ; '0' <= b && b <= '9' && v <= container.MaxSide; b = s.next() {
		v = 10*v + int(b-'0')
	}
	s.failed = s.failed || !isSpace(b)
	return v
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }
