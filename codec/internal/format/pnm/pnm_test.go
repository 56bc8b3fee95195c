package pnm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

func generate(rng *rand.Rand, side int) ([]byte, *container.Raster) {
	kind := ct.Pick(rng, 4, 5, 6)
	shape := container.Shape{Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Channels: 1 + kind/6*2, Depth: 1}
	if kind > 4 {
		shape.Depth = ct.Pick(rng, 1, 4, 8, 8, 10, 16)
	}
	space := func() string { return ct.Pick(rng, " ", "\n", "\r\n\t", "\n# 12 34\n", "#glued\r") }
	file := fmt.Appendf(nil, "P%d%s%d%s%d", kind, space(), shape.Width, space(), shape.Height)
	stored := 1
	if kind > 4 {
		file, stored = fmt.Appendf(file, "%s%d", space(), shape.Max()), (shape.Depth+7)/8*8
	}
	file = append(file, ct.Pick(rng, "\n", " ")...)

	picture := ct.Picture(rng, shape)
	for y := range shape.Height {
		var row []uint16
		for x := range shape.Width {
			row = append(row, ct.Pixel(picture, x, y)...)
			if kind == 4 {
				row[x] ^= 1
			}
		}
		file = append(file, ct.Pack(rng, row, stored)...)
	}
	return append(file, ct.Noise(rng, rng.IntN(4))...), picture
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		file, picture := generate(rng, 40)
		ct.SameRasters(t, ct.Exact(t, Format{}, file).Rasters, []*container.Raster{picture})
		ct.Lossy(t, Format{}, file)
		ct.Frugal(t, Format{}, file)
	}
}

func TestDeclined(t *testing.T) {
	for file, reason := range map[string]string{
		"P2 1 1 255 7":           "text",
		"P5 2 1 255 x":           "ends before",
		"P5 1 1 100 x":           "exceeds",
		"P5 1 1 0 x":             "not supported",
		"P5 1 1 65536 xx":        "not supported",
		"P5 0 1 255 ":            "not supported",
		"P5 1 -1 255 x":          "damaged",
		"P5 99999999999 1 255 x": "damaged",
		"P5 1 1 # no end":        "damaged",
	} {
		if _, err := ct.Split(Format{}, []byte(file), false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%q: %v, want %q", file, err, reason)
		}
	}
}

func TestHuge(t *testing.T) {
	ct.Huge(t, Format{}, []byte("P6 6000 6000 65535 abcdef"))
	ct.Huge(t, Format{}, []byte("P4 16777216 16777216 abcdef"))
}

func TestCorpus(t *testing.T) {
	ct.Routes(t, Format{}, "formats/pnm", map[string]string{
		"bilevel-plain.pbm": "text", "grey-plain.pgm": "text", "grey-16bit-plain.pgm": "text", "rgb-plain.ppm": "text",
	}, ".pbm", ".pgm", ".ppm", ".pnm")
	ct.Routes(t, Format{}, "bench/bossbase", nil, ".pgm")
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, Format{}, ct.Seeds(12, func(rng *rand.Rand) []byte {
		file, _ := generate(rng, 6)
		return file
	})...)
}
