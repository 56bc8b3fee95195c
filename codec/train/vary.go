package train

import (
	"image"
	"math"
	"math/rand/v2"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/edged/edged/codec/container"
)

// A picture is a crop in the course of being varied.
type picture struct {
	container.Shape
	planes [][]float64
}

// vary returns a crop of r as another device might have made it. A general
// model has to suit more cameras and scanners than any training set comes from.
func vary(rng *rand.Rand, r *container.Raster) *container.Raster {
	in := crop(rng, r, []int{1, 1, 1, 2, 2, 3}[rng.IntN(6)])
	if rng.IntN(5) < 2 || in.Depth < 8 {
		return in
	}
	p := picture{Shape: in.Shape, planes: make([][]float64, in.Channels)}
	for i := range int(in.Samples()) {
		p.planes[i%in.Channels] = append(p.planes[i%in.Channels], float64(in.At(i)))
	}
	sometimes := func(most float64) float64 { return float64(rng.IntN(2)) * most * rng.Float64() }
	p.expose(rng, math.Exp2(sometimes(1)-sometimes(2)), sometimes(3), sometimes(1.5))
	if p.Channels >= 3 {
		switch rng.IntN(6) {
		case 0:
			p.planes, p.Channels = [][]float64{p.luma()}, 1
		case 1, 2, 3:
			p.thinColour(1+rng.IntN(3), 1+sometimes(1))
		}
	}
	if rng.IntN(8) == 0 {
		p.annotate(rng)
	}
	out := newRaster(p.Shape)
	for i := range int(out.Samples()) {
		out.Set(i, uint16(min(max(math.Round(p.planes[i%p.Channels][i/p.Channels]), 0), float64(p.Max()))))
	}
	return out
}

// expose changes the gain, and adds noise that the channels share and noise of
// each one's own.
func (p *picture) expose(rng *rand.Rand, gain, shared, own float64) {
	for i := range p.planes[0] {
		noise := shared * rng.NormFloat64()
		for _, plane := range p.planes {
			plane[i] = plane[i]*gain + noise + own*rng.NormFloat64()
		}
	}
}

// The weights of red and blue in luma.
const lumaRed, lumaBlue = 0.299, 0.114

func (p *picture) luma() []float64 {
	luma := make([]float64, len(p.planes[0]))
	for i := range luma {
		luma[i] = lumaRed*p.planes[0][i] + (1-lumaRed-lumaBlue)*p.planes[1][i] + lumaBlue*p.planes[2][i]
	}
	return luma
}

// thinColour blurs the colour and rounds it to so many steps of YCbCr, as video
// and most cameras do on the way to RGB.
func (p *picture) thinColour(blurs int, step float64) {
	luma := p.luma()
	for c, unit := range map[int]float64{0: 2 * (1 - lumaRed) * step, 2: 2 * (1 - lumaBlue) * step} {
		chroma := p.planes[c]
		for i := range chroma {
			chroma[i] -= luma[i]
		}
		for range blurs {
			p.blur(chroma)
		}
		for i := range chroma {
			chroma[i] = math.Round(luma[i]) + math.Round(chroma[i]/unit)*unit
		}
	}
	for i := range luma {
		p.planes[1][i] = (math.Round(luma[i]) - lumaRed*p.planes[0][i] - lumaBlue*p.planes[2][i]) / (1 - lumaRed - lumaBlue)
	}
}

func (p *picture) blur(plane []float64) {
	for _, step := range []int{1, p.Width} {
		for i := range len(plane) - step {
			plane[i] = (plane[i] + plane[i+step]) / 2
		}
		for i := len(plane) - 1; i >= step; i-- {
			plane[i] = (plane[i] + plane[i-step]) / 2
		}
	}
}

// annotate draws a flat panel and lines of text, as instruments and
// surveillance cameras do.
func (p *picture) annotate(rng *rand.Rand) {
	mask := image.NewAlpha(image.Rect(0, 0, p.Width, p.Height))
	pen := font.Drawer{Dst: mask, Src: image.Opaque, Face: basicfont.Face7x13}
	for range 8 {
		pen.Dot = fixed.P(rng.IntN(p.Width), rng.IntN(p.Height))
		for range 12 {
			pen.DrawString(string(rune('0' + rng.IntN(75))))
		}
	}
	panel, zoom := rng.IntN(len(mask.Pix)), 1+rng.IntN(2)
	paper, ink := rng.IntN(2)*rng.IntN(p.Max()), p.Max()-rng.IntN(2)*rng.IntN(p.Max())
	for _, plane := range p.planes {
		for i := range plane {
			if mask.AlphaAt(i%p.Width/zoom, i/p.Width/zoom).A > 0 {
				plane[i] = float64(ink)
			} else if i < panel {
				plane[i] = float64(paper)
			}
		}
	}
}
