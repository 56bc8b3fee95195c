// Package train makes models from folders of images: a general one from
// nothing, or a site's own from an existing one.
package train

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/fuzzy"
)

// How much work an effort of 1 is.
const (
	cropCount        = 300
	autoencoderSteps = 100
	residualSteps    = 12000
	exampleCount     = 1 << 20 // of all stages together
	maxEpochs        = 30

	maxEffort = 100
)

// One image in heldOutShare, and at most maxHeldOut, is kept from a site's
// training to measure the gain on.
const (
	heldOutShare = 5
	maxHeldOut   = 20
)

// Options say how to train.
type Options struct {
	// From is the model to tune. If it is nil, a general model is made from
	// nothing, on varied copies of all the images.
	From *codec.Model
	// Effort scales time and memory. 1 suits a site model.
	Effort float64
	Seed   uint64
	// Progress, if set, is told of each step.
	Progress func(task string, done, total int)
}

// A Summary tells what training used and what it gained.
type Summary struct {
	Trained, HeldOut int // images
	Skipped          int // files that are not images that edged splits
	// Before and After are the bytes of the held-out images under Options.From
	// and under the new model.
	Before, After int64
}

type run struct {
	Options
	ctx     context.Context
	fsys    fs.FS
	rng     *rand.Rand
	weights *codec.Weights
	summary Summary
}

func (r *run) scaled(n int) int { return max(int(float64(n)*r.Effort), 1) }

func (r *run) report(task string, step, steps int) error {
	if r.Progress != nil {
		r.Progress(task, step+1, steps)
	}
	return r.ctx.Err()
}

// Train makes a model from the images in fsys and its folders.
func Train(ctx context.Context, fsys fs.FS, opt Options) (*codec.Model, Summary, error) {
	if !(opt.Effort > 0 && opt.Effort <= maxEffort) {
		return nil, Summary{}, fmt.Errorf("the effort must be above 0 and at most %d", maxEffort)
	}
	r := &run{Options: opt, ctx: ctx, fsys: fsys, rng: rand.New(rand.NewPCG(opt.Seed, 0)), weights: codec.NewWeights()}
	names, err := r.listImages()
	if err != nil {
		return nil, Summary{}, err
	}
	var heldOut []string
	if r.From != nil {
		if len(names) < 2 {
			return nil, Summary{}, errors.New("tuning needs at least two images, so that one can be held out to measure the gain")
		}
		r.rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		r.summary.HeldOut = min(max(len(names)/heldOutShare, 1), maxHeldOut)
		heldOut, names, r.weights = names[:r.summary.HeldOut], names[r.summary.HeldOut:], r.From.Weights()
	}
	crops, err := r.gather(names)
	if err != nil {
		return nil, Summary{}, err
	}
	model, err := r.train(crops)
	if err == nil {
		r.summary.Before, err = r.cost(heldOut, r.From)
	}
	if err == nil {
		r.summary.After, err = r.cost(heldOut, model)
	}
	return model, r.summary, err
}

func (r *run) train(crops []*container.Raster) (*codec.Model, error) {
	var patches []fuzzy.Patch
	for _, raster := range crops {
		p := page.New(raster, page.Settings{})
		p.Plan(1)
		patches = append(patches, p.Patches(0)...)
	}
	if patches == nil {
		return nil, errors.New("there is nothing to learn from: no file is an image that edged splits, or all are blank")
	}
	if err := r.trainAutoencoder(patches); err != nil {
		return nil, err
	}
	tiles, err := r.tiles(crops)
	if err != nil {
		return nil, err
	}
	for stage, examples := range r.examples(tiles) {
		if err := r.trainStage(stage, examples); err != nil {
			return nil, err
		}
	}
	if err := r.trainTables(tiles); err != nil {
		return nil, err
	}
	return r.weights.Model()
}

// tiles returns the crops as the residual coder gets them, with the new
// autoencoder's picture.
func (r *run) tiles(crops []*container.Raster) (tiles []*residual.Tile, err error) {
	model, err := autoencoder.NewModel(&r.weights.Autoencoder)
	if err != nil {
		return nil, err
	}
	for i, raster := range crops {
		p := page.New(raster, page.Settings{Autoencoder: model})
		if _, err := p.Analyse(r.ctx, 1); err != nil {
			return nil, err
		}
		p.Sketch() // rounds the latents
		if t := p.AsTile(); t.Planes != nil {
			tiles = append(tiles, t)
		}
		crops[i] = nil
	}
	return tiles, nil
}

func (r *run) examples(tiles []*residual.Tile) (examples [residual.Stages][]residual.Example) {
	samples := 0
	for _, t := range tiles {
		samples += t.Width * t.Height * len(t.Planes)
	}
	every := samples/r.scaled(exampleCount) | 1
	for _, t := range tiles {
		residual.Examples(t, every, func(stage int, e *residual.Example) { examples[stage] = append(examples[stage], *e) })
	}
	return examples
}

// trainTables sets each context's table from the tokens that the new nets leave.
func (r *run) trainTables(tiles []*residual.Tile) error {
	for context := 0; context < residual.Contexts && r.From == nil; context++ {
		table := idealTable(context)
		for stage := range r.weights.Residual {
			r.weights.Residual[stage].Tables[context] = table
		}
	}
	model, err := residual.NewModel(&r.weights.Residual)
	if err != nil {
		return err
	}
	counts := new(residual.Counts)
	for i, t := range tiles {
		if err := r.report("token tables", i, len(tiles)); err != nil {
			return err
		}
		model.Count(t, counts)
	}
	for stage := range counts {
		tables := r.weights.Residual[stage].Tables
		for context := range tables {
			tables[context] = blendTable(tables[context], counts[stage][context])
		}
	}
	return nil
}
