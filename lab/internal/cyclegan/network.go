package cyclegan

import (
	"fmt"
	"math/rand/v2"

	"github.com/edged/edged/lab/internal/layer"
)

// Profile is the size of the networks.
type Profile struct {
	Name     string
	Side     int // of a tile
	Channels int
	Filters  int     // in the first layer
	Halvings int     // of the side, on the way to the residual blocks
	Blocks   int     // residual blocks
	Rate     float32 // Adam's
}

// The profiles. The smaller ones are grey, and learn faster than the paper's rate allows.
// Shallow has twice as many values as pixels at its narrowest, where Small has no more.
var (
	Tiny    = Profile{"tiny", 32, 1, 8, 3, 1, 2e-3}
	Shallow = Profile{"shallow", 64, 1, 16, 2, 3, 1e-3}
	Small   = Profile{"small", 64, 1, 16, 3, 3, 1e-3}
	Paper   = Profile{"paper", 128, 3, 64, 3, 6, 2e-4}
)

// ParseProfile returns the profile called tiny, shallow, small or paper.
func ParseProfile(name string) (Profile, error) {
	for _, p := range []Profile{Tiny, Shallow, Small, Paper} {
		if p.Name == name {
			return p, nil
		}
	}
	return Profile{}, fmt.Errorf("unknown profile %q: use tiny, shallow, small or paper", name)
}

func (p Profile) shape() layer.Shape { return layer.Shape{Side: p.Side, Channels: p.Channels} }

func newGenerator(p Profile, r *rand.Rand) *layer.Network {
	b := layer.NewBuilder(p.shape())
	for i := range p.Halvings {
		b.Conv(p.Filters<<i, 4, 2)
		b.Norm(layer.LeakyReLU)
	}
	filters := p.Filters << (p.Halvings - 1)
	for range p.Blocks {
		b.Residual(func() {
			b.Conv(filters, 3, 1)
			b.Norm(layer.ReLU)
			b.Conv(filters, 3, 1)
			b.QuietNorm()
		})
	}
	for i := range p.Halvings {
		b.TransposedConv(filters/2>>i, 4, 2)
		b.Norm(layer.ReLU)
	}
	b.TransposedConv(p.Channels, 3, 1)
	b.Bias()
	b.Tanh()
	return b.Build(r)
}

// newDiscriminator returns a PatchGAN: it scores each of a grid of overlapping patches.
func newDiscriminator(p Profile, r *rand.Rand) *layer.Network {
	b := layer.NewBuilder(p.shape())
	for i := range 4 {
		b.Conv(p.Filters<<i, 4, 2)
		b.Norm(layer.LeakyReLU)
	}
	b.TransposedConv(1, 3, 1)
	b.Bias()
	return b.Build(r)
}
