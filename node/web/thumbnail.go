package web

import (
	"bytes"
	"image"
	"image/color"
	_ "image/png" // for image.Decode
	"io"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

const (
	thumbnailSide = 320
	// thumbnailMemory is about the most that the samples behind a thumbnail may take.
	thumbnailMemory = 128 << 20
)

// thumbnail returns a small picture of a file, or nil if it is no image or too large.
// The standard library gives JPEG and PNG their true colours; the codec reads the rest.
func thumbnail(file *io.SectionReader, memory int64) image.Image {
	var head bytes.Buffer
	if c, _, err := image.DecodeConfig(io.TeeReader(io.LimitReader(file, 1<<20), &head)); err == nil &&
		int64(c.Width)*int64(c.Height) <= memory/16 { // as a progressive JPEG takes
		if full, _, err := image.Decode(io.MultiReader(&head, file)); err == nil && !full.Bounds().Empty() {
			return shrink(full.Bounds().Dx(), full.Bounds().Dy(), full.At)
		}
	}
	route, parts, err := codec.Split(file, true, container.NewAllowance(memory))
	if err != nil || len(parts.Rasters) == 0 {
		return nil
	}
	r := parts.Rasters[0]
	// Deep images seldom fill their range, so they are shown stretched.
	low, span := 0, r.Max()
	if r.Depth > 8 {
		low = int(slices.Min(r.Pix16))
		span = max(int(slices.Max(r.Pix16))-low, 1)
	}
	return shrink(r.Width, r.Height, func(x, y int) color.Color {
		level := func(channel int) uint8 { return uint8((int(r.At(r.Index(x, y, channel))) - low) * 255 / span) }
		if r.Channels < 3 || route == "jpeg" { // whose first plane is brightness
			return color.Gray{level(0)}
		}
		if parts.Version > 1 { // a JPEG or a mosaic may be inside, whose second channel is
			return color.Gray{level(1)}
		}
		return color.RGBA{level(0), level(1), level(2), 255}
	})
}

// shrink averages a few points for each pixel, over white.
func shrink(width, height int, at func(x, y int) color.Color) image.Image {
	const grid = 3
	side := max(width, height, thumbnailSide)
	scaled := func(n int) int { return max(int(int64(n)*thumbnailSide/int64(side)), 1) }
	w, h := scaled(width), scaled(height)
	small := image.NewRGBA(image.Rect(0, 0, w, h))
	for i := range w * h {
		var red, green, blue uint32
		for point := range grid * grid {
			x := int64(i%w*grid+point%grid) * int64(width) / int64(w*grid)
			y := int64(i/w*grid+point/grid) * int64(height) / int64(h*grid)
			r, g, b, a := at(int(x), int(y)).RGBA()
			red, green, blue = red+r+0xffff-a, green+g+0xffff-a, blue+b+0xffff-a
		}
		const scale = grid * grid << 8
		small.SetRGBA(i%w, i/w, color.RGBA{uint8(red / scale), uint8(green / scale), uint8(blue / scale), 255})
	}
	return small
}
