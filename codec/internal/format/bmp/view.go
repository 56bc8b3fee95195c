package bmp

import (
	"io"
	"math/bits"

	"github.com/edged/edged/codec/container"
)

// View implements container.Viewer. A fourth channel is not shown, since most writers leave it zero.
func (Format) View(file *io.SectionReader, mem *container.Allowance) (*container.View, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, maxHeader))
	if err != nil {
		return nil, err
	}
	m, err := parse(head)
	if err != nil {
		return nil, err
	}
	p, err := m.Split(file, true, mem)
	if err != nil {
		return nil, err
	}
	v := &container.View{Raster: p.Rasters[0]}
	h, _ := parseHeader(head) // as parse has
	if m.Layout.Palette != nil {
		v.Palette = m.Layout.Palette.Colours(h.colours(), h.colour)
	} else if h.bits == 16 || h.bits == 32 {
		h.widen(v.Raster)
	}
	return v, nil
}

// widen brings the colours that have fewer bits than others to the raster's depth.
func (h *header) widen(r *container.Raster) {
	masks, _ := h.channelMasks()
	for c, mask := range masks[:3] {
		most := max(1<<bits.OnesCount32(mask)-1, 1)
		for i := c; most < r.Max() && i < int(r.Samples()); i += r.Channels {
			r.Set(i, uint16(int64(r.At(i))*int64(r.Max())/int64(most)))
		}
	}
}
