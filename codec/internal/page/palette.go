package page

import (
	"cmp"
	"image"
	"maps"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
)

// maxColours is the most that a palette holds. Screens and ultrasound machines
// save a few hundred colours as RGB, and one plane of indices is then far
// cheaper than three that only repeat each other.
const maxColours = 512

// A colour is the samples of one pixel, the first channel's lowest.
type colour uint32

func (c colour) sample(channel int) uint8 { return uint8(c >> (8 * channel)) }

func (c colour) grey() bool { return c.sample(0) == c.sample(1) && c.sample(1) == c.sample(2) }

func (c colour) brightness() int { return 2*int(c.sample(0)) + 5*int(c.sample(1)) + int(c.sample(2)) }

func colourAt(pixel []uint8) (c colour) {
	for channel, v := range pixel {
		c |= colour(v) << (8 * channel)
	}
	return c
}

// mayHavePalette leaves out images larger than any screen, so that photographs
// need not reserve memory for indices.
func mayHavePalette(s container.Shape) bool {
	return s.Channels >= 3 && s.Depth <= 8 && int64(s.Width)*int64(s.Height) <= 9<<20
}

// findPalette returns the colours of r from dark to bright, or nil if it has
// too many, or only greys. Where most pixels are grey, the greys come first, so
// that the others leave no gaps among them.
func findPalette(r *container.Raster) []colour {
	pixels := r.Width * r.Height
	seen, greys, last := make(map[colour]bool), 0, colour(0)
	for y := range r.Height {
		row := r.Row(y).Pix8
		for x := range r.Width {
			c := colourAt(row[x*r.Channels:][:r.Channels])
			if c != last || x+y == 0 {
				if seen[c], last = true, c; len(seen) > min(maxColours, pixels/64) {
					return nil
				}
			}
			if c.grey() {
				greys++
			}
		}
	}
	if greys == pixels || len(seen) < 2 {
		return nil
	}
	group := func(c colour) int { return pair(false, greys > pixels/2 && !c.grey()) }
	return slices.SortedFunc(maps.Keys(seen), func(a, b colour) int {
		return cmp.Or(group(a)-group(b), a.brightness()-b.brightness(), cmp.Compare(a, b))
	})
}

// tryPalette has the page code indices, if its raster has few enough colours.
func (p *Page) tryPalette() bool {
	if !mayHavePalette(p.Raster.Shape) {
		return false
	}
	palette := findPalette(p.Raster)
	if palette != nil {
		p.usePalette(palette)
		p.index()
	}
	return palette != nil
}

// usePalette has the page code indices into palette in place of its raster.
func (p *Page) usePalette(palette []colour) {
	shape := container.Shape{Width: p.Raster.Width, Height: p.Raster.Height, Channels: 1, Depth: 9}
	p.palette, p.channels = palette, []channel{{}}
	p.coded = container.RasterIn(p.Raster.Space(), shape)
}

// index fills the coded raster from the real one.
func (p *Page) index() {
	indices := make(map[colour]uint16, len(p.palette))
	for i, c := range p.palette {
		indices[c] = uint16(i)
	}
	last, index := p.palette[0], uint16(0)
	r := p.Raster
	for y := range r.Height {
		pixels := r.Row(y).Pix8
		p.coded.Edit(y, func(row container.Row) {
			for x := range row.Pix16 {
				if c := colourAt(pixels[x*r.Channels:][:r.Channels]); c != last {
					last, index = c, indices[c]
				}
				row.Pix16[x] = index
			}
		})
	}
}

// colourOf takes a forged index for the last.
func (p *Page) colourOf(index uint16) colour { return p.palette[min(int(index), len(p.palette)-1)] }

// expand is the inverse of index, for an area.
func (p *Page) expand(area image.Rectangle) {
	r := p.Raster
	for y := area.Min.Y; y < area.Max.Y; y++ {
		indices := p.coded.Row(y).Pix16
		r.Edit(y, func(row container.Row) {
			for x := area.Min.X; x < area.Max.X; x++ {
				c := p.colourOf(indices[x])
				for channel := range r.Channels {
					row.Pix8[x*r.Channels+channel] = c.sample(channel)
				}
			}
		})
	}
}

// codePalette writes or reads the palette, each sample as its step from the
// colour before, less the step of the channel before.
func (p *Page) codePalette(c entropy.Coder) {
	count := min(c.Number(new(entropy.Size), len(p.palette)), maxColours)
	if count == 0 {
		return
	}
	if p.palette == nil {
		p.usePalette(make([]colour, count))
	}
	var sizes [4]entropy.Size
	var last colour
	for i, known := range p.palette {
		p.palette[i] = 0
		step := 0
		for channel := range p.Raster.Channels {
			before := int(last.sample(channel))
			step += c.Signed(&sizes[channel], int(known.sample(channel))-before-step)
			p.palette[i] |= colour((before+step)&p.Raster.Max()) << (8 * channel)
		}
		last = p.palette[i]
	}
}
