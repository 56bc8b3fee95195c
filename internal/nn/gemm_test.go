package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomMatrix(r *rand.Rand, rows, cols int, transposed bool) Matrix {
	data := make([]float32, rows*cols)
	for i := range data {
		data[i] = r.Float32() - 0.5
	}
	if transposed {
		return Mat(cols, rows, data).T()
	}
	return Mat(rows, cols, data)
}

func (m Matrix) at(i, j int) float64 {
	if m.transposed {
		return float64(m.data[j*m.rows+i])
	}
	return float64(m.data[i*m.cols+j])
}

func TestProductMatchesTheDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	shapes := [][3]int{{1, 1, 1}, {6, 16, 3}, {12, 64, 256}, {7, 15, 257}, {13, 290, 9}, {5, 33, 520}, {3, 4, 0}, {0, 4, 2}}
	for _, s := range shapes {
		for mode := range 8 {
			m, n, k, add := s[0], s[1], s[2], mode&4 != 0
			a, b, c := randomMatrix(r, m, k, mode&1 != 0), randomMatrix(r, k, n, mode&2 != 0), randomMatrix(r, m, n, false)
			old := slices.Clone(c.data)
			product(c, a, b, add)
			for i, got := range c.data {
				var want float64
				if add {
					want = float64(old[i])
				}
				for p := range k {
					want += a.at(i/n, p) * b.at(p, i%n)
				}
				if math.Abs(want-float64(got)) > 1e-4 {
					t.Fatalf("shape %v, mode %03b: element %d is %v, want %v", s, mode, i, got, want)
				}
			}
		}
	}
}

func BenchmarkProduct(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	x, y, z := randomMatrix(r, 128, 1024, false), randomMatrix(r, 1024, 512, false), randomMatrix(r, 128, 512, false)
	for name, f := range map[string]func(c, a, b Matrix, add bool){"kernel": gemm, "gonum": gemmPortable} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f(z, x, y, false)
			}
			b.ReportMetric(2*128*1024*512*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
