package cyclegan

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/gradcheck"
	"github.com/edged/edged/lab/internal/imagefile"
	"github.com/edged/edged/lab/internal/layer"
)

func TestEveryLossMatchesFiniteDifferences(t *testing.T) {
	r, shape := rand.New(rand.NewPCG(1, 2)), layer.Shape{Side: 9, Channels: 3}
	got, want := gradcheck.Random(r, shape.Len()), gradcheck.Random(r, shape.Len())
	for name, loss := range map[string]func(weight float64, grad []float32) float64{
		"least squares": func(w float64, grad []float32) float64 { return leastSquares(got, 1, w, grad) },
		"cycle":         func(w float64, grad []float32) float64 { return cycleLoss(got, want, w, grad) },
		"SSIM":          func(w float64, grad []float32) float64 { return newSSIMLoss(shape).loss(got, want, w, grad) },
		"edge":          func(w float64, grad []float32) float64 { return edgeLoss(shape, got, want, w, grad) },
		"uniformity":    func(w float64, grad []float32) float64 { return uniformityLoss(got, w, grad) },
	} {
		grad := make([]float32, len(got))
		loss(3, grad)
		gradcheck.Check(t, name, got, grad, 3e-5, func() float64 { return 3 * loss(0, grad) })
	}
}

func TestUniformityLossIsZeroOnlyForAFlatHistogram(t *testing.T) {
	flat, grad := make([]float32, 256), make([]float32, 256)
	for i := range flat {
		flat[i] = toFloat(uint8(i))
	}
	if loss := uniformityLoss(flat, 0, grad); loss > 1e-9 {
		t.Errorf("flat: %v", loss)
	}
	if loss := uniformityLoss(make([]float32, 256), 0, grad); math.Abs(loss-(histogramSteps-1)) > 1e-9 {
		t.Errorf("constant: %v", loss)
	}
}

func TestWholeObjectiveMatchesFiniteDifferences(t *testing.T) {
	trainer := NewTrainer(Recipe{Profile: Profile{Side: 32, Channels: 1, Filters: 2, Halvings: 3, Blocks: 1}, Weights: Weights{2, 3, 0.1, 0.2}}, imagefile.Synthetic(1, 32))
	r := rand.New(rand.NewPCG(1, 2))
	trainer.draw(r)
	for _, net := range trainer.networks() {
		copy(net.Params, gradcheck.Random(r, len(net.Params)))
	}
	losses := func() [2]float64 {
		g, d := trainer.gradients(func(v float32) float32 { return v }, true)
		return [2]float64{g, d}
	}
	losses()
	var grads [4][]float32
	for i, net := range trainer.networks() {
		grads[i] = slices.Clone(net.Grad)
	}
	// Single weights drown in rounding here, so each network moves along its whole gradient.
	for i, net := range trainer.networks() {
		var length float64
		for _, g := range grads[i] {
			length = math.Hypot(length, float64(g))
		}
		start, distance := slices.Clone(net.Params), []float32{0}
		gradcheck.Check(t, [...]string{"G", "F", "Dx", "Dy"}[i], distance, []float32{float32(length)}, 1e-4, func() float64 {
			defer copy(net.Params, start)
			for j, g := range grads[i] {
				net.Params[j] += distance[0] * g / float32(length)
			}
			return losses()[i/2]
		})
	}
}

func train(t *testing.T, recipe Recipe, images []*measure.Image) *Key {
	t.Helper()
	trainer := NewTrainer(recipe, images)
	if err := trainer.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return trainer.Key
}

func TestTrainedKeyDecryptsUnseenImagesAndPGDHurtsIt(t *testing.T) {
	images := imagefile.Synthetic(20, 32)
	key := train(t, Recipe{Tiny, DefaultWeights, 300, 1}, images[:16])
	before, _ := newKey(Tiny, rand.New(rand.NewPCG(1, 0))).Score(images[16:])
	after, err := key.Score(images[16:])
	if err != nil || after.PSNR < before.PSNR+2 || after.SSIM < before.SSIM+0.3 || after.Entropy < 7.5 {
		t.Errorf("from %+v to %+v, error %v", before, after, err)
	}

	plain := images[16]
	perturbed := key.Perturb(plain, 8, 5)
	for i, v := range perturbed.Pix {
		if d := int(v) - int(plain.Pix[i]); d < -8 || d > 8 {
			t.Fatalf("sample %d moved by %d", i, d)
		}
	}
	similarity := func(m *measure.Image) float64 {
		cipher, header, _ := key.Encrypt(m)
		back, _ := key.Decrypt(cipher, header)
		return measure.SSIM(plain, back)
	}
	if clean, attacked := similarity(plain), similarity(perturbed); attacked > clean-0.03 {
		t.Errorf("SSIM %v, and %v under attack", clean, attacked)
	}
}

func TestResumedRunEndsWithTheSameKey(t *testing.T) {
	recipe, images, path := Recipe{Tiny, DefaultWeights, 8, 1}, imagefile.Synthetic(3, 40), filepath.Join(t.TempDir(), "checkpoint")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := NewTrainer(recipe, images).RunSaving(ctx, path, func(done int) {
		if done == 5 {
			stop()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if NewTrainer(recipe, images[1:]).Resume(path) == nil || NewTrainer(Recipe{Profile: Tiny}, images).Resume(path) == nil {
		t.Error("resumed with other images or weights")
	}
	resumed := NewTrainer(Recipe{Tiny, DefaultWeights, 8, 2}, images)
	if err := resumed.Resume(path); err != nil || resumed.Done() != 5 {
		t.Fatalf("resumed at step %d: %v", resumed.Done(), err)
	}
	if err := resumed.Run(t.Context()); err != nil || !bytes.Equal(resumed.Key.Bytes(), train(t, recipe, images).Bytes()) {
		t.Errorf("the keys differ; error %v", err)
	}
}

func TestTilesCoverEveryShape(t *testing.T) {
	for _, keyChannels := range []int{1, 3} {
		key := &Key{profile: Profile{Side: 8, Channels: keyChannels}}
		for _, s := range [][3]int{{1, 1, 1}, {8, 16, 3}, {9, 23, 1}, {17, 7, 3}} {
			plain, back := measure.NewImage(s[0], s[1], s[2]), measure.NewImage(s[0], s[1], s[2])
			_, _ = rand.NewChaCha8([32]byte{}).Read(plain.Pix)
			padded, same := key.padded(s[0], s[1], s[2]), func(tile []float32) []float32 { return tile }
			key.mapTiles(padded, plain, same)
			key.mapTiles(back, padded, same)
			if !bytes.Equal(back.Pix, plain.Pix) || !key.fits(size{uint32(s[0]), uint32(s[1]), uint32(s[2])}, padded) {
				t.Errorf("%v does not survive a key of %d channels", s, keyChannels)
			}
		}
	}
}

func TestPapersSizeRuns(t *testing.T) {
	if os.Getenv("EDGED_CORPUS") == "" {
		t.Skip("takes seconds; runs with the corpus tests")
	}
	images := imagefile.Synthetic(1, ImageSide)
	if s, err := train(t, Recipe{Paper, DefaultWeights, 1, 1}, images).Score(images); err != nil || s.Entropy < 1 {
		t.Errorf("score %+v, error %v", s, err)
	}
}
