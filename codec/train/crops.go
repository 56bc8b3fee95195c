package train

import (
	"image"
	"math"
	"math/rand/v2"

	"github.com/edged/edged/codec/container"
)

// cropSide is the greatest width and height of a crop. The linear predictor is
// fitted to each, so it has to be somewhat like a tile.
const cropSide = 192

func newRaster(s container.Shape) *container.Raster {
	r, err := container.NewRaster(s, container.NewAllowance(s.Bytes()))
	if err != nil {
		panic(err) // The shape is that of a part of a raster.
	}
	return r
}

// crop returns a random part of r, each of whose pixels is the mean of shrink
// by shrink pixels of r.
func crop(rng *rand.Rand, r *container.Raster, shrink int) *container.Raster {
	shrink = min(shrink, r.Width, r.Height)
	shape := r.Shape
	shape.Width, shape.Height = min(r.Width/shrink, cropSide), min(r.Height/shrink, cropSide)
	if shrink > 1 {
		shape.Depth = max(shape.Depth, 8)
	}
	out, gain := newRaster(shape), float64(shape.Max())/float64(r.Max()*shrink*shrink)
	origin := image.Pt(rng.IntN(r.Width-shape.Width*shrink+1), rng.IntN(r.Height-shape.Height*shrink+1))
	for i := range int(out.Samples()) {
		x, y, sum := i/r.Channels%shape.Width, i/r.Channels/shape.Width, 0
		for k := range shrink * shrink {
			sum += int(r.At(r.Index(origin.X+x*shrink+k%shrink, origin.Y+y*shrink+k/shrink, i%r.Channels)))
		}
		out.Set(i, uint16(math.RoundToEven(float64(sum)*gain)))
	}
	return out
}
