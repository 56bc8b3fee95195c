package train

import (
	"errors"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
)

// greyRange is how many grey levels make 1 in training.
const greyRange = 256

// patchNet trains the autoencoder.
type patchNet struct {
	*mlp
	patches []fuzzy.Patch
	kept    [fuzzy.BatchSize]int // how many latents each example of the batch keeps
}

func newPatchNet(w *autoencoder.Weights, patches []fuzzy.Patch) *patchNet {
	const unit = greyRange * autoencoder.Unit
	signals := []signal{newSignal(autoencoder.Samples, unit, 0)}
	for _, width := range autoencoder.Widths[1:] {
		s := newSignal(width, unit, autoencoder.Rest/unit)
		// Most hidden units rest high on their ReLU and pass a principal
		// component on. The others rest at its knee, and bend the map.
		if width == autoencoder.Hidden {
			clear(s.rest[autoencoder.Latents:])
		}
		signals = append(signals, s)
	}
	return &patchNet{mlp: newMLP(w[:], signals, fuzzy.BatchSize), patches: patches}
}

// draw makes a batch. Few latents survive rounding, and those are mostly the
// first, so each example loses all beyond some number.
func (n *patchNet) draw(rng *rand.Rand) {
	for k := range n.Batch {
		patch := &n.patches[rng.IntN(len(n.patches))]
		mean := float32(patch.Mean())
		for i, v := range patch {
			n.Values[0][i*n.Batch+k] = (float32(v) - mean) / greyRange
		}
		n.kept[k] = int(4 * math.Pow(autoencoder.Latents/2, rng.Float64()))
	}
}

// startFromPCA sets the net to the best linear one. From random weights it
// gets nowhere near that in any time that a user would wait.
func (n *patchNet) startFromPCA(rng *rand.Rand) error {
	const size, batches = autoencoder.Samples, 200
	sums := make([]float32, size*size)
	for range batches {
		n.draw(rng)
		x := nn.Mat(size, n.Batch, n.Values[0])
		nn.MulAdd(nn.Mat(size, size, sums), x, x.T())
	}
	covariance := mat.NewSymDense(size, nil)
	for i := range size {
		for j := range i + 1 {
			covariance.SetSym(i, j, float64(sums[i*size+j]))
		}
	}
	var eigen mat.EigenSym
	if !eigen.Factorize(covariance, true) {
		return errors.New("the patches have no principal components")
	}
	var vectors mat.Dense
	eigen.VectorsTo(&vectors)

	var w [4][]float32
	for i := range w {
		w[i], _ = n.Part(n.params, i)
	}
	const hidden, latents = autoencoder.Hidden, autoencoder.Latents
	for k := range latents {
		for i := range size {
			v := float32(vectors.At(i, size-1-k))
			w[0][k*size+i], w[3][i*hidden+k] = v, v
		}
		w[1][k*hidden+k], w[2][k*latents+k] = 1, 1
	}
	// The bending units listen to the strongest components, and are not yet heard.
	for unit := latents; unit < hidden; unit++ {
		for k := range 16 {
			weight := float32(rng.NormFloat64()) / 4
			w[2][unit*latents+k] = weight
			for i := range size {
				w[0][unit*size+i] += weight * w[0][k*size+i]
			}
		}
	}
	return nil
}

// loss is half the squared error of a patch, averaged over the batch.
func (n *patchNet) loss(params, grad []float32) float64 {
	const latent = 2
	drop := func(rows []float32) {
		for k, kept := range n.kept {
			for i := kept; i < autoencoder.Latents; i++ {
				rows[i*n.Batch+k] = 0
			}
		}
	}
	for i := range n.layers {
		if n.Forward(params, i); i+1 == latent {
			drop(n.Values[latent])
		}
	}
	loss := n.ReconstructionLoss()
	for i := len(n.layers) - 1; i >= 0; i-- {
		if n.Backward(params, grad, i); i == latent {
			drop(n.Slopes[latent])
		}
	}
	return loss
}

// trainAutoencoder takes safeguarded Barzilai-Borwein steps.
func (r *run) trainAutoencoder(patches []fuzzy.Patch) error {
	n := newPatchNet(&r.weights.Autoencoder, patches)
	if r.From != nil {
		n.load()
	} else if err := n.startFromPCA(r.rng); err != nil {
		return err
	}
	// A step that suits one batch overshoots for the rest. The mean of the later
	// steps' weights keeps what the batches agree on.
	optimiser, mean := nn.NewBarzilaiBorwein(len(n.params), 1e-3), make([]float32, len(n.params))
	steps := r.scaled(autoencoderSteps)
	for step := range steps {
		if err := r.report("autoencoder", step, steps); err != nil {
			return err
		}
		n.draw(r.rng)
		optimiser.Step(n.params, n.loss)
		share := 1 / float32(max(step-steps/2, 0)+1)
		for i, p := range n.params {
			mean[i] += (p - mean[i]) * share
		}
	}
	n.params = mean
	n.export()
	return nil
}
