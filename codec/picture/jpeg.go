package picture

import (
	"image"
	"image/color"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/tiff"
)

// eighths returns the smallest scale of a JPEG that leaves its longer side enough pixels.
func eighths(width, height, side int) int {
	n := 1
	for n < 8 && max(width, height)*n/8 < side {
		n *= 2
	}
	return n
}

func scaled(length, eighths int) int { return (length*eighths + 7) / 8 }

func fromJPEG(v *container.View, side int, mem *container.Allowance) (*source, error) {
	m, err := jpeg.Open(v.JPEGs[0].File, mem)
	if err != nil {
		return nil, err
	}
	src := reduce(m, v, eighths(m.Width, m.Height, side))
	src.orientation = tiff.Orientation(container.InMemory(m.EXIF))
	return src, nil
}

// reduce reads a JPEG whose colours are as the file around it says, if that does.
func reduce(m *jpeg.Image, v *container.View, eighths int) *source {
	model, flip := v.Model, uint8(0)
	if v.Negative {
		flip = 255
	}
	if model != container.RGB && model != container.Inverted {
		model = m.Model
	}
	src := &source{width: scaled(m.Width, eighths), height: scaled(m.Height, eighths)}
	src.rows = func(yield func([]uint8) bool) {
		row := make([]uint8, 3*src.width)
		for samples := range m.Rows(eighths) {
			for x := range src.width {
				s := samples[x*m.Channels:][:m.Channels]
				if len(s) < 4 {
					rgb := toRGB(model, s)
					row[3*x], row[3*x+1], row[3*x+2] = rgb[0]^flip, rgb[1]^flip, rgb[2]^flip
					continue
				}
				inks := [3]uint8{^s[0], ^s[1], ^s[2]}
				if model == container.YCbCr {
					inks = toRGB(model, s)
				}
				row[3*x], row[3*x+1], row[3*x+2] = color.CMYKToRGB(inks[0]^flip, inks[1]^flip, inks[2]^flip, ^s[3]^flip)
			}
			if !yield(row) {
				return
			}
		}
	}
	return src
}

func fromTiles(v *container.View, side int, mem *container.Allowance) (*source, error) {
	n := eighths(v.Size[0], v.Size[1], side)
	width, height := scaled(v.Size[0], n), scaled(v.Size[1], n)
	if err := mem.Take(4 * int64(width) * int64(height)); err != nil {
		return nil, err
	}
	whole, held := image.NewRGBA(image.Rect(0, 0, width, height)), mem.Taken()
	for _, tile := range v.JPEGs {
		m, err := jpeg.Open(tile.File, mem)
		if err != nil {
			return nil, err
		}
		y := tile.Y * n / 8
		for row := range reduce(m, v, n).rows {
			for x := range len(row) / 3 {
				whole.SetRGBA(tile.X*n/8+x, y, color.RGBA{row[3*x], row[3*x+1], row[3*x+2], 255})
			}
			y++
		}
		mem.Release(held)
	}
	return fromImage(whole), nil
}
