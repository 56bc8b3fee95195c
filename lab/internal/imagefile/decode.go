// Package imagefile reads the images that the lab works on.
package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // the formats that Decode reads
	_ "image/jpeg"
	_ "image/png"
	"os"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
)

// MaxPixels is the size of the largest image that is read.
const MaxPixels = 1 << 26

const formats = "PNG, JPEG, GIF, BMP, TIFF, WebP or PNM"

var (
	errFormat   = errors.New("not a " + formats + " image: convert it to one")
	errTooLarge = fmt.Errorf("the image has over %d million pixels: scale it down or cut it up", MaxPixels/1_000_000)
)

// Read decodes the file at path.
func Read(path string) (m *measure.Image, reduced bool, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, false, err
	}
	if m, reduced, err = Decode(data); err != nil {
		return nil, false, fmt.Errorf("%s: %w", path, err)
	}
	return m, reduced, nil
}

// Decode returns a file's first image. reduced says that it had more than 8 bits a sample.
func Decode(file []byte) (m *measure.Image, reduced bool, err error) {
	if bytes.HasPrefix(file, []byte("P")) { // Netpbm, which the standard library lacks
		return decodePNM(file)
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(file))
	switch {
	case errors.Is(err, image.ErrFormat):
		return nil, false, errFormat
	case err != nil:
		return nil, false, fmt.Errorf("cannot decode the image: %w", err)
	case config.Width <= 0 || config.Height <= 0:
		return nil, false, errors.New("the image is empty")
	case int64(config.Width)*int64(config.Height) > MaxPixels:
		return nil, false, errTooLarge
	}
	decoded, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, false, fmt.Errorf("cannot decode the image: %w", err)
	}
	model := decoded.ColorModel()
	return measure.FromImage(decoded), model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model, nil
}

func decodePNM(file []byte) (m *measure.Image, reduced bool, err error) {
	view, err := codec.View(container.InMemory(file), container.NewAllowance(8*MaxPixels))
	if err != nil {
		return nil, false, fmt.Errorf("%w: convert it to PNG", err)
	}
	r := view.Raster
	if int64(r.Width)*int64(r.Height) > MaxPixels {
		return nil, false, errTooLarge
	}
	m = measure.NewImage(r.Width, r.Height, r.Channels)
	for i := range m.Pix {
		m.Pix[i] = uint8(int(r.At(i)) * 255 / r.Max())
	}
	return m, r.Depth > 8, nil
}
