package cyclegan

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/nn"
)

const (
	checkpointVersion  = 2
	checkpointInterval = 30 * time.Second
)

type checkpoint struct {
	Version    int
	Recipe     Recipe
	Images     [sha256.Size]byte
	Params     [4][]float32
	Optimisers [4]nn.Adam
}

// StarterKey trains the tiny profile for some seconds. Its decryptions are rough.
func StarterKey(ctx context.Context, images []*measure.Image) (*Key, error) {
	t := NewTrainer(Recipe{Profile: Tiny, Weights: DefaultWeights, Steps: 2000, Seed: RandomSeed()}, images)
	return t.Key, t.Run(ctx)
}

// Run trains until the recipe's steps are done.
func (t *Trainer) Run(ctx context.Context) error {
	for t.Done() < t.Recipe.Steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		t.step()
	}
	return nil
}

// RunSaving is [Trainer.Run] with a checkpoint at path, which it writes at the
// start, twice a minute, and when ctx ends. It calls progress after every step.
func (t *Trainer) RunSaving(ctx context.Context, path string, progress func(done int)) error {
	var saved time.Time
	for t.Done() < t.Recipe.Steps {
		stopped := ctx.Err() != nil
		if stopped || time.Since(saved) > checkpointInterval {
			if err := t.save(path); err != nil {
				return fmt.Errorf("writing the checkpoint %s: %w", path, err)
			}
			saved = time.Now()
		}
		if stopped {
			return fmt.Errorf("stopped at step %d, from which the same command resumes: %w", t.Done(), ctx.Err())
		}
		t.step()
		progress(t.Done())
	}
	return nil
}

func (t *Trainer) save(path string) error {
	c := checkpoint{Version: checkpointVersion, Recipe: t.Recipe, Images: t.imagesHash()}
	for i, net := range t.networks() {
		c.Params[i], c.Optimisers[i] = net.Params, *t.optimisers[i]
	}
	var file bytes.Buffer
	if err := gob.NewEncoder(&file).Encode(c); err != nil {
		return err
	}
	return renameio.WriteFile(path, file.Bytes(), 0o600)
}

// Resume continues from the checkpoint at path, if there is one, and takes over its seed.
func (t *Trainer) Resume(path string) error {
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var c checkpoint
	unreadable := fmt.Errorf("the checkpoint %s is damaged or from another version: remove it to start again", path)
	if gob.NewDecoder(bytes.NewReader(file)).Decode(&c) != nil || c.Version != checkpointVersion {
		return unreadable
	}
	if c.Recipe.Profile != t.Recipe.Profile || c.Recipe.Weights != t.Recipe.Weights || c.Images != t.imagesHash() {
		return fmt.Errorf("the checkpoint %s is of a run with another profile, loss weights or images: repeat those, or remove it", path)
	}
	t.Recipe.Seed = c.Recipe.Seed
	for i, net := range t.networks() {
		adam, n := &c.Optimisers[i], len(net.Params)
		if len(c.Params[i]) != n || len(adam.Mean) != n || len(adam.Square) != n {
			return unreadable
		}
		copy(net.Params, c.Params[i])
		t.optimisers[i] = adam
	}
	return nil
}

func (t *Trainer) imagesHash() [sha256.Size]byte {
	h := sha256.New()
	for _, m := range t.images {
		h.Write(m.Pix)
	}
	return [sha256.Size]byte(h.Sum(nil))
}
