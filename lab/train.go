package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab/cyclegan"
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

// WriteReport saves at path the page that build returns. It opens the file
// first, so that a bad path does not waste a long run, and leaves none on failure.
func WriteReport(path string, build func() (*report.Page, error)) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // it only removes the temporary file
	page, err := build()
	if err != nil {
		return err
	}
	if err := page.Write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
