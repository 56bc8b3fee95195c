package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab"
	"github.com/edged/edged/lab/cyclegan"
	"github.com/edged/edged/lab/tune"
)

func (a *app) labTrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train --data DIR -o FILE",
		Short: "Train a ur-cyclegan key, or run TPR-BBGAN's own training recipe",
		Long: "Images are scaled to 128×128, and every fifth is held out to give the figures.\n" +
			"After an interruption, the same command resumes from FILE.checkpoint.\n\n" +
			"With --as-published, it trains TPR-BBGAN's autoencoder as its paper does, by\n" +
			"Barzilai-Borwein steps and by plain gradient descent, and FILE is an HTML report.",
		Args: cobra.NoArgs,
	}
	data, out := requiredFlag(cmd, "data", "", "the `folder` of images"), requiredFlag(cmd, "output", "o", "the key or report `file` to make")
	recipe, flags := cyclegan.Recipe{Weights: cyclegan.DefaultWeights}, cmd.Flags()
	profile := flags.String("profile", "small", "the networks' `size`: tiny, small or paper")
	flags.IntVar(&recipe.Steps, "steps", 36000, "how many tiles to train on")
	flags.Uint64Var(&recipe.Seed, "seed", 0, "makes the run repeatable, and the key guessable (default: random)")
	weights := map[string]*float64{"cycle": &recipe.Weights.Cycle, "ssim": &recipe.Weights.SSIM, "gradient": &recipe.Weights.Gradient, "uniformity": &recipe.Weights.Uniformity}
	for name, weight := range weights {
		flags.Float64Var(weight, name, *weight, "the `weight` of the "+name+" loss")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if recipe.Profile, err = cyclegan.ParseProfile(*profile); err != nil {
			return err
		}
		for name, weight := range weights {
			if !(*weight >= 0 && *weight <= 1e6) {
				return fmt.Errorf("--%s must lie between 0 and a million", name)
			}
		}
		if !flags.Changed("seed") {
			recipe.Seed = cyclegan.RandomSeed()
		}
		return a.trainCycleGAN(cmd.Context(), *data, *out, recipe)
	}
	return cmd
}

func (a *app) trainCycleGAN(ctx context.Context, data, out string, recipe cyclegan.Recipe) error {
	if recipe.Steps < 1 {
		return errors.New("--steps must be at least 1")
	}
	bar := a.progressBar(int64(recipe.Steps), "training")
	result, err := lab.TrainKey(ctx, data, out, recipe, func(done int) { _ = bar.Set(done) })
	if err != nil {
		return err
	}
	cpu, s := lab.CPUTime().Seconds(), result.HeldOut
	return a.print(map[string]any{"file": out, "steps": recipe.Steps, "cpu_seconds": cpu, "result": result},
		"wrote %s after steps %d to %d, in %.0f s of CPU; %d held-out images give %.2f dB, SSIM %.3f, entropy %.4f, chi-squared %.0f, correlation %.3f",
		out, result.ResumedAt+1, recipe.Steps, cpu, s.Images, s.PSNR, s.SSIM, s.Entropy, s.ChiSquared, s.Correlation)
}

func (a *app) labTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune --data DIR [-o REPORT.html]",
		Short: "Search for ur-cyclegan's loss weights, by Bayesian optimisation and at random",
		Long:  "Each trial is a short run of the tiny profile. A lower objective is better.",
		Args:  cobra.NoArgs,
	}
	dir, out := requiredFlag(cmd, "data", "", "the `folder` of images"), cmd.Flags().StringP("output", "o", "lab-tune.html", "the report `file` to write")
	var opt tune.Options
	cmd.Flags().IntVar(&opt.Trials, "trials", 20, "the budget of each search")
	cmd.Flags().IntVar(&opt.Steps, "steps", 500, "training steps in each trial")
	cmd.Flags().Uint64Var(&opt.Seed, "seed", 1, "fixes the trials")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if opt.Trials < 1 || opt.Steps < 1 {
			return errors.New("--trials and --steps must be at least 1")
		}
		var searches []tune.Search
		err := writeLabReport(*out, nil, func() (*report.Page, error) {
			data, err := cyclegan.LoadData(cmd.Context(), *dir)
			if err != nil {
				return nil, err
			}
			bar := a.progressBar(2*int64(opt.Trials), "tuning")
			searches, err = tune.Run(cmd.Context(), data, opt, func() { _ = bar.Add(1) })
			return tune.Report(searches), err
		})
		for _, s := range searches {
			best := s.Best()
			w := best.Weights
			err = errors.Join(err, a.print(map[string]any{"search": s.Method, "best": best, "report": *out},
				"%s search: objective %.4f with --cycle %.3g --ssim %.3g --gradient %.3g --uniformity %.3g (see %s)",
				s.Method, best.Objective, w.Cycle, w.SSIM, w.Gradient, w.Uniformity, *out))
		}
		return err
	}
	return cmd
}

func writeLabReport(out string, inputs []string, build func() (*report.Page, error)) error {
	if err := checkOutput(out, inputs...); err != nil {
		return err
	}
	return lab.WriteReport(out, build)
}
