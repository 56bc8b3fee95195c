package containertest

import (
	"image"
	"image/color"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec/container"
)

// Shows requires that another decoder's image has the samples of a grey or RGB
// raster, with or without alpha.
func Shows(t testing.TB, m image.Image, r *container.Raster) {
	t.Helper()
	if m.Bounds() != image.Rect(0, 0, r.Width, r.Height) {
		t.Fatalf("the image is %v, the raster %+v", m.Bounds(), r.Shape)
	}
	channels := [][]int{{0}, {0, 3}, {0, 1, 2}, {0, 1, 2, 3}}[r.Channels-1]
	for i := range r.Width * r.Height {
		x, y := i%r.Width, i/r.Width
		seen := unmultiplied(m.At(x, y))
		for c, v := range Pixel(r, x, y) {
			if int(seen[channels[c]]>>(16-r.Depth)) != int(v) {
				t.Fatalf("(%d, %d) of %+v is %v, and %v in the image", x, y, r.Shape, Pixel(r, x, y), m.At(x, y))
			}
		}
	}
}

func unmultiplied(c color.Color) [4]uint16 {
	if c, ok := c.(color.NRGBA); ok {
		return [4]uint16{257 * uint16(c.R), 257 * uint16(c.G), 257 * uint16(c.B), 257 * uint16(c.A)}
	}
	wide, _ := color.NRGBA64Model.Convert(c).(color.NRGBA64)
	return [4]uint16{wide.R, wide.G, wide.B, wide.A}
}

// Picture returns a raster with flat, smooth and noisy areas, so that encoders
// use all their means on it.
func Picture(rng *rand.Rand, s container.Shape) *container.Raster {
	r, err := container.NewRaster(s, container.NewAllowance(Plenty))
	if err != nil {
		panic(err)
	}
	cell, noise, first := 4+rng.IntN(40), 1+rng.IntN(12), rng.IntN(4)
	for i := range int(s.Samples()) {
		x, y, c := i/s.Channels%s.Width, i/s.Channels/s.Width, i%s.Channels
		v := s.Max() - c
		switch (first + x/cell + y/cell) % 4 {
		case 1:
			v = (x + 2*y + 40*c) * (s.Max() + 1) / 256
		case 2, 3:
			v = s.Max()/2 + 9*c + rng.IntN(noise+1)
		}
		r.Set(i, uint16(v&s.Max()))
	}
	return r
}

// Noise returns n random bytes.
func Noise(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

// Pack writes samples of any depth with the top bit first, and fills the
// last byte with noise.
func Pack(rng *rand.Rand, samples []uint16, depth int) []byte {
	b := Noise(rng, (len(samples)*depth+7)/8)
	for i := range len(samples) * depth {
		bit := samples[i/depth] >> (depth - 1 - i%depth) & 1
		b[i/8] = b[i/8]&^(0x80>>(i%8)) | byte(bit)<<(7-i%8)
	}
	return b
}

// Pixel returns the samples at (x, y).
func Pixel(r *container.Raster, x, y int) []uint16 {
	pixel := make([]uint16, r.Channels)
	for c := range pixel {
		pixel[c] = r.At(r.Index(x, y, c))
	}
	return pixel
}

// Pick returns one of its arguments.
func Pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }
