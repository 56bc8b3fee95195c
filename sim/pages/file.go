package pages

import (
	"bytes"
	"image"
	_ "image/jpeg" // for image.Decode, as are the next three
	_ "image/png"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
)

// A File is held in memory, to be sent.
type File struct {
	Name string
	Data []byte
}

// Pixels returns a file's first picture at eight bits, or nil if it has none
// that can be read. Where it can, it uses other decoders than the codec's own.
func Pixels(data []byte) *measure.Image {
	if c, _, err := image.DecodeConfig(bytes.NewReader(data)); err == nil && 4*int64(c.Width)*int64(c.Height) <= codec.DefaultBudget {
		if m, _, err := image.Decode(bytes.NewReader(data)); err == nil && !m.Bounds().Empty() {
			return measure.FromImage(m)
		}
	}
	_, parts, err := codec.Split(container.InMemory(data), true, container.NewAllowance(codec.DefaultBudget))
	if err != nil || len(parts.Rasters) == 0 {
		return nil
	}
	r := parts.Rasters[0]
	m := measure.NewImage(r.Width, r.Height, r.Channels-(r.Channels+1)%2) // less alpha
	for i := range m.Pix {
		m.Pix[i] = uint8(int(r.At(i/m.Channels*r.Channels+i%m.Channels)) * 255 / r.Max())
	}
	return m
}
