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

// vary returns a crop of r as another camera or scanner might have taken it. A
// general model has to suit more devices than any training set comes from.
func vary(rng *rand.Rand, r *container.Raster) *container.Raster {
	in := crop(rng, r, []int{1, 1, 1, 2, 2, 3}[rng.IntN(6)])
	if rng.IntN(2) == 0 || in.Depth < 8 {
		return in
	}
	shape := in.Shape
	grey := shape.Channels >= 3 && rng.IntN(4) == 0
	if grey {
		shape.Channels = 1
	}
	sometimes := func(most float64) float64 { return float64(rng.IntN(2)) * most * rng.Float64() }
	gain := math.Exp2(sometimes(2) - sometimes(2))
	lumaNoise, ownNoise := sometimes(3), sometimes(1.5)
	// Many cameras keep colour at half the resolution of brightness.
	smoothColour := in.Channels >= 3 && rng.IntN(2) == 0
	luma := func(x, y int) float64 {
		at := in.Index(x, y, 0)
		return 0.299*float64(in.At(at)) + 0.587*float64(in.At(at+1)) + 0.114*float64(in.At(at+2))
	}
	out := newRaster(shape)
	for pixel := range shape.Width * shape.Height {
		x, y, shared := pixel%shape.Width, pixel/shape.Width, lumaNoise*rng.NormFloat64()
		for c := range shape.Channels {
			v := float64(in.At(in.Index(x, y, c)))
			if grey || smoothColour {
				v = luma(x, y)
			}
			for k := 0; k < 9 && smoothColour && !grey; k++ {
				nx, ny := min(max(x+k%3-1, 0), shape.Width-1), min(max(y+k/3-1, 0), shape.Height-1)
				v += (float64(in.At(in.Index(nx, ny, c))) - luma(nx, ny)) / 9
			}
			v = v*gain + shared + ownNoise*rng.NormFloat64()
			out.Set(out.Index(x, y, c), uint16(min(max(math.Round(v), 0), float64(shape.Max()))))
		}
	}
	return out
}
