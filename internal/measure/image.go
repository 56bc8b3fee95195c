// Package measure holds the statistics by which reconstructions and image
// ciphers are judged. Functions of two images or slices need them to be of one size.
package measure

import (
	"fmt"
	"image"
	"image/color"
	"slices"
)

// Image is a raster of 8-bit samples, row by row with the channels interleaved.
type Image struct {
	Width, Height int
	Channels      int // 1 (grey), 3 (RGB) or 4 (RGB and alpha, not premultiplied)
	Pix           []uint8
}

// NewImage returns a black image.
func NewImage(width, height, channels int) *Image {
	return &Image{width, height, channels, make([]uint8, width*height*channels)}
}

// FromImage converts src, keeping the high byte of deeper samples. The result
// is grey if src's colour model is, and has alpha only if src is not opaque.
func FromImage(src image.Image) *Image {
	channels := 4
	if model := src.ColorModel(); model == color.GrayModel || model == color.Gray16Model {
		channels = 1
	} else if o, ok := src.(interface{ Opaque() bool }); ok && o.Opaque() {
		channels = 3
	}
	b := src.Bounds()
	m := NewImage(b.Dx(), b.Dy(), channels)
	at := nrgbaAt(src)
	for y := range m.Height {
		for x := range m.Width {
			c := at(b.Min.X+x, b.Min.Y+y)
			copy(m.Pixel(x, y), []uint8{c.R, c.G, c.B, c.A})
		}
	}
	return m
}

// nrgbaAt reads the commonest types without an allocation for each pixel.
func nrgbaAt(src image.Image) func(x, y int) color.NRGBA {
	switch m := src.(type) {
	case *image.NRGBA:
		return m.NRGBAAt
	case *image.Gray:
		return func(x, y int) color.NRGBA { return color.NRGBA{R: m.GrayAt(x, y).Y} }
	case *image.RGBA:
		if m.Opaque() {
			return func(x, y int) color.NRGBA { return color.NRGBA(m.RGBAAt(x, y)) }
		}
	}
	return func(x, y int) color.NRGBA { return color.NRGBAModel.Convert(src.At(x, y)).(color.NRGBA) }
}

// Std returns a copy of m as an image of the standard library.
func (m *Image) Std() image.Image {
	r := image.Rect(0, 0, m.Width, m.Height)
	if m.Channels == 1 {
		return &image.Gray{Pix: slices.Clone(m.Pix), Stride: m.Width, Rect: r}
	}
	out := image.NewNRGBA(r)
	for i := range m.Width * m.Height {
		out.Pix[4*i+3] = 255
		copy(out.Pix[4*i:], m.Pix[i*m.Channels:][:m.Channels])
	}
	return out
}

// Clone returns a copy of m.
func (m *Image) Clone() *Image {
	return &Image{m.Width, m.Height, m.Channels, slices.Clone(m.Pix)}
}

// Pixel returns the samples at (x, y), which the caller may change.
func (m *Image) Pixel(x, y int) []uint8 {
	return m.Pix[(y*m.Width+x)*m.Channels:][:m.Channels]
}

// Plane returns a copy of one channel.
func (m *Image) Plane(channel int) []uint8 {
	plane := make([]uint8, m.Width*m.Height)
	for i := range plane {
		plane[i] = m.Pix[i*m.Channels+channel]
	}
	return plane
}

// PNM returns m as a PGM or PPM file, without any alpha.
func (m *Image) PNM() []byte {
	kind, channels := 6, 3
	if m.Channels == 1 {
		kind, channels = 5, 1
	}
	file := fmt.Appendf(nil, "P%d\n%d %d\n255\n", kind, m.Width, m.Height)
	for pixel := range slices.Chunk(m.Pix, m.Channels) {
		file = append(file, pixel[:channels]...)
	}
	return file
}
