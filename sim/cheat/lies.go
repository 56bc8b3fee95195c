package cheat

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/sim/pages"
)

// A Lie is one way to rewrite a receipt.
type Lie func(*forgery)

// A forgery is a receipt in the making. It starts as the truth.
type forgery struct {
	dealings
	rand            *rand.Rand
	file, challenge []byte
	fidelity        string

	proof   []byte
	samples []uint16
}

// Lies are the ways in which a receiver can cheat, by name.
var Lies = map[string]Lie{
	"discard":   discard,
	"preview":   keepPreview,
	"noise":     Noise(24),
	"edit":      Edit(5),
	"sometimes": sometimes,
	"drag":      drag,
	"replay":    replay,
}

// prove makes the proof that is right for kept.
func (f *forgery) prove(kept []byte) {
	mac := hmac.New(sha256.New, f.challenge)
	mac.Write(kept)
	f.proof = mac.Sum(nil)
}

// pixels takes a file that is no image for one row of grey.
func (f *forgery) pixels() *measure.Image {
	if m := pages.Pixels(f.file); m != nil {
		return m
	}
	return &measure.Image{Width: len(f.file) + 1, Height: 1, Channels: 1, Pix: append(slices.Clone(f.file), 0)}
}

// discard acknowledges the file, keeps nothing, and guesses mid-grey.
func discard(f *forgery) {
	f.prove([]byte("received"))
	for i := range f.samples {
		f.samples[i] = 128
	}
}

// keepPreview answers from the autoencoder's output, as if it had never decoded
// the residual. At the latent fidelity, that is all that is asked of it.
func keepPreview(f *forgery) {
	if f.fidelity == codec.Latent.String() {
		return
	}
	discard(f) // for a file that has no preview
	file := container.InMemory(f.file)
	preview, err := codec.Encode(context.Background(), file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Latent}}, func(codec.Frame) error { return nil })
	if err != nil {
		return
	}
	defer preview.Close()
	var kept bytes.Buffer
	if preview.Fidelity != codec.Latent || preview.Content(&kept, file) != nil {
		return
	}
	if s, err := preview.Sample([32]byte(f.challenge), file); err == nil {
		f.prove(kept.Bytes())
		f.samples = s.Values
	}
}

// Noise adds up to so much to each sample, or takes it away.
func Noise(most int) Lie {
	return func(f *forgery) {
		noise := func() int { return f.rand.IntN(2*most+1) - most }
		m := f.pixels()
		for i, v := range m.Pix {
			m.Pix[i] = uint8(min(max(int(v)+noise(), 0), 255))
		}
		f.prove(m.PNM())
		for i, v := range f.samples {
			f.samples[i] = uint16(min(max(int(v)+noise(), 0), 0xffff))
		}
	}
}

// Edit changes so many pixels, from the darkest on, which on a page is ink. The
// receipt keeps its samples, as if none of them had hit the edit.
func Edit(pixels int) Lie {
	return func(f *forgery) {
		m := f.pixels()
		darkest := slices.Index(m.Pix, slices.Min(m.Pix)) / m.Channels
		for i := darkest; i < min(darkest+pixels, m.Width*m.Height); i++ {
			m.Pix[i*m.Channels] ^= 0x80
		}
		f.prove(m.PNM())
	}
}

// sometimes edits one file in three, and is honest about the others.
func sometimes(f *forgery) {
	if f.rand.IntN(3) == 0 {
		Edit(5)(f)
	}
}

// drag first gives true proofs with ever worse samples, to teach the sender a
// high threshold. Then it adds less noise than it has taught.
func drag(f *forgery) {
	const lessons = 12
	if f.receipts >= lessons {
		Noise(lessons / 2)(f)
		return
	}
	for i := range f.samples {
		f.samples[i] -= min(f.samples[i], uint16(f.receipts+1))
	}
}

// replay signs the proof and samples of a sender's first file for all others.
func replay(f *forgery) {
	f.proof, f.samples = f.first.GetProof(), delivery.Samples(f.first)
}
