package scene

import (
	_ "embed"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/edged/edged/codec/internal/mixture"
	"github.com/edged/edged/internal/nn"
)

// The nets of a scene. Each of these is for the first channel or component, and
// is followed by one for all later ones. A raster has only the first two.
const (
	netPlane = 0
	netDC    = 0
	netAC    = 2
)

// A net is a shape, and how fast it learns in use.
type net struct {
	widths []int
	pace   mixture.Pace
}

var (
	planeWidths = []int{planeInputs, 16, planeTerms + mixture.Controls}
	acWidths    = []int{acInputs, 32, acTerms + mixture.Controls}

	pixelNet = net{planeWidths, mixture.Pace{Rate: 8 << 10, Every: 6, Batch: 8}}
	dcNet    = net{planeWidths, mixture.Pace{Rate: 8 << 10, Every: 3, Batch: 8}}
	acNet    = net{acWidths, mixture.Pace{Rate: 4 << 10, Every: 6, Batch: 8}}

	rasterNets   = []net{pixelNet, pixelNet}
	spectrumNets = []net{dcNet, dcNet, acNet, acNet}
)

func weightCount(nets []net) (n int) {
	for _, net := range nets {
		n += nn.Weights(net.widths)
	}
	return n
}

// embeddedPriors holds the weights that a raster's scene starts from, and then a
// JPEG's, as little-endian pairs. doc.go says how they were made.
//
//go:embed priors.bin
var embeddedPriors []byte

var priors = sync.OnceValue(func() []int16 {
	weights := make([]int16, weightCount(rasterNets)+weightCount(spectrumNets))
	_, _ = binary.Decode(embeddedPriors, binary.LittleEndian, weights) // A test checks the length.
	return weights
})

// nets returns the scene's nets. Those of a young one learn faster.
func (s *Scene) nets() []net {
	nets := slices.Clone(rasterNets)
	if s.IsSpectrum() {
		nets = slices.Clone(spectrumNets)
	}
	for i := range nets {
		nets[i].pace.Rate += nets[i].pace.Rate * 12 / int32(s.age+2)
	}
	return nets
}

// priorsIn returns the part of all priors that is for this kind of picture.
func (l *Layout) priorsIn(all []int16) []int16 {
	if l.IsSpectrum() {
		return all[weightCount(rasterNets):]
	}
	return all[:weightCount(rasterNets)]
}
