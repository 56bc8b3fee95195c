package analysis

import (
	"math/rand/v2"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/nn"
	"github.com/edged/edged/lab/internal/ciphers"
	"github.com/edged/edged/lab/internal/cyclegan"
	"github.com/edged/edged/lab/internal/layer"
)

// The attacks work on small grey images. They see pairs of plain and cipher
// images and the target's cipher image, all under one key, and never the key.
const (
	attackSide  = cyclegan.ImageSide
	knownImages = 16
)

// A pair holds a plain image's samples and as many of its cipher image's.
type pair struct{ plain, cipher []uint8 }

// Attacks holds what each attack recovered of the target.
type Attacks struct {
	Matching Recovery `json:"matching"`
	Learning Recovery `json:"learning"`
}

func greyImage(pix []uint8) *measure.Image {
	return &measure.Image{Width: attackSide, Height: attackSide, Channels: 1, Pix: pix}
}

func attack(c ciphers.Cipher, target *measure.Image, known []*measure.Image) (Attacks, error) {
	var pairs []pair
	for _, plain := range append([]*measure.Image{target}, known...) {
		cipher, _, err := c.Encrypt(plain)
		if err != nil {
			return Attacks{}, err
		}
		samples := make([]uint8, len(plain.Pix)) // a coded stream is shorter, and is padded
		copy(samples, cipher.Plane(0))
		pairs = append(pairs, pair{plain.Pix, samples})
	}
	return Attacks{
		Matching: compare(target, greyImage(match(pairs[1:], pairs[0].cipher))),
		Learning: compare(target, greyImage(learn(pairs[1:], pairs[0].cipher))),
	}, nil
}

// average is the best guess without the cipher image: an attack must beat it to have learnt anything.
func average(known []*measure.Image) *measure.Image {
	guess := make([]uint8, len(known[0].Pix))
	for i := range guess {
		var sum float64
		for _, m := range known {
			sum += float64(m.Pix[i])
		}
		guess[i] = clamp(sum / float64(len(known)))
	}
	return greyImage(guess)
}

// match breaks any fixed mask and permutation. XOR with the first pair cancels
// the mask, and the differences at a place then tell where it was moved to.
func match(known []pair, cipher []uint8) []uint8 {
	first, from := known[0], map[[knownImages]uint8]int{}
	for i := range cipher {
		var differences [knownImages]uint8
		for k, p := range known {
			differences[k] = p.cipher[i] ^ first.cipher[i]
		}
		from[differences] = i
	}
	guess := make([]uint8, len(cipher))
	for i := range guess {
		var differences [knownImages]uint8
		for k, p := range known {
			differences[k] = p.plain[i] ^ first.plain[i]
		}
		if at, ok := from[differences]; ok {
			guess[i] = cipher[at] ^ first.cipher[at] ^ first.plain[i]
		}
	}
	return guess
}

// learn trains a small network of its own to decrypt, which works where each
// part of the cipher image depends on the same part of the plain one.
func learn(known []pair, cipher []uint8) []uint8 {
	const steps, rate = 50 * knownImages, 3e-3
	b := layer.NewBuilder(layer.Shape{Side: attackSide, Channels: 1})
	b.Conv(32, 10, 8)
	b.Norm(layer.LeakyReLU)
	b.Conv(32, 3, 1)
	b.Norm(layer.LeakyReLU)
	b.TransposedConv(1, 10, 8)
	b.Bias()
	net := b.Build(rand.New(rand.NewPCG(1, 1)))

	x, grad := make([]float32, len(cipher)), make([]float32, len(cipher))
	forward := func(samples []uint8) []float32 {
		for i, v := range samples {
			x[i] = float32(v)/128 - 1
		}
		return net.Forward(x)
	}
	adam := nn.NewAdam(len(net.Params), rate)
	for step := range steps {
		p := known[step%len(known)]
		for i, y := range forward(p.cipher) {
			grad[i] = y - float32(p.plain[i])/128
		}
		clear(net.Grad)
		net.Backward(grad)
		adam.Rate = rate * (1 - float32(step)/steps)
		adam.Step(net.Params, net.Grad)
	}
	guess := make([]uint8, len(cipher))
	for i, y := range forward(cipher) {
		guess[i] = clamp(128 * float64(y))
	}
	return guess
}

// The PGD attack moves no sample by more than pgdReach.
const pgdReach, pgdSteps = 4, 10

// PGD holds how well the CycleGAN decrypts a plain image that was changed before encryption.
type PGD struct {
	Clean       Recovery `json:"clean"`
	Random      Recovery `json:"random"` // changed as much as the adversarial one
	Adversarial Recovery `json:"adversarial"`
}

func pgd(key *cyclegan.Key, plain *measure.Image) (result PGD, err error) {
	r, noisy := rand.New(rand.NewPCG(1, 1)), plain.Clone()
	for i, v := range plain.Pix {
		noisy.Pix[i] = clamp(float64(int(v) + pgdReach*(2*r.IntN(2)-1)))
	}
	for recovery, m := range map[*Recovery]*measure.Image{&result.Clean: plain, &result.Random: noisy, &result.Adversarial: key.Perturb(plain, pgdReach, pgdSteps)} {
		cipher, header, err := key.Encrypt(m)
		if err != nil {
			return result, err
		}
		back, err := key.Decrypt(cipher, header)
		if err != nil {
			return result, err
		}
		*recovery = compare(plain, back)
	}
	return result, nil
}
