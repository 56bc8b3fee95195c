package bmp

import (
	"errors"
	"math/bits"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/flat"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// A field is a run of a pixel's bits that belongs to one channel.
type field struct {
	channel   int
	mask      uint32 // at the low end
	inPixel   int    // the position of its lowest bit
	inChannel int
}

// channelMasks returns the masks of red, green and blue, and then one of all
// other bits, alpha or unused, if there are any.
func (h *header) channelMasks() ([]uint32, error) {
	masks := []uint32{0xff0000, 0xff00, 0xff}
	if h.bits == 16 {
		masks = []uint32{0x7c00, 0x3e0, 0x1f}
	}
	if h.compression != plain {
		if len(h.masks) < 12 {
			return nil, errHeader
		}
		masks = []uint32{le.Uint32(h.masks), le.Uint32(h.masks[4:]), le.Uint32(h.masks[8:])}
	}
	free := ^uint32(0) >> (32 - h.bits)
	for _, mask := range masks {
		if mask&^free != 0 {
			return nil, errors.New("the BMP's colour masks overlap")
		}
		free &^= mask
	}
	if free != 0 {
		masks = append(masks, free)
	}
	return masks, nil
}

// masked describes pixels of one or two 16-bit words that masks cut into channels.
func (h *header) masked(m *flat.Image) error {
	masks, err := h.channelMasks()
	if err != nil {
		return err
	}
	var fields []field
	shape := &m.Shapes[0]
	for c, mask := range masks {
		depth := 0
		for mask != 0 {
			at := bits.TrailingZeros32(mask)
			n := bits.TrailingZeros32(^(mask >> at))
			f := field{channel: c, mask: 1<<n - 1, inPixel: at, inChannel: depth}
			fields, mask, depth = append(fields, f), mask&^(f.mask<<at), depth+n
		}
		shape.Depth = max(shape.Depth, depth)
	}
	shape.Channels = len(masks)
	m.Keep = uint8(len(masks)-3) << 3

	words := h.bits / 16
	m.Layout, m.Samples = pack.Layout{Bits: 16, LowFirst: true}, int64(h.width)*int64(words)
	m.Store = func(rs []*container.Raster, n int, samples []uint16) error {
		rs[0].Edit(h.y(n), func(r container.Row) {
			for at := 0; len(samples) > 0; at, samples = at+len(masks), samples[words:] {
				pixel := uint32(samples[0]) | uint32(samples[words-1])<<16
				for _, f := range fields {
					r.Set(at+f.channel, r.At(at+f.channel)|uint16(pixel>>f.inPixel&f.mask<<f.inChannel))
				}
			}
		})
		return nil
	}
	m.Load = func(rs []*container.Raster, n int, samples []uint16) {
		r := rs[0].Row(h.y(n))
		for at := 0; len(samples) > 0; at, samples = at+len(masks), samples[words:] {
			var pixel uint32
			for _, f := range fields {
				pixel |= uint32(r.At(at+f.channel)) >> f.inChannel & f.mask << f.inPixel
			}
			samples[words-1] = uint16(pixel >> 16)
			samples[0] = uint16(pixel)
		}
	}
	return nil
}
