package entropy

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func evenPrior(t *testing.T, contexts int) *Prior {
	t.Helper()
	var weights [Tokens]uint64
	for i := range weights {
		weights[i] = 1
	}
	p, err := NewPrior(slices.Repeat([]Table{NewTable(&weights)}, contexts))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRansLearnsItsWayToTheEntropy(t *testing.T) {
	const batches, batch = 800, 250
	rng, prior := rand.New(rand.NewPCG(1, 1)), evenPrior(t, 3)
	var contexts, tokens [batches][batch]uint16
	var e Encoder
	e.Start(prior)
	var ideal float64
	for b := range batches {
		// Context c holds the last 4^c tokens evenly, which is 2c bits each.
		for i := range batch {
			c := rng.IntN(3)
			contexts[b][i], tokens[b][i], ideal = uint16(c), uint16(Tokens-1-rng.IntN(1<<(2*c))), ideal+float64(2*c)
		}
		e.Encode(contexts[b][:], tokens[b][:])
		e.Plain(int32(b), uint(b%17))
		ideal += float64(b % 17)
	}
	data := e.Finish(nil)
	if ratio := float64(8*len(data)) / ideal; math.Abs(ratio-1) > 0.06 {
		t.Errorf("it takes %.3f times the entropy", ratio)
	}

	read := func(data []byte) error {
		var d Decoder
		if err := d.Open(data); err != nil {
			return err
		}
		d.Start(prior)
		for b := range batches {
			var got [batch]uint16
			if err := d.Decode(contexts[b][:], got[:]); err != nil {
				return err
			}
			if plain := d.Plain(uint(b % 17)); got != tokens[b] || plain != int32(b&(1<<(b%17)-1)) {
				return ErrDamaged
			}
		}
		return d.Close()
	}
	if err := read(data); err != nil {
		t.Fatal(err)
	}
	for _, damaged := range [][]byte{nil, data[:len(data)-4], data[:len(data)-1], append(slices.Clone(data), 0, 0, 0, 0)} {
		if read(damaged) == nil {
			t.Errorf("%d bytes in place of %d were taken", len(damaged), len(data))
		}
	}
}

func TestCoderReadsTheNumbersThatItWrote(t *testing.T) {
	numbers := []int{0, 1, -1, 2, 3, -4, 255, 1 << 15, -(1<<16 - 1), 0}
	enc := NewBitEncoder()
	var size Size
	for _, n := range numbers {
		Writing(enc).Signed(&size, n)
	}
	c, size := Reading(enc.Finish()), Size{}
	for _, want := range numbers {
		if got := c.Signed(&size, 77); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
}
