package sim

import (
	"math"
	"slices"

	"github.com/edged/edged/codec"
)

// The paper's tables have a row for 13, 26, ... 130 images.
const (
	tableStep = 13
	tableRows = 10
)

// Figures are the four measures of TPR-BBGAN, over a set of images.
type Figures struct {
	Confidentiality float64  `json:"confidentiality"` // Eq. 11, in percent
	Integrity       float64  `json:"integrity"`       // Eq. 12, in percent
	BitErrorRate    float64  `json:"bit_error_rate"`  // Eq. 13, in percent
	PSNR            *float64 `json:"psnr"`            // Eq. 14-15, in decibels; nil if no sample differs
}

// Measures are the figures of the first so many files for honest peers at one
// fidelity, beside those that the paper gives for as many images.
type Measures struct {
	Fidelity string `json:"fidelity"`
	Images   int    `json:"images"`
	Figures
	Paper Figures `json:"paper"`
}

// paper holds the TPR-BBGAN column of that paper's Tables 2 to 5.
var paper = [tableRows]Figures{
	{84.61, 89.35, 0.033, new(45.24)},
	{82.45, 88.46, 0.041, new(41.40)},
	{80.15, 86.35, 0.048, new(48.70)},
	{78.35, 85, 0.055, new(45.60)},
	{75.15, 82, 0.042, new(49.80)},
	{78.35, 84.55, 0.035, new(48.95)},
	{81.25, 87, 0.028, new(39.70)},
	{84, 89.35, 0.028, new(53.80)},
	{86.35, 87.25, 0.035, new(47.30)},
	{89, 85, 0.033, new(46.45)},
}

func tabulate(files []*fate, fidelities []codec.Fidelity) []Measures {
	table := []Measures{}
	for _, fidelity := range slices.Compact(slices.Sorted(slices.Values(fidelities))) {
		var n, secret, intact, compared int
		var bitErrors, squaredErrors float64
		for _, f := range files {
			if f.fidelity != fidelity || n == tableStep*tableRows {
				continue
			}
			n, secret, intact = n+1, secret+one(!f.leaked), intact+one(f.intact())
			if f.held != nil {
				compared, bitErrors, squaredErrors = compared+1, bitErrors+f.held.bitErrors, squaredErrors+f.held.squaredError
			}
			if n%tableStep != 0 || compared == 0 {
				continue
			}
			row := Figures{percent(secret, n), percent(intact, n), 100 * bitErrors / float64(compared), nil}
			if squaredErrors > 0 {
				row.PSNR = new(10 * math.Log10(255*255*float64(compared)/squaredErrors))
			}
			table = append(table, Measures{fidelity.String(), n, row, paper[n/tableStep-1]})
		}
	}
	return table
}
