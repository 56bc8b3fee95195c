package tune

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/edged/edged/lab/internal/cyclegan"
)

func TestBayesianSearchBeatsRandomOnASmoothBowl(t *testing.T) {
	for seed := range uint64(3) {
		best := map[bool]float64{true: math.Inf(1), false: math.Inf(1)}
		for bayesian := range best {
			_ = search(seed, 25, bayesian, func(p point) (float64, error) {
				d := floats.Distance(p[:], []float64{0.2, 0.7, 0.4, 0.9}, 2)
				best[bayesian] = min(best[bayesian], d*d)
				return d * d, nil
			})
		}
		if best[true] > best[false]/4 {
			t.Errorf("seed %d: Bayesian %v, random %v", seed, best[true], best[false])
		}
	}
}

func TestObjectivePrefersBalance(t *testing.T) {
	balanced := objective(cyclegan.Score{PSNR: 32, SSIM: 0.8, Entropy: 7.8, Correlation: 0.2})
	lopsided := objective(cyclegan.Score{PSNR: 50, SSIM: 1, Entropy: 7.6, Correlation: 0.4})
	if math.Abs(balanced-0.2) > 1e-9 || math.Abs(lopsided-0.6) > 1e-9 {
		t.Errorf("balanced %v, lopsided %v", balanced, lopsided)
	}
}
