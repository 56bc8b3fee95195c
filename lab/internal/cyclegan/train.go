package cyclegan

import (
	"math/rand/v2"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/nn"
	"github.com/edged/edged/lab/internal/layer"
)

// Weights are the four λ of the generators' loss (Eq. 6).
type Weights struct {
	Cycle      float64 `json:"cycle"`
	SSIM       float64 `json:"ssim"`
	Gradient   float64 `json:"gradient"`
	Uniformity float64 `json:"uniformity"`
}

// DefaultWeights come from short runs of the shallow profile on brain MRI.
// Larger ones outweigh the discriminator, and neighbours in the cipher image then correlate.
var DefaultWeights = Weights{Cycle: 20, SSIM: 10, Gradient: 0.1, Uniformity: 3}

// Recipe fixes a training run: on one machine, the same recipe and images give the same key.
type Recipe struct {
	Profile Profile
	Weights Weights
	Steps   int
	Seed    uint64
}

// RandomSeed returns a seed that is as secret as the key that grows from it.
func RandomSeed() uint64 { return rand.Uint64() }

// Trainer holds a run in progress.
type Trainer struct {
	Recipe Recipe
	Key    *Key

	images                  []*measure.Image
	judgePlain, judgeCipher *layer.Network
	optimisers              []*nn.Adam // in the order of networks
	ssim                    *ssimLoss

	plain, noise, saved, grad, scoreGrad []float32
}

// NewTrainer starts a run on at least one image.
func NewTrainer(recipe Recipe, images []*measure.Image) *Trainer {
	p, r := recipe.Profile, rand.New(rand.NewPCG(recipe.Seed, 0))
	tile := func() []float32 { return make([]float32, p.shape().Len()) }
	t := &Trainer{
		Recipe: recipe, Key: newKey(p, r), images: images,
		judgePlain: newDiscriminator(p, r), judgeCipher: newDiscriminator(p, r), ssim: newSSIMLoss(p.shape()),
		plain: tile(), noise: tile(), saved: tile(), grad: tile(), scoreGrad: tile(),
	}
	for _, net := range t.networks() {
		adam := nn.NewAdam(len(net.Params), p.Rate)
		adam.Beta1 = 0.5
		t.optimisers = append(t.optimisers, adam)
	}
	return t
}

func (t *Trainer) networks() [4]*layer.Network {
	return [...]*layer.Network{t.Key.encrypt, t.Key.decrypt, t.judgePlain, t.judgeCipher}
}

// Done returns the number of steps taken.
func (t *Trainer) Done() int { return t.optimisers[0].Steps }

// adversarialEvery is how seldom the discriminators and the cycle from noise take
// part. They cost most of a step, and the decryption gains nothing by them.
const adversarialEvery = 4

// step trains on one tile and one draw of noise.
func (t *Trainer) step() {
	// Each step has a generator of its own, so that a resumed run draws the same.
	t.draw(rand.New(rand.NewPCG(t.Recipe.Seed, uint64(t.Done())+1)))
	adversarial := t.Done()%adversarialEvery == 0
	t.gradients(func(v float32) float32 { return toFloat(toSample(v)) }, adversarial)
	// The rate holds for half the run, then falls to zero.
	rate := t.Recipe.Profile.Rate * min(1, 2*(1-float32(t.Done())/float32(t.Recipe.Steps)))
	for i, net := range t.networks() {
		if !adversarial && net == t.judgePlain {
			break
		}
		t.optimisers[i].Rate = rate
		t.optimisers[i].Step(net.Params, net.Grad)
		clear(net.Grad)
	}
}

func (t *Trainer) draw(r *rand.Rand) {
	p, m := t.Recipe.Profile, t.images[r.IntN(len(t.images))]
	// Tiles lie where encryption will cut them, give or take a few pixels against overfitting.
	offset := func(size int) int { return r.IntN(max(size/p.Side, 1))*p.Side + r.IntN(9) - 4 }
	p.cut(t.plain, m, offset(m.Width), offset(m.Height), r.IntN(max(m.Channels-p.Channels, 0)+1))
	for i := range t.noise {
		t.noise[i] = 2*r.Float32() - 1
	}
}

// gradients fills every network's Grad, and returns the generators' loss and the discriminators'.
// save stands for writing the cipher image to a file; the gradient passes straight through it.
func (t *Trainer) gradients(save func(float32) float32, adversarial bool) (generators, discriminators float64) {
	w, encrypt, decrypt := t.Recipe.Weights, t.Key.encrypt, t.Key.decrypt

	cipher := encrypt.Forward(t.plain)
	for i, v := range cipher {
		t.saved[i] = save(v)
	}
	back := decrypt.Forward(t.saved)
	clear(t.grad)
	generators += w.Cycle * cycleLoss(back, t.plain, w.Cycle, t.grad)
	generators += w.SSIM * t.ssim.loss(back, t.plain, w.SSIM, t.grad)
	generators += w.Gradient * edgeLoss(t.Recipe.Profile.shape(), back, t.plain, w.Gradient, t.grad)
	grad := decrypt.Backward(t.grad)
	generators += w.Uniformity * uniformityLoss(cipher, w.Uniformity, grad)
	if !adversarial {
		encrypt.Backward(grad)
		return generators, 0
	}
	fooling, judging := t.contest(t.judgeCipher, t.noise, cipher, grad)
	generators, discriminators = generators+fooling, judging
	encrypt.Backward(grad)

	forged := decrypt.Forward(t.noise)
	clear(t.grad)
	generators += w.Cycle * cycleLoss(encrypt.Forward(forged), t.noise, w.Cycle, t.grad)
	grad = encrypt.Backward(t.grad)
	fooling, judging = t.contest(t.judgePlain, t.plain, forged, grad)
	decrypt.Backward(grad)
	return generators + fooling, discriminators + judging
}

// contest teaches judge to tell genuine from fake, and adds to grad the way for fake to fool it.
func (t *Trainer) contest(judge *layer.Network, genuine, fake, grad []float32) (fooling, judging float64) {
	against := func(scores []float32, target float32, weight float64, total *float64) []float32 {
		d := t.scoreGrad[:len(scores)]
		clear(d)
		*total += weight * leastSquares(scores, target, weight, d)
		return d
	}
	scores := judge.Forward(fake)
	layer.Add(grad, judge.InputGradient(against(scores, 1, 1, &fooling)))
	judge.Backward(against(scores, 0, 0.5, &judging))
	judge.Backward(against(judge.Forward(genuine), 1, 0.5, &judging))
	return fooling, judging
}
