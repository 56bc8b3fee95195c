package bbgan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
	"github.com/edged/edged/internal/report"
)

// Recipe sizes a run of the paper's training: Xavier weights, batches of 128 and a 60/40 split.
type Recipe struct {
	Epochs  int
	Patches int // the most to use, drawn evenly from all that hold text
	Seed    uint64
}

// fewestPatches gives each side of the split a whole batch.
const fewestPatches = fuzzy.BatchSize * 5 / 2

// Curve is one optimiser's run, measured on the held-out patches.
type Curve struct {
	Optimiser    string    `json:"optimiser"`
	PSNR         []float64 `json:"psnr"` // after each epoch
	BitErrorRate float64   `json:"bit_error_rate"`
}

// Outcome is a run of the recipe under each optimiser.
type Outcome struct {
	Train   int     `json:"training_patches"`
	HeldOut int     `json:"held_out_patches"`
	Rate    float32 `json:"rate"` // of plain descent, and of the others' first step
	Curves  []Curve `json:"curves"`
}

// Run trains on the images in dir, and calls progress after each epoch of each optimiser.
func (r Recipe) Run(ctx context.Context, dir string, progress func()) (*Outcome, error) {
	if r.Epochs < 1 || r.Patches < fewestPatches {
		return nil, fmt.Errorf("the recipe needs at least one epoch and %d patches", fewestPatches)
	}
	patches, err := r.textPatches(ctx, dir)
	if err != nil {
		return nil, err
	}
	train, heldOut := patches[:len(patches)*3/5], patches[len(patches)*3/5:]
	out := &Outcome{Train: len(train), HeldOut: len(heldOut)}

	// The paper gives no rate. Plain descent gets its best, so that the comparison is fair.
	probe, best := Recipe{Epochs: min(r.Epochs, 3), Seed: r.Seed}, math.Inf(-1)
	for _, rate := range []float32{1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5} {
		c, err := probe.curve(ctx, methods[0], rate, train, train[:fuzzy.BatchSize], func() {})
		if err != nil {
			return nil, err
		}
		if c.Final() > best {
			out.Rate, best = rate, c.Final()
		}
	}
	for _, m := range methods {
		c, err := r.curve(ctx, m, out.Rate, train, heldOut, progress)
		if err != nil {
			return nil, err
		}
		out.Curves = append(out.Curves, c)
	}
	return out, nil
}

// curve starts every method from the same weights, and gives it the same batches.
func (r Recipe) curve(ctx context.Context, m method, rate float32, train, heldOut []fuzzy.Patch, progress func()) (Curve, error) {
	rng, net := rand.New(rand.NewPCG(r.Seed, 1)), &plainNet{MLP: nn.NewMLP(widths, fuzzy.BatchSize)}
	net.normalise(train)
	params, c := net.xavier(rng), Curve{Optimiser: m.name}
	step, train := m.start(len(params), rate), slices.Clone(train)
	for range r.Epochs {
		if err := ctx.Err(); err != nil {
			return c, err
		}
		shuffle(rng, train)
		for rest := train; len(rest) >= net.Batch; rest = rest[net.Batch:] {
			net.setBatch(rest)
			step(params, net.loss)
		}
		psnr, errors := net.score(params, heldOut)
		c.PSNR, c.BitErrorRate = append(c.PSNR, psnr), errors
		progress()
	}
	return c, nil
}

func shuffle(r *rand.Rand, patches []fuzzy.Patch) {
	r.Shuffle(len(patches), func(i, j int) { patches[i], patches[j] = patches[j], patches[i] })
}

// Final returns the PSNR after the last epoch.
func (c Curve) Final() float64 { return c.PSNR[len(c.PSNR)-1] }

// Page plots the optimisers against each other.
func (o *Outcome) Page() *report.Page {
	best := slices.MaxFunc(o.Curves, func(a, b Curve) int { return cmp.Compare(a.Final(), b.Final()) })
	page := report.New("TPR-BBGAN's autoencoder, trained as published",
		fmt.Sprintf("The best optimiser, %s, reached %.1f dB, where the paper reports 39.7 to 53.8 dB.", best.Optimiser, best.Final()))
	page.Define("Epoch", "One pass over the training patches, which have 32×32 pixels.")
	page.Define("Eq. 10", "The paper's Barzilai-Borwein step, which sets the learning rate from the last change of the gradient.")
	page.Define("PSNR", report.PSNR)
	page.Define("Bit error rate", report.BitErrorRate)
	page.Text(fmt.Sprintf("%d patches with text train it, and %d others give the figures. Plain descent has the best of six fixed rates, %g. "+
		"Eq. 10 compares gradients of successive batches. The safeguarded step takes both from one batch, at twice the cost.", o.Train, o.HeldOut, o.Rate))
	table := page.Table("Optimiser", "Final PSNR, dB", "Best PSNR, dB", "Final bit error rate")
	var series []report.Series
	for _, c := range o.Curves {
		table.Row(c.Optimiser, fmt.Sprintf("%.2f", c.Final()), fmt.Sprintf("%.2f", slices.Max(c.PSNR)), fmt.Sprintf("%.3f", c.BitErrorRate))
		series = append(series, report.Series{Name: c.Optimiser, Y: c.PSNR})
	}
	page.Figures(report.Lines("Held-out patches after each epoch", report.Axes{X: "epoch", Y: "PSNR, dB"}, series...))
	return page
}

// widths are the layers of the paper's autoencoder, from a patch to a patch.
var widths = []int{1024, 192, 164, 192, 1024}
