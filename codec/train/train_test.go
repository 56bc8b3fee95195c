package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
)

// site has a sensor whose noise is even, not bell-shaped as the embedded model expects.
func site(images int) fstest.MapFS {
	rng := rand.New(rand.NewPCG(1, 1))
	files := fstest.MapFS{"notes.txt": {Data: []byte("not an image")}}
	for n := range images {
		data := []byte("P5 96 96 255\n")
		for i := range 96 * 96 {
			data = append(data, byte(60+n+i%96/2+rng.IntN(12)))
		}
		files[fmt.Sprintf("day %d/%d.PGM", n%2, n)] = &fstest.MapFile{Data: data}
	}
	return files
}

func TestASiteModelGainsOnImagesThatItNeverSaw(t *testing.T) {
	_, s, err := Train(t.Context(), site(10), Options{From: codec.Embedded(), Effort: 0.03})
	if err != nil {
		t.Fatal(err)
	}
	if s.Trained != 8 || s.HeldOut != 2 || s.Skipped != 1 || s.After > s.Before*98/100 {
		t.Errorf("got %+v, want 8 images trained on, 2 held out, 1 skipped, and a gain", s)
	}
}

func TestTrainSaysWhyItCannot(t *testing.T) {
	blank := &fstest.MapFile{Data: append([]byte("P5 8 8 255\n"), make([]byte, 64)...)}
	for want, c := range map[string]struct {
		files  fstest.MapFS
		effort float64
	}{"two images": {site(1), 1}, "blank": {fstest.MapFS{"a": blank, "b": blank}, 1}, "effort": {site(2), math.NaN()}} {
		if _, _, err := Train(t.Context(), c.files, Options{From: codec.Embedded(), Effort: c.effort}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, _, err := Train(ctx, site(2), Options{Effort: 1, Progress: func(string, int, int) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}

// checkGradient compares the slope along the gradient with the change in loss.
func checkGradient(t *testing.T, m *mlp, loss nn.Objective) {
	t.Helper()
	grad, spare := make([]float32, len(m.params)), make([]float32, len(m.params))
	loss(m.params, grad)
	for layer := range m.layers {
		weights, bias := m.Part(grad, layer)
		var norm float64
		for _, g := range weights[:len(weights)+len(bias)] {
			norm += float64(g) * float64(g)
		}
		step := 2e-3 / math.Sqrt(norm)
		at := func(sign float64) float64 {
			params := append([]float32(nil), m.params...)
			own, _ := m.Part(params, layer)
			for i, g := range weights[:len(weights)+len(bias)] {
				own[:cap(own)][i] += float32(sign*step) * g
			}
			return loss(params, spare)
		}
		if ratio := (at(1) - at(-1)) / (2 * step * norm); !(math.Abs(ratio-1) < 0.05) {
			t.Errorf("layer %d: the loss changes %.3f times as fast as its gradient says", layer, ratio)
		}
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	rng, weights := rand.New(rand.NewPCG(2, 2)), codec.Embedded().Weights()
	picture := containertest.Picture(rng, container.Shape{Width: 32, Height: 64, Channels: 1, Depth: 8})
	patches := newPatchNet(&weights.Autoencoder, []fuzzy.Patch{fuzzy.Patch(picture.Pix8), fuzzy.Patch(picture.Pix8[1024:])})
	patches.load()
	patches.draw(rng)
	// At the optimum the gradient is too small to tell from rounding.
	for i := range patches.params {
		patches.params[i] += float32(rng.NormFloat64()) / 200
	}
	checkGradient(t, patches.mlp, patches.loss)

	samples := newSampleNet(&weights.Residual[0], nil)
	// Trained weights would meet these made-up inputs with scales that the loss clamps.
	for i := range samples.params {
		samples.params[i] = float32(rng.NormFloat64()) / 6
	}
	for k := range samples.examples {
		low := float32(rng.NormFloat64())
		samples.examples[k] = &residual.Example{Low: low, High: []float32{low + 0.3, float32(math.Inf(1))}[k%8/7]}
	}
	for i := range samples.Values[0] {
		samples.Values[0][i] = float32(rng.NormFloat64())
	}
	checkGradient(t, samples.mlp, samples.loss)
}

func TestWeightsSurviveTheTripToFloatsAndBack(t *testing.T) {
	weights := codec.Embedded().Weights()
	for _, m := range []*mlp{newPatchNet(&weights.Autoencoder, nil).mlp, newSampleNet(&weights.Residual[1], nil).mlp} {
		m.load()
		before := append([]float32(nil), m.params...)
		m.export()
		m.load()
		for i, p := range m.params {
			if math.Abs(float64(p-before[i])) > 1e-3 {
				t.Fatalf("parameter %d went from %g to %g", i, before[i], p)
			}
		}
	}
}

func TestVariedCropsStayValid(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 100 {
		shape := container.Shape{Width: 1 + rng.IntN(40), Height: 1 + rng.IntN(40), Channels: 1 + rng.IntN(4), Depth: 1 + rng.IntN(16)}
		r := vary(rng, containertest.Picture(rng, shape))
		for i := range int(r.Samples()) {
			if int(r.At(i)) > r.Max() {
				t.Fatalf("%+v gives the sample %d at %d bits", shape, r.At(i), r.Depth)
			}
		}
	}
}
