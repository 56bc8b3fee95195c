package seal

import (
	"encoding/binary"
	"fmt"

	"gonum.org/v1/gonum/mathext/prng"
)

// A Twister is TPR-BBGAN's key stage: one MT19937 stream that permutes and
// masks each latent frame in turn. It adds no secrecy, since 624 outputs
// predict the rest. That comes from the seal around it.
type Twister struct {
	seed   Secret
	stream *prng.MT19937 // nil until the first latent frame; many files have none
}

// NewTwister seeds MT19937's init_by_array with seed, as eight big-endian words.
func NewTwister(seed Secret) *Twister { return &Twister{seed: seed} }

// exportTwister takes its seed from an HPKE context's Export.
func exportTwister(export func(label string, length int) ([]byte, error)) (*Twister, error) {
	seed, err := export("edged twister v1", SecretSize)
	if err != nil {
		return nil, fmt.Errorf("exporting the Twister's seed: %w", err)
	}
	return NewTwister(SecretFrom([SecretSize]byte(seed))), nil
}

func (t *Twister) next() uint32 {
	if t.stream == nil {
		var words [SecretSize / 4]uint32
		for i := range words {
			words[i] = binary.BigEndian.Uint32(t.seed.key()[4*i:])
		}
		t.stream = prng.NewMT19937()
		t.stream.SeedFromKeys(words[:])
	}
	return t.stream.Uint32()
}

// draw takes one output for each of n bytes. Output i gives the place in 0…i
// that byte i is swapped with, and its low byte is the mask.
func (t *Twister) draw(n int) []uint32 {
	outputs := make([]uint32, n)
	for i := range outputs {
		outputs[i] = t.next()
	}
	return outputs
}

func swap(p []byte, i int, output uint32) {
	j := uint64(output) * uint64(i+1) >> 32
	p[i], p[j] = p[j], p[i]
}

func mask(p []byte, outputs []uint32) {
	for i, output := range outputs {
		p[i] ^= byte(output)
	}
}

// Scramble permutes and masks p in place.
func (t *Twister) Scramble(p []byte) {
	outputs := t.draw(len(p))
	for i, output := range outputs {
		swap(p, i, output)
	}
	mask(p, outputs)
}

// Unscramble undoes the Scramble that was made at the same place in the stream.
func (t *Twister) Unscramble(p []byte) {
	outputs := t.draw(len(p))
	mask(p, outputs)
	for i := len(p) - 1; i >= 0; i-- {
		swap(p, i, outputs[i])
	}
}
