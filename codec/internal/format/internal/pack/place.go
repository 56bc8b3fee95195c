package pack

import "github.com/edged/edged/codec/container"

// A Place says where a row's samples lie in a raster: from the index Start on,
// in groups of Group that begin Step apart.
type Place struct {
	Start, Group, Step int
}

// Line is the place of whole pixels from (x, y) on.
func Line(r *container.Raster, x, y int) Place {
	return Place{Start: r.Index(x, y, 0), Group: r.Channels, Step: r.Channels}
}

// Plane is the place of channel c from (x, y) on.
func Plane(r *container.Raster, x, y, c int) Place {
	return Place{Start: r.Index(x, y, c), Group: 1, Step: r.Channels}
}

// MosaicShape is the raster for a mosaic of colour filters with even sides. Each
// square of four samples is a pixel, so that each channel is one colour.
func MosaicShape(width, height, depth int) container.Shape {
	return container.Shape{Width: width / 2, Height: height / 2, Channels: 4, Depth: depth}
}

// Mosaic is the place of a mosaic's samples from (x, y) on, where x is even.
func Mosaic(r *container.Raster, x, y int) Place {
	return Place{Start: r.Index(x/2, y/2, y%2*2), Group: 2, Step: 4}
}

// Store copies samples into r.
func (p Place) Store(r *container.Raster, samples []uint16) {
	p.byRow(r, samples, func(y, at int, samples []uint16) {
		r.Edit(y, func(row container.Row) {
			if r.Depth <= 8 {
				store(row.Pix8[at:], samples, p)
			} else {
				store(row.Pix16[at:], samples, p)
			}
		})
	})
}

// Load fills samples from r.
func (p Place) Load(r *container.Raster, samples []uint16) {
	p.byRow(r, samples, func(y, at int, samples []uint16) {
		if row := r.Row(y); r.Depth <= 8 {
			load(samples, row.Pix8[at:], p)
		} else {
			load(samples, row.Pix16[at:], p)
		}
	})
}

// byRow calls move with the samples of each row that they reach, and where they start in it.
func (p Place) byRow(r *container.Raster, samples []uint16, move func(y, at int, samples []uint16)) {
	length := r.Width * r.Channels
	for y, at := p.Start/length, p.Start%length; len(samples) > 0; y, at = y+1, 0 {
		n := min(len(samples), (length-at+p.Step-1)/p.Step*p.Group)
		move(y, at, samples[:n])
		samples = samples[n:]
	}
}

func store[T uint8 | uint16](pix []T, samples []uint16, p Place) {
	if p.Group == p.Step {
		convert(pix, samples)
		return
	}
	for i, at := 0, 0; i < len(samples); i, at = i+p.Group, at+p.Step {
		convert(pix[at:], samples[i:i+p.Group])
	}
}

func load[T uint8 | uint16](samples []uint16, pix []T, p Place) {
	if p.Group == p.Step {
		convert(samples, pix[:len(samples)])
		return
	}
	for i, at := 0, 0; i < len(samples); i, at = i+p.Group, at+p.Step {
		convert(samples[i:], pix[at:at+p.Group])
	}
}

func convert[D, S uint8 | uint16](dst []D, src []S) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = D(v)
	}
}
