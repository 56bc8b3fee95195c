package bbgan

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/nn"
)

// plainNet is the autoencoder as Eq. 5-8 give it: dense layers and ReLUs, on normalised samples.
// The codec's has the same widths, but centres each patch and starts from principal components.
type plainNet struct {
	*nn.MLP
	mean, deviation float32 // of the samples
}

// normalise takes the samples' mean and deviation from patches.
func (n *plainNet) normalise(patches []fuzzy.Patch) {
	var counts, levels [256]float64
	for i := range patches {
		for _, v := range &patches[i] {
			counts[v]++
			levels[v] = float64(v)
		}
	}
	mean, deviation := stat.MeanStdDev(levels[:], counts[:])
	n.mean, n.deviation = float32(mean), float32(deviation)
	// The last ReLU cuts off at black: at the mean, it could never give the darker half of the samples.
	black := n.Floors[len(n.Floors)-1]
	for i := range black {
		black[i] = -n.mean / n.deviation
	}
}

// xavier returns fresh parameters.
func (n *plainNet) xavier(r *rand.Rand) []float32 {
	params := n.NewParams()
	for i := range n.Floors {
		limit := math.Sqrt(6 / float64(n.Widths[i]+n.Widths[i+1]))
		weights, _ := n.Part(params, i)
		for k := range weights {
			weights[k] = float32(limit * (2*r.Float64() - 1))
		}
	}
	return params
}

func (n *plainNet) forward(params []float32) []float32 {
	for i := range n.Floors {
		n.Forward(params, i)
	}
	return n.Values[len(n.Floors)]
}

func (n *plainNet) loss(params, grad []float32) float64 {
	n.forward(params)
	loss := n.ReconstructionLoss()
	for i := range slices.Backward(n.Floors) {
		n.Backward(params, grad, i)
	}
	return loss
}

func (n *plainNet) setBatch(patches []fuzzy.Patch) {
	for k := range n.Batch {
		for i, v := range &patches[k] {
			n.Values[0][i*n.Batch+k] = (float32(v) - n.mean) / n.deviation
		}
	}
}

// score rebuilds whole batches of patches to 8 bits.
func (n *plainNet) score(params []float32, patches []fuzzy.Patch) (psnr, bitErrorRate float64) {
	var want, got []uint8
	for ; len(patches) >= n.Batch; patches = patches[n.Batch:] {
		n.setBatch(patches)
		for j, v := range n.forward(params) {
			var sample uint8 // stays black if training diverged to NaN
			if v = v*n.deviation + n.mean; v > 0 {
				sample = uint8(min(v, 255) + 0.5)
			}
			want, got = append(want, patches[j%n.Batch][j/n.Batch]), append(got, sample)
		}
	}
	return measure.PSNR(want, got), measure.BitErrorRate(want, got)
}
