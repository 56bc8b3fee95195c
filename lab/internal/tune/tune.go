package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab/internal/cyclegan"
)

// Options size a search.
type Options struct {
	Trials int // for each kind of search
	Steps  int // of training in each trial
	Seed   uint64
}

// Trial is one short run.
type Trial struct {
	Weights   cyclegan.Weights `json:"weights"`
	Score     cyclegan.Score   `json:"score"`
	Objective float64          `json:"objective"`
}

// Search is the trials of one method, in order.
type Search struct {
	Method string
	Trials []Trial
}

// Best returns the trial with the lowest objective.
func (s Search) Best() Trial {
	return slices.MinFunc(s.Trials, func(a, b Trial) int { return cmp.Compare(a.Objective, b.Objective) })
}

// weights spreads each axis over three powers of ten.
func (p point) weights() cyclegan.Weights {
	scale := func(axis int, least float64) float64 { return least * math.Pow(1000, p[axis]) }
	return cyclegan.Weights{Cycle: scale(0, 0.1), SSIM: scale(1, 0.3), Gradient: scale(2, 0.1), Uniformity: scale(3, 0.1)}
}

// objective is the mean of the shortfalls in reconstruction and in security, plus the gap between them.
// Full marks are 40 dB, SSIM 1, 8 bits and no correlation. 7 bits or fewer earn none.
func objective(s cyclegan.Score) float64 {
	unit := func(v float64) float64 { return max(0, min(1, v)) }
	reconstruction := (unit(1-s.PSNR/40) + unit(1-s.SSIM)) / 2
	security := (unit(8-s.Entropy) + unit(s.Correlation)) / 2
	return (reconstruction+security)/2 + math.Abs(reconstruction-security)
}

// Run makes both searches on the tiny profile, and calls progress after each trial.
// Every trial starts from the same weights and sees the same tiles.
func Run(ctx context.Context, data cyclegan.Data, opt Options, progress func()) ([]Search, error) {
	searches := []Search{{Method: "Bayesian"}, {Method: "random"}}
	tried := map[point]Trial{} // the opening is trained once
	for i := range searches {
		err := search(opt.Seed, opt.Trials, i == 0, func(p point) (float64, error) {
			if _, ok := tried[p]; !ok {
				t := cyclegan.NewTrainer(cyclegan.Recipe{Profile: cyclegan.Tiny, Weights: p.weights(), Steps: opt.Steps, Seed: opt.Seed}, data.Train)
				if err := t.Run(ctx); err != nil {
					return 0, err
				}
				score, err := t.Key.Score(data.HeldOut[:min(len(data.HeldOut), 16)])
				if err != nil {
					return 0, err
				}
				tried[p] = Trial{p.weights(), score, objective(score)}
			}
			searches[i].Trials = append(searches[i].Trials, tried[p])
			progress()
			return tried[p].Objective, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return searches, nil
}

// Report plots the searches against each other and lists their trials.
func Report(searches []Search) *report.Page {
	var reached []string
	for _, s := range searches {
		reached = append(reached, fmt.Sprintf("%.3f by %s search", s.Best().Objective, s.Method))
	}
	page := report.New("UR-CycleGAN: the search for loss weights", "The lowest objective, which is the best, was "+strings.Join(reached, " and ")+".")
	page.Define("Trial", "A short training run with one choice of the four weights: cycle, SSIM, gradient and uniformity.")
	page.Define("Objective", "A score for poor decryption and for cipher images that differ from noise, and for any imbalance between the two.")
	page.Define("PSNR", report.PSNR)
	page.Define("SSIM", report.SSIM)
	page.Define("Entropy", report.Entropy)
	page.Define("Correlation", report.Correlation)
	var curves []report.Series
	for _, s := range searches {
		curve := report.Series{Name: s.Method}
		for i := range s.Trials {
			curve.Y = append(curve.Y, Search{Trials: s.Trials[:i+1]}.Best().Objective)
		}
		curves = append(curves, curve)
	}
	page.Figures(report.Lines("The lowest objective so far", report.Axes{X: "trial", Y: "objective"}, curves...))
	for _, s := range searches {
		page.Heading("Trials of the " + s.Method + " search")
		table, best := page.Table("Trial", "Cycle", "SSIM", "Gradient", "Uniformity", "PSNR, dB", "SSIM reached", "Entropy", "Correlation", "Objective"), s.Best()
		for i, t := range s.Trials {
			row := []any{i + 1}
			for _, v := range []float64{t.Weights.Cycle, t.Weights.SSIM, t.Weights.Gradient, t.Weights.Uniformity, t.Score.PSNR, t.Score.SSIM, t.Score.Entropy, t.Score.Correlation} {
				row = append(row, fmt.Sprintf("%.3f", v))
			}
			table.Row(append(row, report.Cell{Text: fmt.Sprintf("%.4f", t.Objective), Good: t == best})...)
		}
	}
	return page
}
