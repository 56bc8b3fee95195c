package page

import (
	"image"

	"github.com/edged/edged/internal/fuzzy"
)

// previewSide is the greatest width and height of a preview.
const previewSide = 512

// Preview returns the picture that the sketch gives. rgb says that the first
// three channels, if there are so many, are red, green and blue.
func (p *Page) Preview(rgb bool) *image.RGBA {
	shrink := ceil(max(p.Raster.Width, p.Raster.Height), previewSide)
	bounds := image.Rect(0, 0, ceil(p.Raster.Width, shrink), ceil(p.Raster.Height, shrink))
	rgb = rgb && p.Raster.Channels >= 3
	width, height, w := p.Raster.Width, p.Raster.Height, new(workspace)
	sums := make([][3]int, bounds.Dx()*bounds.Dy())
	shades := make(map[*channel]*[256][3]int)
	for _, ch := range p.sketched() {
		shades[ch] = p.shades(ch, rgb)
	}
	for y := 0; y < height; y += fuzzy.Side {
		p.paintAll(w, image.Rect(0, y, width, min(y+fuzzy.Side, height)), func(ch *channel, greys []uint8) {
			shade := shades[ch]
			for i, grey := range greys {
				sum := &sums[(y+i/width)/shrink*bounds.Dx()+i%width/shrink]
				for c, v := range shade[grey] {
					sum[c] += v
				}
			}
		})
	}
	var flat [3]int
	for c := range flat {
		if ch := p.shown(c, rgb); ch.way == constant {
			flat[c] = int(ch.values[0]) * 255 / p.coded.Max()
		}
	}
	picture := image.NewRGBA(bounds)
	for i, sum := range sums {
		x, y := i%bounds.Dx()*shrink, i/bounds.Dx()*shrink
		count := min(shrink, width-x) * min(shrink, height-y)
		for c := range sum {
			picture.Pix[4*i+c] = uint8(sum[c]/count + flat[c])
		}
		picture.Pix[4*i+3] = 255
	}
	return picture
}

// shades returns what each grey of a channel adds to red, green and blue.
func (p *Page) shades(ch *channel, rgb bool) *[256][3]int {
	shades := new([256][3]int)
	for grey, v := range ch.valueOf() {
		for c := range 3 {
			switch {
			case p.shown(c, rgb) != ch:
			case p.palette != nil:
				shades[grey][c] = int(p.colourOf(v).sample(c)) * 255 / p.Raster.Max()
			case rgb || p.coded.Depth <= 8:
				shades[grey][c] = int(v) * 255 / p.coded.Max()
			default:
				// Deep images seldom fill their range, so they are shown stretched.
				shades[grey][c] = grey
			}
		}
	}
	return shades
}

// shown returns the channel that a preview shows as red, green or blue.
func (p *Page) shown(colour int, rgb bool) *channel {
	for i := range p.channels {
		if ch := &p.channels[i]; rgb && ch.index == colour {
			if ch.way == repeated {
				return p.shown(ch.source, rgb)
			}
			return ch
		}
	}
	return &p.channels[0]
}
