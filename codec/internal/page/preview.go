package page

import (
	"image"
	"image/color"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/fuzzy"
)

// previewSide is the greatest width and height of a preview.
const previewSide = 512

// A preview is drawn when it is first looked at, since most never are.
type preview struct {
	bounds image.Rectangle
	drawn  func() *image.RGBA
}

func (v preview) ColorModel() color.Model { return color.RGBAModel }
func (v preview) Bounds() image.Rectangle { return v.bounds }
func (v preview) At(x, y int) color.Color { return v.drawn().At(x, y) }

// Preview returns the picture that the sketch gives. rgb says that the first
// three channels, if there are so many, are red, green and blue.
func (p *Page) Preview(rgb bool) image.Image {
	shrink := ceil(max(p.Raster.Width, p.Raster.Height), previewSide)
	bounds := image.Rect(0, 0, ceil(p.Raster.Width, shrink), ceil(p.Raster.Height, shrink))
	// The preview may outlive the transfer, and must not keep its samples alive.
	sketch := *p
	sketch.Raster = &container.Raster{Shape: p.Raster.Shape}
	return preview{bounds, sync.OnceValue(func() *image.RGBA {
		return sketch.draw(bounds, shrink, rgb && sketch.Raster.Channels >= 3)
	})}
}

func (p *Page) draw(bounds image.Rectangle, shrink int, rgb bool) *image.RGBA {
	r, w := p.Raster, new(workspace)
	sums := make([][4]int, bounds.Dx()*bounds.Dy())
	for y := 0; y < r.Height; y += fuzzy.Side {
		area := image.Rect(0, y, r.Width, min(y+fuzzy.Side, r.Height))
		p.paintAll(w, area, func(ch *channel, greys []uint8) {
			values := ch.valueOf()
			for i, grey := range greys {
				// Deep images seldom fill their range, so those are shown stretched.
				if rgb || r.Depth <= 8 {
					grey = uint8(int(values[grey]) * 255 / r.Max())
				}
				sums[(y+i/r.Width)/shrink*bounds.Dx()+i%r.Width/shrink][ch.index] += int(grey)
			}
		})
	}
	shown := [3]*channel{p.shown(0, rgb), p.shown(1, rgb), p.shown(2, rgb)}
	picture := image.NewRGBA(bounds)
	for i, sum := range sums {
		x, y := i%bounds.Dx()*shrink, i/bounds.Dx()*shrink
		count := min(shrink, r.Width-x) * min(shrink, r.Height-y)
		for c, ch := range shown {
			if picture.Pix[4*i+c] = uint8(sum[ch.index] / count); ch.way == constant {
				picture.Pix[4*i+c] = uint8(int(ch.values[0]) * 255 / r.Max())
			}
		}
		picture.Pix[4*i+3] = 255
	}
	return picture
}

// shown returns the channel that a preview shows as red, green or blue.
func (p *Page) shown(colour int, rgb bool) *channel {
	if !rgb {
		return &p.channels[0]
	}
	for i := range p.channels {
		if ch := &p.channels[i]; ch.index == colour && ch.way == repeated {
			return p.shown(ch.source, true)
		} else if ch.index == colour {
			return ch
		}
	}
	return nil
}
