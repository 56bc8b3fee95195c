package bbgan

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
	"github.com/edged/edged/lab/internal/gradcheck"
)

func TestAutoencoderMatchesFiniteDifferences(t *testing.T) {
	r, net := rand.New(rand.NewPCG(1, 2)), &plainNet{MLP: nn.NewMLP([]int{6, 7, 5, 7, 6}, 4)}
	net.normalise([]fuzzy.Patch{{0: 200, 1: 255}})
	params := gradcheck.Random(r, len(net.xavier(r)))
	copy(net.Values[0], gradcheck.Random(r, len(net.Values[0])))
	grad, spare := make([]float32, len(params)), make([]float32, len(params))
	net.loss(params, grad)
	gradcheck.Check(t, "autoencoder", params, grad, 1e-3, func() float64 { return net.loss(params, spare) })
}

func TestEquation10SolvesAParabolaInItsSecondStep(t *testing.T) {
	params, step := []float32{0}, equation10(1, 0.01)
	for range 2 {
		step(params, func(params, grad []float32) float64 {
			grad[0] = 5 * (params[0] - 3)
			return 0
		})
	}
	if math.Abs(float64(params[0])-3) > 1e-4 {
		t.Errorf("it reached %v, want 3", params[0])
	}
}
