// Package bmp splits uncompressed Windows and OS/2 bitmaps.
package bmp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/flat"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

const (
	fileHeaderSize = 14
	coreHeaderSize = 12 // OS/2's, with 16-bit sides and 3-byte colours
	infoHeaderSize = 40
	lastHeaderSize = 124
	// maxHeader holds the longest header and a palette of 256 colours.
	maxHeader = fileHeaderSize + lastHeaderSize + 256*4
)

// Values of the compression field.
const (
	plain          = 0
	bitFields      = 3
	alphaBitFields = 6
)

var (
	le        = binary.LittleEndian
	errHeader = errors.New("the BMP header is damaged")
)

// Format is the container for BMP.
type Format struct{}

// Name implements container.Format.
func (Format) Name() string { return "bmp" }

// Match implements container.Format.
func (Format) Match(head []byte) bool {
	if len(head) < fileHeaderSize+coreHeaderSize || string(head[:2]) != "BM" {
		return false
	}
	size := le.Uint32(head[fileHeaderSize:])
	return coreHeaderSize <= size && size <= lastHeaderSize
}

// Split implements container.Format.
func (Format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, maxHeader))
	if err != nil {
		return nil, fmt.Errorf("reading the file: %w", err)
	}
	m, err := parse(head)
	if err != nil {
		return nil, err
	}
	return m.Split(file, opt.Lossy, mem)
}

// Join implements container.Format.
func (Format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	return flat.Join(w, p, mem, parse)
}

type header struct {
	offset        int64
	width, height int
	topDown       bool
	bits          int
	compression   uint32
	masks         []byte // what follows the first 40 bytes of the header
	palette       []byte
	colourSize    int
}

func parseHeader(b []byte) (*header, error) {
	if !(Format{}).Match(b) {
		return nil, errHeader
	}
	h := &header{offset: int64(le.Uint32(b[10:])), colourSize: 4}
	size := int(le.Uint32(b[fileHeaderSize:]))
	b = b[:min(int64(len(b)), h.offset)]
	if len(b) < fileHeaderSize+size {
		return nil, errHeader
	}
	h.palette = b[fileHeaderSize+size:]
	h.masks = b[min(len(b), fileHeaderSize+infoHeaderSize):]

	var info [infoHeaderSize]byte // OS/2 may cut it short, and the rest is then zero
	copy(info[:], b[fileHeaderSize:][:size])
	if size == coreHeaderSize {
		h.width, h.height, h.bits = int(le.Uint16(info[4:])), int(le.Uint16(info[6:])), int(le.Uint16(info[10:]))
		h.colourSize = 3
		return h, nil
	}
	h.width, h.height = int(int32(le.Uint32(info[4:]))), int(int32(le.Uint32(info[8:])))
	h.bits, h.compression = int(le.Uint16(info[14:])), le.Uint32(info[16:])
	if h.height < 0 {
		h.height, h.topDown = -h.height, true
	}
	return h, nil
}

func parse(b []byte) (*flat.Image, error) {
	h, err := parseHeader(b)
	if err != nil {
		return nil, err
	}
	if h.compression != plain && h.compression != bitFields && h.compression != alphaBitFields {
		return nil, errors.New("the BMP is compressed")
	}
	m := &flat.Image{
		Shapes: []container.Shape{{Width: h.width, Height: h.height}},
		Offset: h.offset, Rows: h.height, Stride: (int64(h.width)*int64(h.bits) + 31) / 32 * 4,
	}
	switch h.bits {
	case 1, 2, 4, 8:
		h.indexed(m)
	case 24:
		h.trueColour(m)
	case 16, 32:
		err = h.masked(m)
	default:
		err = fmt.Errorf("a BMP of %d bits a pixel is not supported", h.bits)
	}
	return m, err
}

// y is the line of the image that the file's nth row holds.
func (h *header) y(n int) int {
	if h.topDown {
		return n
	}
	return h.height - 1 - n
}

// direct describes rows whose samples are the raster's, up to an order that
// reorder both makes and undoes.
func (h *header) direct(m *flat.Image, channels int, reorder func([]uint16)) {
	m.Shapes[0].Channels, m.Shapes[0].Depth = channels, m.Layout.Bits
	m.Samples = int64(h.width) * int64(channels)
	m.Store = func(rs []*container.Raster, n int, samples []uint16) error {
		reorder(samples)
		pack.Line(rs[0], 0, h.y(n)).Store(rs[0], samples)
		return nil
	}
	m.Load = func(rs []*container.Raster, n int, samples []uint16) {
		pack.Line(rs[0], 0, h.y(n)).Load(rs[0], samples)
		reorder(samples)
	}
}

func (h *header) colours() int { return min(len(h.palette)/h.colourSize, 1<<h.bits) }

func (h *header) colour(i int) (r, g, b int) {
	c := h.palette[i*h.colourSize:]
	return int(c[2]), int(c[1]), int(c[0])
}

func (h *header) indexed(m *flat.Image) {
	colours := h.colours()
	// BMP has no grey mode: cameras write a ramp, whose indices are grey levels.
	ramp := colours == 256
	for i := range colours {
		r, g, b := h.colour(i)
		ramp = ramp && r == i && g == i && b == i
	}
	m.Layout = pack.Layout{Bits: h.bits}
	if !ramp {
		m.Layout.Palette, m.Keep = pack.SortPalette(colours, h.colour), 1
	}
	h.direct(m, 1, func([]uint16) {})
}

func (h *header) trueColour(m *flat.Image) {
	m.Layout = pack.Layout{Bits: 8}
	h.direct(m, 3, func(s []uint16) {
		for ; len(s) >= 3; s = s[3:] {
			s[0], s[2] = s[2], s[0]
		}
	})
}
