package bbgan

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat"

	"github.com/edged/edged/codec/autoencoder"
	"github.com/edged/edged/codec/fuzzy"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/nn"
)

// plainNet is the autoencoder as Eq. 5-8 give it: dense layers and ReLUs, on normalised samples.
// The codec's has the same widths, but centres each patch and starts from principal components.
type plainNet struct {
	widths          []int
	batch           int
	mean, deviation float32     // of the samples
	values, slopes  [][]float32 // between the layers, a row for each example
}

func newPlainNet(widths []int, batch int) *plainNet {
	n := &plainNet{widths: widths, batch: batch, deviation: 1}
	for _, width := range widths {
		n.values, n.slopes = append(n.values, make([]float32, batch*width)), append(n.slopes, make([]float32, batch*width))
	}
	return n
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
}

// floor is where a layer's ReLU cuts off. The last one does so at black: at
// the mean, it could never give the darker half of the samples.
func (n *plainNet) floor(layer int) float32 {
	if layer == len(n.widths)-2 {
		return -n.mean / n.deviation
	}
	return 0
}

// xavier returns fresh parameters: for each layer, its weights and then its biases.
func (n *plainNet) xavier(r *rand.Rand) (params []float32) {
	for i, out := range n.widths[1:] {
		limit := math.Sqrt(6 / float64(n.widths[i]+out))
		for range n.widths[i] * out {
			params = append(params, float32(limit*(2*r.Float64()-1)))
		}
		params = append(params, make([]float32, out)...)
	}
	return params
}

func (n *plainNet) layer(params []float32, layer int) (weights nn.Matrix, bias []float32) {
	for i := range layer {
		params = params[(n.widths[i]+1)*n.widths[i+1]:]
	}
	in, out := n.widths[layer], n.widths[layer+1]
	return nn.Mat(in, out, params), params[in*out:][:out]
}

func (n *plainNet) rows(data [][]float32, i int) nn.Matrix {
	return nn.Mat(n.batch, n.widths[i], data[i])
}

func (n *plainNet) forward(params []float32) []float32 {
	for i := range len(n.widths) - 1 {
		weights, bias := n.layer(params, i)
		nn.Mul(n.rows(n.values, i+1), n.rows(n.values, i), weights)
		floor := n.floor(i)
		for row := range n.batch {
			values := n.values[i+1][row*len(bias):]
			for j, b := range bias {
				values[j] = max(values[j]+b, floor)
			}
		}
	}
	return n.values[len(n.widths)-1]
}

// loss is half the squared error of an example, averaged over the batch in values[0].
func (n *plainNet) loss(params, grad []float32) (sum float64) {
	last, scale := len(n.widths)-1, 1/float32(n.batch)
	for j, v := range n.forward(params) {
		miss := v - n.values[0][j]
		n.slopes[last][j] = miss * scale
		sum += float64(miss * miss)
	}
	for i := last - 1; i >= 0; i-- {
		weightGrad, biasGrad := n.layer(grad, i)
		clear(biasGrad)
		floor := n.floor(i)
		for row := range n.batch {
			values, slopes := n.values[i+1][row*len(biasGrad):], n.slopes[i+1][row*len(biasGrad):]
			for j := range biasGrad {
				if values[j] == floor {
					slopes[j] = 0
				}
				biasGrad[j] += slopes[j]
			}
		}
		nn.Mul(weightGrad, n.rows(n.values, i).T(), n.rows(n.slopes, i+1))
		if weights, _ := n.layer(params, i); i > 0 {
			nn.Mul(n.rows(n.slopes, i), n.rows(n.slopes, i+1), weights.T())
		}
	}
	return sum / float64(2*n.batch)
}

func (n *plainNet) setBatch(patches []fuzzy.Patch) {
	for row := range n.batch {
		for j, v := range &patches[row] {
			n.values[0][row*autoencoder.Samples+j] = (float32(v) - n.mean) / n.deviation
		}
	}
}

// score rebuilds whole batches of patches to 8 bits.
func (n *plainNet) score(params []float32, patches []fuzzy.Patch) (psnr, bitErrorRate float64) {
	var want, got []uint8
	for ; len(patches) >= n.batch; patches = patches[n.batch:] {
		n.setBatch(patches)
		for j, v := range n.forward(params) {
			var sample uint8 // stays black if training diverged to NaN
			if v = v*n.deviation + n.mean; v > 0 {
				sample = uint8(min(v, 255) + 0.5)
			}
			want, got = append(want, patches[j/autoencoder.Samples][j%autoencoder.Samples]), append(got, sample)
		}
	}
	return measure.PSNR(want, got), measure.BitErrorRate(want, got)
}
