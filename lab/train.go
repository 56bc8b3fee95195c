package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab/internal/bbgan"
	"github.com/edged/edged/lab/internal/ciphers"
	"github.com/edged/edged/lab/internal/cyclegan"
	"github.com/edged/edged/lab/internal/tune"
)

func (t Terminal) trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train --data DIR [-o FILE]",
		Short: "Train a ur-cyclegan key, or run TPR-BBGAN's own training recipe",
		Long: "Images are scaled to 128×128, and every fifth is held out to give the figures.\n" +
			"After an interruption, the same command resumes from FILE.checkpoint.\n\n" +
			"With --as-published, it trains TPR-BBGAN's autoencoder as its paper does, by\n" +
			"Barzilai-Borwein steps and by plain gradient descent, and FILE is an HTML report.",
		Args: cobra.NoArgs,
	}
	data, out := requiredFlag(cmd, "data", "", "the `folder` of images"), cmd.Flags().StringP("output", "o", "", "the `file` to make (default: ur-cyclegan.key, or lab-train.html)")
	recipe, flags := cyclegan.Recipe{Weights: cyclegan.DefaultWeights}, cmd.Flags()
	profile := flags.String("profile", "shallow", "the networks' `size`: tiny, shallow, small or paper")
	flags.IntVar(&recipe.Steps, "steps", 72000, "how many tiles to train on")
	flags.Uint64Var(&recipe.Seed, "seed", 0, "makes the run repeatable, and the key guessable (default: random)")
	weights := map[string]*float64{"cycle": &recipe.Weights.Cycle, "ssim": &recipe.Weights.SSIM, "gradient": &recipe.Weights.Gradient, "uniformity": &recipe.Weights.Uniformity}
	for name, weight := range weights {
		flags.Float64Var(weight, name, *weight, "the `weight` of the "+name+" loss")
	}
	scheme := flags.String("scheme", "", "ur-cyclegan, or tpr-bbgan, which implies --as-published")
	var published bbgan.Recipe
	asPublished := flags.Bool("as-published", false, "train TPR-BBGAN's autoencoder by its paper's recipe")
	flags.IntVar(&published.Epochs, "epochs", 100, "with --as-published, the passes over the patches")
	flags.IntVar(&published.Patches, "patches", 6400, "with --as-published, the most patches to use")
	for _, name := range []string{"profile", "steps", "cycle", "ssim", "gradient", "uniformity"} {
		for _, other := range []string{"as-published", "epochs", "patches"} {
			cmd.MarkFlagsMutuallyExclusive(name, other)
		}
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if !flags.Changed("seed") {
			recipe.Seed = cyclegan.RandomSeed()
		}
		switch {
		case *scheme == ciphers.BBGAN, *scheme == "" && *asPublished:
			published.Seed = recipe.Seed
			return t.trainAsPublished(cmd.Context(), *data, cmp.Or(*out, "lab-train.html"), published)
		case *scheme != "" && *scheme != ciphers.CycleGAN:
			return fmt.Errorf("only %s and %s are trained on images", ciphers.CycleGAN, ciphers.BBGAN)
		case *asPublished, flags.Changed("epochs"), flags.Changed("patches"):
			return errors.New("--as-published, --epochs and --patches are for tpr-bbgan; ur-cyclegan takes --profile and --steps")
		}
		if recipe.Profile, err = cyclegan.ParseProfile(*profile); err != nil {
			return err
		}
		for name, weight := range weights {
			if !(*weight >= 0 && *weight <= 1e6) {
				return fmt.Errorf("--%s must lie between 0 and a million", name)
			}
		}
		return t.trainCycleGAN(cmd.Context(), *data, cmp.Or(*out, "ur-cyclegan.key"), recipe)
	}
	return cmd
}

func (t Terminal) trainCycleGAN(ctx context.Context, data, out string, recipe cyclegan.Recipe) error {
	if recipe.Steps < 1 {
		return errors.New("--steps must be at least 1")
	}
	bar := t.ProgressBar(int64(recipe.Steps), "training")
	result, err := ciphers.TrainKey(ctx, data, out, recipe, func(done int) { _ = bar.Set(done) })
	if err != nil {
		return err
	}
	cpu, s := ciphers.CPUTime().Seconds(), result.HeldOut
	return t.Print(map[string]any{"file": out, "steps": recipe.Steps, "cpu_seconds": cpu, "result": result},
		"wrote %s after steps %d to %d, in %.0f s of CPU; %d held-out images give %.2f dB, SSIM %.3f, entropy %.4f, chi-squared %.0f, correlation %.3f",
		out, result.ResumedAt+1, recipe.Steps, cpu, s.Images, s.PSNR, s.SSIM, s.Entropy, s.ChiSquared, s.Correlation)
}

func (t Terminal) trainAsPublished(ctx context.Context, data, out string, recipe bbgan.Recipe) error {
	var outcome *bbgan.Outcome
	err := ciphers.WriteReport(out, nil, func() (_ *report.Page, err error) {
		bar := t.ProgressBar(int64(recipe.Epochs*bbgan.Optimisers), "training")
		if outcome, err = recipe.Run(ctx, data, func() { _ = bar.Add(1) }); err != nil {
			return nil, err
		}
		return outcome.Page(), nil
	})
	if err != nil {
		return err
	}
	var results []string
	for _, c := range outcome.Curves {
		results = append(results, fmt.Sprintf("%.2f dB by %s", c.Final(), c.Optimiser))
	}
	return t.Print(map[string]any{"report": out, "result": outcome}, "wrote %s; held-out patches give %s", out, strings.Join(results, "; "))
}

func (t Terminal) tuneCommand() *cobra.Command {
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
		err := ciphers.WriteReport(*out, nil, func() (*report.Page, error) {
			data, err := cyclegan.LoadData(cmd.Context(), *dir)
			if err != nil {
				return nil, err
			}
			bar := t.ProgressBar(2*int64(opt.Trials), "tuning")
			searches, err = tune.Run(cmd.Context(), data, opt, func() { _ = bar.Add(1) })
			return tune.Report(searches), err
		})
		for _, s := range searches {
			best := s.Best()
			w := best.Weights
			err = errors.Join(err, t.Print(map[string]any{"search": s.Method, "best": best, "report": *out},
				"%s search: objective %.4f with --cycle %.3g --ssim %.3g --gradient %.3g --uniformity %.3g (see %s)",
				s.Method, best.Objective, w.Cycle, w.SSIM, w.Gradient, w.Uniformity, *out))
		}
		return err
	}
	return cmd
}
