package measure

import (
	"image"
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// Histogram counts each value.
func Histogram(samples []uint8) (counts [256]float64) {
	for _, v := range samples {
		counts[v]++
	}
	return counts
}

// Entropy returns the Shannon entropy of the histogram, in bits a sample.
func Entropy(samples []uint8) (bits float64) {
	for _, count := range Histogram(samples) {
		if p := count / float64(len(samples)); p > 0 {
			bits -= p * math.Log2(p)
		}
	}
	return bits
}

// IdealEntropy returns the mean and standard deviation of [Entropy] over n
// truly random bytes. The approximation wants n of a thousand or more.
func IdealEntropy(n int) (mean, deviation float64) {
	// The shortfall from 8, times 2n·ln 2, is chi-squared with 255 degrees of freedom.
	scale := 2 * float64(n) * math.Ln2
	return 8 - 255/scale, math.Sqrt(2*255) / scale
}

// ChiSquared returns Pearson's statistic against a flat histogram. Random bytes average 255.
func ChiSquared(samples []uint8) (sum float64) {
	expected := float64(len(samples)) / 256
	for _, count := range Histogram(samples) {
		sum += (count - expected) * (count - expected) / expected
	}
	return sum
}

// ChiSquaredLimit returns the value that random bytes exceed with probability alpha.
func ChiSquaredLimit(alpha float64) float64 {
	return distuv.ChiSquared{K: 255}.Quantile(1 - alpha)
}

// Correlation returns Pearson's coefficient: NaN if either side is constant.
func Correlation(a, b []uint8) float64 {
	var m Moments
	for i, v := range a {
		m.Add(float64(v), float64(b[i]))
	}
	n := float64(len(a))
	return (m.AB - m.A*m.B/n) / math.Sqrt((m.AA-m.A*m.A/n)*(m.BB-m.B*m.B/n))
}

// Neighbours returns every sample of m beside the one that lies a step to its
// right and below: (1, 0) is horizontal, (0, 1) vertical and (1, 1) diagonal.
func Neighbours(m *Image, step image.Point) (a, b []uint8) {
	n := (m.Width - step.X) * m.Channels
	for y := range m.Height - step.Y {
		a = append(a, m.Pix[y*m.Width*m.Channels:][:n]...)
		b = append(b, m.Pix[((y+step.Y)*m.Width+step.X)*m.Channels:][:n]...)
	}
	return a, b
}

// Difference holds how far two cipher images lie apart, in percent.
type Difference struct {
	NPCR float64 // samples that differ
	UACI float64 // mean absolute difference, of full scale
}

// Differ compares two cipher images' samples.
func Differ(a, b []uint8) Difference {
	var changed, sum int64
	for i, v := range a {
		d := int64(v) - int64(b[i])
		if d != 0 {
			changed++
		}
		sum += max(d, -d)
	}
	n := float64(len(a))
	return Difference{100 * float64(changed) / n, 100 * float64(sum) / (255 * n)}
}

// Critical holds the bounds within which two random images' [Difference] falls.
type Critical struct{ MinNPCR, MinUACI, MaxUACI float64 }

// CriticalValues returns the bounds for n samples at significance alpha, by
// the normal approximation: one-sided for NPCR and two-sided for UACI.
func CriticalValues(n int, alpha float64) Critical {
	const f = 255.0
	npcr := distuv.Normal{Mu: f / (f + 1), Sigma: math.Sqrt(f/float64(n)) / (f + 1)}
	uaci := distuv.Normal{Mu: (f + 2) / (3*f + 3), Sigma: math.Sqrt((f+2)*(f*f+2*f+3)/(18*f*float64(n))) / (f + 1)}
	return Critical{100 * npcr.Quantile(alpha), 100 * uaci.Quantile(alpha/2), 100 * uaci.Quantile(1-alpha/2)}
}

// Admits reports whether d passes both tests.
func (c Critical) Admits(d Difference) bool {
	return d.NPCR >= c.MinNPCR && d.UACI >= c.MinUACI && d.UACI <= c.MaxUACI
}
