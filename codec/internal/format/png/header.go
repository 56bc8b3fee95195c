package png

import (
	"errors"
	"hash/crc32"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

const (
	grey      = 0
	rgb       = 2
	indexed   = 3
	greyAlpha = 4
	rgba      = 6
)

var errHeader = errors.New("the PNG header is damaged")

// header is what the chunks before the first IDAT say.
type header struct {
	shape      container.Shape
	keep       uint8
	layout     pack.Layout
	colourType byte
	interlaced bool
	// appleIndex is the iDOT chunk, if there is one. It holds offsets into the
	// image data, so it cannot stay in a file whose data are compressed anew. Only
	// a sender of edged 0.1 leaves it in.
	appleIndex chunk
	size       int64
}

// parseHeader reads up to the first IDAT chunk, or to the end of file.
func parseHeader(file *io.SectionReader) (*header, error) {
	var start [len(signature) + chunkHead + 13 + chunkTail]byte
	if n, _ := file.ReadAt(start[:], 0); n < len(start) {
		return nil, errCutShort
	}
	if string(start[:16]) != signature+"\x00\x00\x00\x0dIHDR" {
		return nil, errHeader
	}
	if crc32.ChecksumIEEE(start[12:29]) != be.Uint32(start[29:]) {
		return nil, errChecksum
	}
	h, err := parseIHDR(start[16:29])
	if err != nil {
		return nil, err
	}
	for h.size = int64(len(start)); h.size < file.Size(); {
		c, err := chunkAt(file, h.size)
		if err != nil {
			return nil, err
		}
		switch {
		case c.kind == "IDAT":
			return h, nil
		case c.kind == "tRNS": // a colour key: a changed sample could turn transparent
			h.keep = 1<<h.shape.Channels - 1
		case c.kind == "iDOT":
			h.appleIndex = c
		case c.kind == "PLTE" && h.colourType == indexed && h.layout.Palette == nil:
			colours := make([]byte, 3*min(c.size/3, 1<<h.shape.Depth))
			if n, _ := file.ReadAt(colours, c.offset+chunkHead); n < len(colours) {
				return nil, errCutShort
			}
			h.layout.Palette = pack.SortPalette(len(colours)/3, func(i int) (r, g, b int) {
				return int(colours[3*i]), int(colours[3*i+1]), int(colours[3*i+2])
			})
		}
		h.size = c.end()
	}
	return h, nil
}

func parseIHDR(b []byte) (*header, error) {
	depth := int(b[8])
	h := &header{
		shape:      container.Shape{Width: int(be.Uint32(b)), Height: int(be.Uint32(b[4:])), Channels: 1, Depth: depth},
		layout:     pack.Layout{Bits: depth},
		colourType: b[9],
		interlaced: b[12] == 1,
	}
	least, most := 8, 16
	switch h.colourType {
	case grey:
		least = 1
	case indexed:
		least, most, h.keep = 1, 8, 1
	case greyAlpha:
		h.shape.Channels, h.keep = 2, 1<<1
	case rgb:
		h.shape.Channels = 3
	case rgba:
		h.shape.Channels, h.keep = 4, 1<<3
	default:
		return nil, errHeader
	}
	if depth < least || depth > most || depth&(depth-1) != 0 || b[10] != 0 || b[11] != 0 || b[12] > 1 {
		return nil, errHeader
	}
	return h, h.shape.Check()
}

// A pass is a grid of pixels that are stored together.
type pass struct {
	x, y, dx, dy  int
	width, height int
}

var adam7 = []pass{
	{x: 0, y: 0, dx: 8, dy: 8},
	{x: 4, y: 0, dx: 8, dy: 8},
	{x: 0, y: 4, dx: 4, dy: 8},
	{x: 2, y: 0, dx: 4, dy: 4},
	{x: 0, y: 2, dx: 2, dy: 4},
	{x: 1, y: 0, dx: 2, dy: 2},
	{x: 0, y: 1, dx: 1, dy: 2},
}

// passes returns those that hold any pixel.
func (h *header) passes() []pass {
	grids := []pass{{dx: 1, dy: 1}}
	if h.interlaced {
		grids = adam7
	}
	var passes []pass
	for _, p := range grids {
		p.width = (h.shape.Width - p.x + p.dx - 1) / p.dx
		p.height = (h.shape.Height - p.y + p.dy - 1) / p.dy
		if p.width > 0 && p.height > 0 {
			passes = append(passes, p)
		}
	}
	return passes
}

// sizes counts the bytes of the inflated image data, and of their row notes.
func (h *header) sizes() (plain, notes int64) {
	for _, p := range h.passes() {
		samples := int64(p.width * h.shape.Channels)
		size := h.layout.Size(samples)
		plain += int64(p.height) * (1 + size)
		notes += int64(p.height) * (1 + size - samples*int64(h.shape.Depth)/8)
	}
	return plain, notes
}
