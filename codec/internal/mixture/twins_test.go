package mixture

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

// anyBits has up to so many bits, and is often small or at an extreme.
func anyBits(rng *rand.Rand, bits int) int32 {
	return []int32{int32(rng.Uint32()) >> rng.IntN(16), int32(rng.Uint32()) >> 6, math.MinInt32, math.MaxInt32}[rng.IntN(7)/2] >> (32 - bits)
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	type state struct {
		block       Block
		out, slopes [Controls]nn.Vec
		sums, pulls nn.Wide
	}
	for range 2000 {
		m, step := &Model{span: span{logistic: &entropy.Logistic, scales: &scales}}, 1+rng.Int32N(1<<rng.IntN(15))
		m.SetRange(-32767/step, 32767/step, step)
		var got state
		for lane := range nn.Lanes {
			b := &got.block
			b.Base[lane], b.First[lane], b.Second[lane], got.sums[lane] = anyBits(rng, 17), anyBits(rng, 17), anyBits(rng, 16), anyBits(rng, 32)
			b.Value[lane] = min(max(anyBits(rng, 16)/step, m.least), m.most)
			for row := range got.out {
				got.out[row][lane] = int16(anyBits(rng, 16))
			}
		}
		want := got
		same := func(kernel string) {
			if got.block.parts != want.block.parts || got.block.Mean != want.block.Mean || got.block.alternatives != want.block.alternatives ||
				got.block.from != want.block.from || got.block.to != want.block.to || got.slopes != want.slopes || got.pulls != want.pulls {
				t.Fatalf("%s gives\n%+v\nand its twin\n%+v", kernel, got, want)
			}
		}
		forecast(&m.span, &got.block, &got.out, &got.sums, nn.Lanes)
		forecastTwin(&m.span, &want.block, &want.out, &want.sums, nn.Lanes)
		same("forecast")
		measure(&m.span, &got.block, nn.Lanes)
		measureTwin(&m.span, &want.block, nn.Lanes)
		same("measure")
		for lane := range nn.Lanes - 1 {
			got.block.coded[lane], want.block.coded[lane] = -1, -1
		}
		blame(&m.span, &got.block, &got.out, &got.slopes, &got.pulls, nn.Lanes)
		blameTwin(&m.span, &want.block, &want.out, &want.slopes, &want.pulls, nn.Lanes)
		same("blame")
		pullTerms((*[4]nn.Vec)(got.slopes[:]), (*[4]nn.Vec)(got.out[:]), &got.pulls, nn.Lanes)
		pullTermsTwin((*[4]nn.Vec)(want.slopes[:]), (*[4]nn.Vec)(want.out[:]), &want.pulls, nn.Lanes)
		same("pullTerms")
	}
}
