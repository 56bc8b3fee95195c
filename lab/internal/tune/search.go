// Package tune searches for the CycleGAN's loss weights, by Bayesian optimisation and at random.
package tune

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// A point lies in the unit cube, with an axis for each loss weight.
type point [4]float64

func randomPoint(r *rand.Rand) point {
	return point{r.Float64(), r.Float64(), r.Float64(), r.Float64()}
}

// process is a Gaussian process with a Matérn 5/2 kernel, fitted to standardised values.
type process struct {
	points        []point
	length        float64
	factor        mat.Cholesky
	weights       mat.VecDense
	logLikelihood float64
}

func (g *process) kernel(a, b point) float64 {
	d := math.Sqrt(5) * floats.Distance(a[:], b[:], 2) / g.length
	return (1 + d + d*d/3) * math.Exp(-d)
}

func newProcess(points []point, values []float64, length, noise float64) *process {
	g, n := &process{points: points, length: length}, len(points)
	covariance, y := mat.NewSymDense(n, nil), mat.NewVecDense(n, values)
	for i, a := range points {
		for j, b := range points[:i] {
			covariance.SetSym(i, j, g.kernel(a, b))
		}
		covariance.SetSym(i, i, 1+noise)
	}
	// The noise on its diagonal keeps the matrix positive definite, so neither step fails.
	g.factor.Factorize(covariance)
	_ = g.factor.SolveVecTo(&g.weights, y)
	g.logLikelihood = -(mat.Dot(y, &g.weights) + g.factor.LogDet()) / 2
	return g
}

// fit picks the length scale and noise under which the values are likeliest.
func fit(points []point, values []float64) (best *process) {
	for _, length := range []float64{0.2, 0.4, 0.8, 1.6} {
		for _, noise := range []float64{1e-4, 0.01, 0.1, 0.3} {
			if g := newProcess(points, values, length, noise); best == nil || g.logLikelihood > best.logLikelihood {
				best = g
			}
		}
	}
	return best
}

func (g *process) predict(at point) (mean, deviation float64) {
	k := mat.NewVecDense(len(g.points), nil)
	for i, p := range g.points {
		k.SetVec(i, g.kernel(at, p))
	}
	var solved mat.VecDense
	_ = g.factor.SolveVecTo(&solved, k)
	return mat.Dot(k, &g.weights), math.Sqrt(max(1-mat.Dot(k, &solved), 1e-12))
}

func expectedImprovement(mean, deviation, best float64) float64 {
	z := (best - mean) / deviation
	return (best-mean)*distuv.UnitNormal.CDF(z) + deviation*distuv.UnitNormal.Prob(z)
}

// propose returns the candidate that promises most. Half of the candidates lie near the best point so far.
func propose(r *rand.Rand, points []point, values []float64) (choice point) {
	mean, deviation := stat.MeanStdDev(values, nil)
	values = slices.Clone(values)
	floats.AddConst(-mean, values)
	floats.Scale(1/max(deviation, 1e-12), values)
	g, best, most := fit(points, values), floats.MinIdx(values), math.Inf(-1)
	for i := range 2000 {
		candidate := randomPoint(r)
		if i%2 == 0 {
			for axis, v := range points[best] {
				candidate[axis] = max(0, min(1, v+0.1*r.NormFloat64()))
			}
		}
		mean, deviation := g.predict(candidate)
		if gain := expectedImprovement(mean, deviation, values[best]); gain > most {
			choice, most = candidate, gain
		}
	}
	return choice
}

// opening is how many random points the Bayesian search sees before it chooses.
const opening = 5

// search minimises f in budget calls. Under one seed, both kinds of search open with the same points.
func search(seed uint64, budget int, bayesian bool, f func(point) (float64, error)) error {
	r := rand.New(rand.NewPCG(seed, 0))
	var points []point
	var values []float64
	for i := range budget {
		next := randomPoint(r)
		if bayesian && i >= opening {
			next = propose(r, points, values)
		}
		value, err := f(next)
		if err != nil {
			return err
		}
		points, values = append(points, next), append(values, value)
	}
	return nil
}
