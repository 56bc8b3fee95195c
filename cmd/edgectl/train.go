package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/train"
)

func (a *app) modelTrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train DIR -o FILE",
		Short: "Tune the embedded model on a site's own images",
		Long: `Tune the embedded model on the images in DIR and its folders, and report the
gain on a fifth of them, which training does not see. It needs no daemon.`,
		Args: cobra.ExactArgs(1),
	}
	var opt train.Options
	output := cmd.Flags().StringP("output", "o", "", "write the model to this `file`")
	general := cmd.Flags().Bool("from-scratch", false, "make a general model from nothing, as the embedded one was")
	cmd.Flags().Float64Var(&opt.Effort, "effort", 1, "scale the time and the memory that training takes")
	cmd.Flags().Uint64Var(&opt.Seed, "seed", 1, "seed of the random choices")
	_ = cmd.MarkFlagRequired("output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if info, err := os.Stat(args[0]); err != nil || !info.IsDir() {
			return fmt.Errorf("%s is not a folder; name one that holds the site's images", args[0])
		}
		// Opened first, so that a bad path does not cost the training.
		file, err := renameio.NewPendingFile(*output, renameio.WithPermissions(0o644), renameio.WithTempDir(filepath.Dir(*output)))
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", *output, errors.Unwrap(err))
		}
		defer func() { _ = file.Cleanup() }()
		if !*general {
			opt.From = codec.Embedded()
		}
		var bar *progressbar.ProgressBar
		opt.Progress = func(task string, done, total int) {
			if done == 1 {
				bar = a.progressBar(int64(total), task)
			}
			_ = bar.Set(done)
		}
		model, summary, err := train.Train(cmd.Context(), os.DirFS(args[0]), opt)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if _, err := file.Write(model.Bytes()); err != nil {
			return err
		}
		if err := file.CloseAtomicallyReplace(); err != nil {
			return err
		}
		return a.printTraining(*output, model.ID(), summary)
	}
	return cmd
}

func (a *app) printTraining(file string, id codec.ModelID, s train.Summary) error {
	if a.json {
		return a.print(map[string]any{
			"file": file, "id": id.String(), "trained": s.Trained, "skipped": s.Skipped,
			"held_out": s.HeldOut, "bytes_before": s.Before, "bytes_after": s.After,
		}, "")
	}
	err := a.print(nil, "Wrote model %s to %s, from %s (other files: %d).", id.String(), file, plural(s.Trained, "image"), s.Skipped)
	if err != nil || s.HeldOut == 0 {
		return err
	}
	advice := `Run "edgectl model add" on both ends to use it.`
	if s.After >= s.Before {
		advice = "Keep the embedded model."
	}
	return a.print(nil, "On %s it takes %d bytes and the embedded model %d, a gain of %.1f%%. %s",
		plural(s.HeldOut, "held-out image"), s.After, s.Before, 100*(1-float64(s.After)/float64(s.Before)), advice)
}
