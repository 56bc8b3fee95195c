package web

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"io"
	"strings"
	"testing"
)

func TestThumbnail(t *testing.T) {
	var transparent bytes.Buffer
	must(t, png.Encode(&transparent, image.NewNRGBA(image.Rect(0, 0, 640, 100))))
	white := color.RGBA{255, 255, 255, 255}
	for name, c := range map[string]struct {
		file string
		size image.Point // zero for no thumbnail
		last color.RGBA
	}{
		"colours":      {"P6 1 1 255\n\x10\x80\xf0", image.Pt(1, 1), color.RGBA{0x10, 0x80, 0xf0, 255}},
		"dark 16 bits": {"P5 2 1 65535\n\x01\x00\x02\x00", image.Pt(2, 1), white},
		"one line":     {"P5 1000 1 255\n" + strings.Repeat("\xff", 1000), image.Pt(320, 1), white},
		"transparent":  {transparent.String(), image.Pt(320, 50), white},
		"cut off":      {file: transparent.String()[:60]},
		"huge":         {file: "P5 1000000 1000000 255\n"},
		"empty":        {},
	} {
		got := thumbnail(io.NewSectionReader(strings.NewReader(c.file), 0, int64(len(c.file))), thumbnailMemory)
		switch {
		case (got == nil) != (c.size == image.Point{}):
			t.Errorf("%s: got a thumbnail: %v", name, got != nil)
		case got != nil && (got.Bounds().Size() != c.size || got.At(c.size.X-1, c.size.Y-1) != c.last):
			t.Errorf("%s: got %v, ending in %v", name, got.Bounds(), got.At(c.size.X-1, c.size.Y-1))
		}
	}
}
