package cyclegan

import (
	"math"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/layer"
)

// Every loss returns its value at got, and adds weight times its gradient to grad.
// Samples run from -1 to 1.

// leastSquares is the LSGAN loss (Eq. 1, 7 and 8).
func leastSquares(got []float32, target float32, weight float64, grad []float32) (loss float64) {
	n := float64(len(got))
	for i, v := range got {
		d := float64(v - target)
		loss += d * d
		grad[i] += float32(2 * weight * d / n)
	}
	return loss / n
}

// cycleLoss is the mean absolute error (Eq. 2).
func cycleLoss(got, want []float32, weight float64, grad []float32) (loss float64) {
	n := float64(len(got))
	for i, v := range got {
		d := float64(v - want[i])
		loss += math.Abs(d)
		grad[i] += float32(math.Copysign(weight/n, d))
	}
	return loss / n
}

// ssimLoss is one minus the structural similarity (Eq. 3).
type ssimLoss struct {
	shape   layer.Shape
	columns []measure.Moments
	slopes  [][3]float64 // for each column: the derivatives of the windows that hold it
}

func newSSIMLoss(s layer.Shape) *ssimLoss {
	return &ssimLoss{s, make([]measure.Moments, s.Side*s.Channels), make([][3]float64, s.Side*s.Channels)}
}

func (l *ssimLoss) loss(got, want []float32, weight float64, grad []float32) float64 {
	const window = measure.SSIMWindow
	stride, step, across := len(l.columns), l.shape.Channels, l.shape.Side-window+1
	count := float64(across * across * step)
	var sum float64
	for top := range across {
		clear(l.columns)
		clear(l.slopes)
		for y := top; y < top+window; y++ {
			for i := range l.columns {
				l.columns[i].Add(float64(want[y*stride+i]+1), float64(got[y*stride+i]+1))
			}
		}
		for left := range across * step {
			var m measure.Moments
			for x := range window {
				m.Merge(l.columns[left+x*step])
			}
			s, dB, dBB, dAB := m.SSIM(2)
			sum += s
			for x := range window {
				d := &l.slopes[left+x*step]
				d[0], d[1], d[2] = d[0]+dB, d[1]+dBB, d[2]+dAB
			}
		}
		scale := weight / count
		for y := top; y < top+window; y++ {
			for i := range l.slopes {
				at, d := y*stride+i, &l.slopes[i]
				grad[at] -= float32(scale * (d[0] + 2*d[1]*float64(got[at]+1) + d[2]*float64(want[at]+1)))
			}
		}
	}
	return 1 - sum/count
}

// scharr is the horizontal Scharr filter. The vertical one is its transpose.
var scharr = [3][3]float64{{-3. / 16, 0, 3. / 16}, {-10. / 16, 0, 10. / 16}, {-3. / 16, 0, 3. / 16}}

// edgeLoss compares the magnitude and orientation of Scharr gradients (Eq. 4).
func edgeLoss(s layer.Shape, got, want []float32, weight float64, grad []float32) (loss float64) {
	// A flat area has no orientation. With this added to the dot product, the
	// angle fades to zero there, where it would otherwise be noise of unbounded slope.
	const flat = 1e-3
	step, stride := s.Channels, s.Side*s.Channels
	n := float64((s.Side - 2) * (s.Side - 2) * step)
	for top := range s.Side - 2 {
		for corner := top * stride; corner < (top+1)*stride-2*step; corner++ {
			var gx, gy, wx, wy float64
			for y := range 3 {
				for x := range 3 {
					at := corner + y*stride + x*step
					g, w := float64(got[at]), float64(want[at])
					gx, gy, wx, wy = gx+scharr[y][x]*g, gy+scharr[x][y]*g, wx+scharr[y][x]*w, wy+scharr[x][y]*w
				}
			}
			size := math.Sqrt(gx*gx + gy*gy + flat*flat)
			excess := size - math.Sqrt(wx*wx+wy*wy+flat*flat)
			cross, dot := wx*gy-wy*gx, wx*gx+wy*gy+flat
			angle := math.Atan2(cross, dot)
			loss += 0.7*math.Abs(excess) + 0.3*math.Abs(angle)

			dSize := math.Copysign(0.7*weight/n, excess) / size
			dAngle := math.Copysign(0.3*weight/n, angle) / (cross*cross + dot*dot + 1e-12)
			dx, dy := dSize*gx-dAngle*(dot*wy+cross*wx), dSize*gy+dAngle*(dot*wx-cross*wy)
			for y := range 3 {
				for x := range 3 {
					grad[corner+y*stride+x*step] += float32(scharr[y][x]*dx + scharr[x][y]*dy)
				}
			}
		}
	}
	return loss / n
}

// histogramSteps is coarser than the 255 of a sample, since a tile has too few
// samples for that: the gradient would follow the noise between adjacent bins.
const histogramSteps = 32

// uniformityLoss is the chi-squared divergence of the histogram from a flat one (Eq. 5).
// A sample is shared linearly between its two nearest bins, which makes the counts differentiable.
func uniformityLoss(got []float32, weight float64, grad []float32) (loss float64) {
	locate := func(v float32) (bin int, part float64) {
		at := float64(v+1) / 2 * histogramSteps
		bin = max(0, min(int(at), histogramSteps-1))
		return bin, at - float64(bin)
	}
	n := float64(len(got))
	var counts, slopes [histogramSteps + 1]float64
	for _, v := range got {
		bin, part := locate(v)
		counts[bin] += 1 - part
		counts[bin+1] += part
	}
	for bin, count := range counts {
		expected := 1.0 / histogramSteps
		if bin == 0 || bin == histogramSteps {
			expected /= 2 // the end bins collect from one side only
		}
		d := count/n - expected
		loss += d * d / expected
		slopes[bin] = weight * d / expected * histogramSteps / n
	}
	for i, v := range got {
		bin, _ := locate(v)
		grad[i] += float32(slopes[bin+1] - slopes[bin])
	}
	return loss
}
