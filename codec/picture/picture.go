// Package picture draws any image that edged can decode small and upright, for
// previews and thumbnails. The files may come from peers, and may be forged.
package picture

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"io"
	"iter"
	"math"

	"golang.org/x/image/webp"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/pdf"
)

// Memory is enough to draw any JPEG of up to about 100 MB, and other images of 25 megapixels.
const Memory = 128 << 20

// leastResult is the memory that a result may take in any case.
const leastResult = 1 << 20

var errEmpty = errors.New("the image has no pixels")

// A source is a picture that is read once, from the top. A row is red, green and
// blue for each pixel, and is valid until the next.
type source struct {
	width, height int
	rows          iter.Seq[[]uint8]
	orientation   int
}

// Draw returns a file's first picture over white, with no side longer than side.
// It takes about so much memory at most, and draws smaller if it must.
func Draw(file *io.SectionReader, side int, memory int64) (_ *image.RGBA, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", codec.ErrInternal, cause)
		}
	}()
	mem := container.NewAllowance(memory)
	src, err := open(file, side, mem)
	if err != nil {
		return nil, err
	}
	return fit(src, side, mem)
}

// fit draws a source as large as side and the memory that is left allow.
func fit(src *source, side int, mem *container.Allowance) (*image.RGBA, error) {
	if src.width < 1 || src.height < 1 {
		return nil, errEmpty
	}
	return shrink(src, min(side, largestSide(src.width, src.height, mem.Left()))), nil
}

// largestSide returns the longer side to which a picture must shrink to fit in memory.
func largestSide(width, height int, memory int64) int {
	scale := math.Sqrt(float64(max(memory, leastResult)) / 4 / float64(width) / float64(height))
	return int(min(scale, 1) * float64(max(width, height)))
}

func open(file *io.SectionReader, side int, mem *container.Allowance) (*source, error) {
	head := headOf(file)
	switch {
	case string(head[:4]) == "GIF8":
		return decode(file, mem, gif.DecodeConfig, gif.Decode)
	case isWebP(head):
		return decode(file, mem, webp.DecodeConfig, decodeWebP)
	case isPNG(head):
		return decode(file, mem, png.DecodeConfig, png.Decode)
	case pdf.Format.Match(head):
		if page, err := pdf.FirstPage(file, mem); err == nil {
			return fromLayers(page, side, mem)
		} else if container.IsTooLarge(err) {
			return nil, err
		}
		mem.Release(0) // the file's first image stands in for a page that has none, or is lost
	}
	v, err := codec.View(file, mem)
	if err != nil {
		return nil, err
	}
	return fromView(v, side, mem)
}

func fromView(v *container.View, side int, mem *container.Allowance) (src *source, err error) {
	switch {
	case v.Raster != nil:
		src = fromRaster(v)
	case len(v.JPEGs) == 1:
		src, err = fromJPEG(v, side, mem)
	default:
		src, err = fromTiles(v, side, mem)
	}
	if err != nil {
		return nil, err
	}
	src.orientation = cmp.Or(v.Orientation, src.orientation)
	return squared(src, v.Aspect), nil
}

// decodeWebP widens a lossy picture's samples from the range of video, which the library takes for that of JPEG.
func decodeWebP(r io.Reader) (image.Image, error) {
	m, err := webp.Decode(r)
	planes, _ := m.(*image.YCbCr)
	if translucent, ok := m.(*image.NYCbCrA); ok {
		planes = &translucent.YCbCr
	}
	if err != nil || planes == nil {
		return m, err
	}
	widen := func(plane, levels []uint8) {
		for i, v := range plane {
			plane[i] = levels[v]
		}
	}
	widen(planes.Y, linear(16, 235, 255))
	widen(planes.Cb, linear(16, 240, 255))
	widen(planes.Cr, linear(16, 240, 255))
	return m, nil
}

// decode reads a whole image with a library.
func decode(file *io.SectionReader, mem *container.Allowance,
	readConfig func(io.Reader) (image.Config, error), read func(io.Reader) (image.Image, error),
) (*source, error) {
	c, err := readConfig(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return nil, err
	}
	perPixel := int64(5)
	if _, paletted := c.ColorModel.(color.Palette); paletted || c.ColorModel == color.YCbCrModel {
		perPixel = 2
	} else if c.ColorModel == color.Gray16Model || c.ColorModel == color.RGBA64Model || c.ColorModel == color.NRGBA64Model {
		perPixel = 10
	}
	if max(c.Width, c.Height) > container.MaxSide {
		return nil, errors.New("the image is too wide or too high")
	}
	if err := mem.Take(perPixel * int64(c.Width) * int64(c.Height+4)); err != nil {
		return nil, err
	}
	full, err := read(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return nil, err
	}
	src := fromImage(full)
	src.orientation = chunkOrientation(file)
	return src, nil
}

func fromImage(full image.Image) *source {
	b := full.Bounds()
	levels := linear(0, 0xffff, 0xffff)
	if deep, ok := full.(*image.Gray16); ok {
		levels = stretch(0xffff, len(deep.Pix)/2, func(i int) uint16 { return uint16(deep.Pix[2*i])<<8 | uint16(deep.Pix[2*i+1]) })
	}
	pixels := full.(image.RGBA64Image) // as all of these libraries' images are
	return &source{width: b.Dx(), height: b.Dy(), rows: eachRow(b.Dx(), b.Dy(), func(x, y int) [3]uint8 {
		c := pixels.RGBA64At(b.Min.X+x, b.Min.Y+y)
		return [3]uint8{levels[c.R+^c.A], levels[c.G+^c.A], levels[c.B+^c.A]}
	})}
}

func eachRow(width, height int, at func(x, y int) [3]uint8) iter.Seq[[]uint8] {
	return func(yield func([]uint8) bool) {
		row := make([]uint8, 3*width)
		for y := range height {
			for x := range width {
				*(*[3]uint8)(row[3*x:]) = at(x, y)
			}
			if !yield(row) {
				return
			}
		}
	}
}
