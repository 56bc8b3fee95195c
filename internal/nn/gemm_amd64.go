//go:build !noasm

package nn

import (
	"sync"

	"golang.org/x/sys/cpu"
)

const (
	tileRows = 6
	narrow   = 16 // columns of an AVX2 tile
	wide     = 32 // columns of an AVX-512 tile

	// A packed block of b takes 256 KiB, which stays in the second-level cache.
	blockDepth = 256
	blockCols  = 256
)

type workspace struct {
	b    [blockDepth * blockCols]float32
	a    [tileRows * blockDepth]float32 // the last rows of a, when fewer than a tile's
	edge [tileRows * wide]float32       // a tile that overhangs c
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func gemm(c, a, b Matrix, add bool) {
	switch {
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && c.cols > narrow:
		gemmTiled(c, a, b, add, wide)
	case cpu.X86.HasAVX2 && cpu.X86.HasFMA:
		gemmTiled(c, a, b, add, narrow)
	default:
		gemmPortable(c, a, b, add)
	}
}

func gemmTiled(c, a, b Matrix, add bool, width int) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	tile := tile6x16
	if width == wide {
		tile = tile6x32
	}
	for k := 0; k < a.cols; k += blockDepth {
		depth, add := min(blockDepth, a.cols-k), add || k > 0
		for j0 := 0; j0 < c.cols; j0 += blockCols {
			end := min(j0+blockCols, c.cols)
			for j := j0; j < end; j += width {
				w.pack(b, k, depth, j, (j-j0)*depth, width)
			}
			for i := 0; i < c.rows; i += tileRows {
				rows := min(tileRows, c.rows-i)
				strip, rowStep, colStep := w.strip(a, i, rows, k, depth)
				for j := j0; j < end; j += width {
					panel, out := &w.b[(j-j0)*depth], c.data[i*c.cols+j:]
					cols := min(width, end-j)
					if rows == tileRows && cols == width {
						tile(depth, strip, rowStep, colStep, panel, &out[0], c.cols, add)
						continue
					}
					if add {
						copyRows(w.edge[:], wide, out, c.cols, rows, cols)
					}
					tile(depth, strip, rowStep, colStep, panel, &w.edge[0], wide, add)
					copyRows(out, c.cols, w.edge[:], wide, rows, cols)
				}
			}
		}
	}
}

// pack copies depth rows of b from (k, j) into a panel of the given width at w.b[at:].
func (w *workspace) pack(b Matrix, k, depth, j, at, width int) {
	panel, cols := w.b[at:at+depth*width], min(width, b.cols-j)
	if cols < width {
		clear(panel)
	}
	if !b.transposed {
		copyRows(panel, width, b.data[k*b.cols+j:], b.cols, depth, cols)
		return
	}
	column := func(col int) []float32 { return b.data[(j+col)*b.rows+k:][:depth] }
	col := 0
	for ; col+4 <= cols; col += 4 {
		c0, c1, c2, c3 := column(col), column(col+1), column(col+2), column(col+3)
		for row := range c0 {
			to := (*[4]float32)(panel[row*width+col:])
			to[0], to[1], to[2], to[3] = c0[row], c1[row], c2[row], c3[row]
		}
	}
	for ; col < cols; col++ {
		for row, v := range column(col) {
			panel[row*width+col] = v
		}
	}
}

// strip returns a tile's worth of rows of a from (i, k), with their strides.
func (w *workspace) strip(a Matrix, i, rows, k, depth int) (first *float32, rowStep, colStep int) {
	rowStep, colStep = a.cols, 1
	if a.transposed {
		rowStep, colStep = 1, a.rows
	}
	from := a.data[i*rowStep+k*colStep:]
	if rows == tileRows {
		return &from[0], rowStep, colStep
	}
	for row := range rows {
		for col := range depth {
			w.a[row*depth+col] = from[row*rowStep+col*colStep]
		}
	}
	clear(w.a[rows*depth : tileRows*depth])
	return &w.a[0], depth, 1
}

func copyRows(dst []float32, dstStep int, src []float32, srcStep, rows, cols int) {
	for row := range rows {
		copy(dst[row*dstStep:][:cols], src[row*srcStep:])
	}
}
