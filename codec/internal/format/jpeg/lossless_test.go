package jpeg

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

func generateLossless(rng *rand.Rand, side int) ([]byte, *container.Raster) {
	r := ct.Picture(rng, container.Shape{Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Channels: 1 + rng.IntN(4), Depth: 2 + rng.IntN(15)})
	if r.Depth == 16 {
		r.Set(0, 0) // the one difference that has no further bits
	}
	file := ct.LosslessJPEG(r, 1+rng.IntN(7), rng.IntN(4))
	r.Depth = (r.Depth + 7) &^ 7
	return file, r
}

func TestLosslessRoundTrip(t *testing.T) {
	rng := seeded(1)
	for range 200 {
		file, r := generateLossless(rng, 24)
		ct.SameRasters(t, ct.Exact(t, Lossless{}, file).Rasters, []*container.Raster{r})
		ct.Frugal(t, Lossless{Signed: true}, file)
	}
}

// A DNG's encoder makes two components of a row, or one row of two.
func TestLosslessMosaicBecomesFourChannels(t *testing.T) {
	for _, shape := range []container.Shape{{Width: 2, Height: 2, Channels: 2, Depth: 8}, {Width: 8, Height: 1, Channels: 1, Depth: 8}} {
		file := ct.LosslessJPEG(&container.Raster{Shape: shape, Pix8: []byte("rgRGgbGB")}, 1, 0)
		if r := ct.Exact(t, Lossless{MosaicWidth: 4}, file).Rasters[0]; string(r.Pix8) != "rggbRGGB" || r.Channels != 4 {
			t.Errorf("%+v becomes %q in %+v", shape, r.Pix8, r.Shape)
		}
	}
}

func TestHugeLossless(t *testing.T) {
	file := ct.LosslessJPEG(&container.Raster{Shape: container.Shape{Width: 1, Height: 1, Channels: 1, Depth: 8}, Pix8: []byte{1}}, 1, 0)
	ct.Huge(t, Lossless{}, bytes.Replace(file, []byte{8, 0, 1, 0, 1}, []byte{8, 0x30, 0, 0x30, 0}, 1))
}

func FuzzLossless(f *testing.F) {
	ct.Fuzz(f, Lossless{Signed: true, MosaicWidth: 2}, ct.Seeds(20, func(rng *rand.Rand) []byte {
		file, _ := generateLossless(rng, 6)
		return file
	})...)
}
