package measure

import (
	"math"
	"math/bits"
)

// PSNR returns the peak signal-to-noise ratio in decibels: +Inf for equal samples.
func PSNR(a, b []uint8) float64 {
	var sum int64
	for i, v := range a {
		d := int64(v) - int64(b[i])
		sum += d * d
	}
	return 10 * math.Log10(255*255*float64(len(a))/float64(sum))
}

// BitErrorRate returns the share of bits that differ.
func BitErrorRate(a, b []uint8) float64 {
	var n int64
	for i, v := range a {
		n += int64(bits.OnesCount8(v ^ b[i]))
	}
	return float64(n) / (8 * float64(len(a)))
}

// SSIMWindow is the side of the square over which [SSIM] takes its statistics.
const SSIMWindow = 7

// Moments are the sums of a, b, a², b² and ab over one window of two images.
type Moments struct{ A, B, AA, BB, AB float64 }

// Add counts one pair of samples.
func (m *Moments) Add(a, b float64) { m.Merge(Moments{a, b, a * a, b * b, a * b}) }

// Merge counts all the samples of o.
func (m *Moments) Merge(o Moments) {
	m.A, m.B, m.AA, m.BB, m.AB = m.A+o.A, m.B+o.B, m.AA+o.AA, m.BB+o.BB, m.AB+o.AB
}

// SSIM returns the similarity of a full window whose samples run from 0 to
// peak, and its derivatives with respect to the sums B, BB and AB.
func (m *Moments) SSIM(peak float64) (s, dB, dBB, dAB float64) {
	const n = SSIMWindow * SSIMWindow
	c1, c2 := 0.0001*peak*peak, 0.0009*peak*peak
	a, b := m.A/n, m.B/n
	light, lightScale := 2*a*b+c1, a*a+b*b+c1
	shape := 2*(m.AB-n*a*b)/(n-1) + c2
	shapeScale := (m.AA+m.BB-n*(a*a+b*b))/(n-1) + c2
	inv := 1 / (lightScale * shapeScale)
	s = light * shape * inv
	dB = 2 * inv * (a*(shape/n-light/(n-1)) - s*b*(shapeScale/n-lightScale/(n-1)))
	return s, dB, -s * inv * lightScale / (n - 1), 2 * light * inv / (n - 1)
}

// SSIM returns the mean structural similarity over all channels, with
// scikit-image's defaults: a uniform window and sample covariance.
// It is NaN for an image smaller than the window.
func SSIM(a, b *Image) float64 {
	var sum, count float64
	columns := make([]Moments, a.Width*a.Channels)
	for y := 0; y+SSIMWindow <= a.Height; y++ {
		clear(columns)
		for row := y; row < y+SSIMWindow; row++ {
			for i := range columns {
				columns[i].Add(float64(a.Pix[row*len(columns)+i]), float64(b.Pix[row*len(columns)+i]))
			}
		}
		for i := range (a.Width - SSIMWindow + 1) * a.Channels {
			var window Moments
			for x := range SSIMWindow {
				window.Merge(columns[i+x*a.Channels])
			}
			s, _, _, _ := window.SSIM(255)
			sum += s
			count++
		}
	}
	return sum / count
}
