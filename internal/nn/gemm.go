package nn

import (
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

//go:generate go run -C asm . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg nn

// Matrix is a view of a slice as a row-major matrix, or as the transpose of one.
type Matrix struct {
	rows, cols int
	data       []float32
	transposed bool
}

// Mat views the start of data as a row-major matrix.
func Mat(rows, cols int, data []float32) Matrix {
	return Matrix{rows: rows, cols: cols, data: data[: rows*cols : len(data)]}
}

// T returns the transpose, which shares m's data.
func (m Matrix) T() Matrix {
	return Matrix{rows: m.cols, cols: m.rows, data: m.data, transposed: !m.transposed}
}

// Mul sets c to a·b. c must not be a transpose, nor overlap a or b.
// The last bits of the result depend on the processor.
func Mul(c, a, b Matrix) { product(c, a, b, false) }

// MulAdd adds a·b to c, under the same terms as [Mul].
func MulAdd(c, a, b Matrix) { product(c, a, b, true) }

func product(c, a, b Matrix, add bool) {
	if a.cols != b.rows || c.rows != a.rows || c.cols != b.cols || c.transposed {
		panic(fmt.Sprintf("nn: cannot multiply %d×%d by %d×%d into %d×%d", a.rows, a.cols, b.rows, b.cols, c.rows, c.cols))
	}
	switch {
	case len(a.data) > 0 && len(b.data) > 0:
		gemm(c, a, b, add)
	case !add:
		clear(c.data)
	}
}

func gemmPortable(c, a, b Matrix, add bool) {
	var beta float32
	if add {
		beta = 1
	}
	ta, lda := a.layout()
	tb, ldb := b.layout()
	gonum.Implementation{}.Sgemm(ta, tb, c.rows, c.cols, a.cols, 1, a.data, lda, b.data, ldb, beta, c.data, c.cols)
}

func (m Matrix) layout() (t blas.Transpose, stride int) {
	if m.transposed {
		return blas.Trans, m.rows
	}
	return blas.NoTrans, m.cols
}
