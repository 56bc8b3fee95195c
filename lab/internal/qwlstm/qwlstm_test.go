package qwlstm

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/edged/edged/internal/measure"
)

var paperKey = Key{alpha: math.Pi / 23, beta: math.Pi / 41}

func TestWalkMatchesDenseMatrices(t *testing.T) {
	const alpha, beta, steps = 0.3, 1.1, 9
	for _, ring := range []int{4, 5} {
		n := 2 * ring * ring
		index := func(x, y, coin int) int { return 2*((y+ring)%ring*ring+(x+ring)%ring) + coin }
		var coin, u mat.Dense
		identity := mat.NewDense(n/2, n/2, nil)
		shiftX, shiftY := mat.NewDense(n, n, nil), mat.NewDense(n, n, nil)
		for cell := range n / 2 {
			identity.Set(cell, cell, 1)
			x, y := cell%ring, cell/ring
			for c, move := range []int{1, -1} {
				shiftX.Set(index(x+move, y, c), index(x, y, c), 1)
				shiftY.Set(index(x, y+move, c), index(x, y, c), 1)
			}
		}
		coin.Kronecker(identity, mat.NewDense(2, 2, []float64{math.Cos(beta), math.Sin(beta), math.Sin(beta), -math.Cos(beta)}))
		u.Product(shiftY, &coin, shiftX, &coin)
		u.Pow(&u, steps)
		start := index(ring/2, ring/2, 0)
		amplitude := func(i int) float64 { return u.At(i, start)*math.Cos(alpha) + u.At(i, start+1)*math.Sin(alpha) }
		for cell, got := range walk(alpha, beta, ring, steps) {
			if want := math.Pow(amplitude(2*cell), 2) + math.Pow(amplitude(2*cell+1), 2); math.Abs(got-want) > 1e-13 {
				t.Fatalf("ring %d, cell %d: probability %v, want %v", ring, cell, got, want)
			}
		}
	}
}

func TestWalkKeepsItsProbabilityAndOnlyAnOddRingFills(t *testing.T) {
	for ring, wantEmpty := range map[int]int{ring: 0, paperRing: paperRing * paperRing * 3 / 4} {
		p := walk(paperKey.alpha, math.Pi/8, ring, walkSteps) // the narrowest coin that NewKey draws
		if sum := floats.Sum(p); math.Abs(sum-1) > 1e-12 {
			t.Errorf("ring %d: total probability %v", ring, sum)
		}
		if empty := floats.Count(func(v float64) bool { return v == 0 }, p); empty != wantEmpty {
			t.Errorf("ring %d: %d empty cells, want %d", ring, empty, wantEmpty)
		}
	}
}

func TestLSTMGradientMatchesFiniteDifferences(t *testing.T) {
	r, columns := rand.New(rand.NewPCG(1, 2)), make([][]float64, 7)
	for i := range columns {
		columns[i] = []float64{r.Float64(), r.Float64(), r.Float64()}
	}
	net := newLSTM(3, 4)
	floats.Scale(4, net.weights) // out of the gates' linear range
	_, grad := net.gradient(columns)
	for i, w := range net.weights {
		const h = 1e-5
		net.weights[i] = w + h
		above, _ := net.gradient(columns)
		net.weights[i] = w - h
		below, _ := net.gradient(columns)
		net.weights[i] = w
		if want := (above - below) / (2 * h); math.Abs(grad[i]-want) > 1e-8 {
			t.Errorf("weight %d: gradient %v, want %v", i, grad[i], want)
		}
	}
}

func TestLSTMLearnsASequenceThatNeedsMemory(t *testing.T) {
	var columns [][]float64
	for i := range 40 {
		columns = append(columns, []float64{float64(i / 2 % 2), 0, 0, 0}) // 0 0 1 1: one value says nothing of the next
	}
	net := newLSTM(4, 8)
	net.train(columns, 300)
	if loss, _ := net.gradient(columns); !(loss < 0.01) {
		t.Errorf("loss = %v; without memory it is 0.06", loss)
	}
}

func TestGoldenKeyMatrixIsTheSameOnEveryProcessor(t *testing.T) {
	next, hash := paperKey.matrix(), sha256.New()
	for range 100_000 {
		e := next()
		hash.Write(binary.BigEndian.AppendUint32([]byte{e.mask}, e.rank))
	}
	if got := fmt.Sprintf("%.12x", hash.Sum(nil)); got != "f64c53e426339971320f1ba2" {
		t.Errorf("the matrix hashes to %s", got)
	}
}

// A black image leaves the key matrix nothing to hide behind.
func TestCipherOfABlackImageLooksRandom(t *testing.T) {
	side := 200
	if os.Getenv("EDGED_CORPUS") != "" {
		side = 2000
	}
	plain := measure.NewImage(side, side, 3)
	a, _, _ := paperKey.Encrypt(plain)
	b, _, _ := (&Key{alpha: paperKey.alpha, beta: paperKey.beta + 1e-14}).Encrypt(plain)
	if mean, deviation := measure.IdealEntropy(len(a.Pix)); measure.Entropy(a.Pix) < mean-3*deviation {
		t.Errorf("entropy = %v, ideal %v", measure.Entropy(a.Pix), mean)
	}
	if d := measure.Differ(a.Pix, b.Pix); !measure.CriticalValues(len(a.Pix), 0.001).Admits(d) {
		t.Errorf("a nudged key gives %+v", d)
	}
	for _, step := range []image.Point{{1, 0}, {0, 1}, {1, 1}} {
		if r := measure.Correlation(measure.Neighbours(a, step)); math.Abs(r) > 4/math.Sqrt(float64(len(a.Pix))) {
			t.Errorf("correlation along %v = %v", step, r)
		}
	}
}
