package ciphers

import (
	"context"
	"os"

	"github.com/edged/edged/lab/internal/cyclegan"
)

// Training is the outcome of [TrainKey].
type Training struct {
	ResumedAt int            `json:"resumed_at"`
	Images    int            `json:"training_images"`
	HeldOut   cyclegan.Score `json:"held_out"`
}

// TrainKey trains a CycleGAN on the images in dir and writes it as a key file at path.
// Until then it keeps a checkpoint at path.checkpoint, from which a second call resumes.
func TrainKey(ctx context.Context, dir, path string, recipe cyclegan.Recipe, progress func(done int)) (Training, error) {
	if err := CheckNewKeyPath(path); err != nil {
		return Training{}, err
	}
	data, err := cyclegan.LoadData(ctx, dir)
	if err != nil {
		return Training{}, err
	}
	trainer, checkpoint := cyclegan.NewTrainer(recipe, data.Train), path+".checkpoint"
	if err := trainer.Resume(checkpoint); err != nil {
		return Training{}, err
	}
	result := Training{ResumedAt: trainer.Done(), Images: len(data.Train)}
	if err := trainer.RunSaving(ctx, checkpoint, progress); err != nil {
		return result, err
	}
	key := Key{Scheme: CycleGAN, data: trainer.Key.Bytes()}
	if _, err := key.Write(path); err != nil {
		return result, err
	}
	if result.HeldOut, err = trainer.Key.Score(data.HeldOut); err != nil {
		return result, err
	}
	return result, os.Remove(checkpoint)
}
