package jpeg

import (
	"math/bits"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// dcGroups lists the components that share each raster, in channel order.
func (p *picture) dcGroups() [][]*component {
	var groups [][]*component
	for _, c := range p.components {
		i := slices.IndexFunc(groups, func(g []*component) bool { return g[0].h == c.h && g[0].v == c.v })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	for _, g := range groups {
		if len(g) >= 3 {
			g[0], g[1] = g[1], g[0] // a raster's second channel is its luma
		}
	}
	return groups
}

// dcRasters returns the DC planes as images, and each component's least value,
// which they count from. The caller has taken their memory.
func (p *picture) dcRasters() (rasters []*container.Raster, floors [4]int16) {
	for _, group := range p.dcGroups() {
		r := &container.Raster{Shape: container.Shape{Width: group[0].cols, Height: group[0].rows, Channels: len(group), Depth: 1}}
		for _, c := range group {
			floors[c.index] = slices.Min(c.dc)
			r.Depth = max(r.Depth, bits.Len16(uint16(slices.Max(c.dc)-floors[c.index])))
		}
		if r.Depth <= 8 {
			r.Pix8 = make([]uint8, r.Samples())
		} else {
			r.Pix16 = make([]uint16, r.Samples())
		}
		for channel, c := range group {
			for i, dc := range c.dc {
				r.Set(i*r.Channels+channel, uint16(dc-floors[c.index]))
			}
		}
		rasters = append(rasters, r)
	}
	return rasters, floors
}

// setDC undoes dcRasters with the last of the rasters, and returns the others.
func (p *picture) setDC(rasters []*container.Raster, floors [4]int16) ([]*container.Raster, error) {
	groups := p.dcGroups()
	others := len(rasters) - len(groups)
	if others < 0 {
		return nil, rest.ErrMismatch
	}
	for g, group := range groups {
		r := rasters[others+g]
		if r.Width != group[0].cols || r.Height != group[0].rows || r.Channels != len(group) {
			return nil, rest.ErrMismatch
		}
		for y := range r.Height {
			row := r.Row(y)
			for channel, c := range group {
				dc := c.dc[y*c.cols:][:c.cols]
				for x := range dc {
					dc[x] = int16(row.At(x*r.Channels+channel)) + floors[c.index]
				}
			}
		}
	}
	return rasters[:others], nil
}

// dcRow is the part of a DC plane that a window covers.
func (c *component) dcRow(row int) []int16 { return c.dc[row*c.v*c.cols:][:c.v*c.cols] }
