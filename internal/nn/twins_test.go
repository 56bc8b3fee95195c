package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// noise mixes small values with the extremes at which sums wrap and saturate.
func noise(rng *rand.Rand, dst []int16) []int16 {
	shift := rng.IntN(12)
	for i := range dst {
		dst[i] = int16(rng.Uint32()) >> shift
		if shift == 0 && rng.IntN(3) == 0 {
			dst[i] = []int16{math.MinInt16, math.MaxInt16}[rng.IntN(2)]
		}
	}
	return dst
}

func noisyVecs(rng *rand.Rand, n int) []Vec {
	vecs := make([]Vec, n)
	for i := range vecs {
		noise(rng, vecs[i][:])
	}
	return vecs
}

func noisyStencil(rng *rand.Rand) (s Stencil, field []int16, at int) {
	taps := make([]Tap, 2+2*rng.IntN(16))
	for i := range taps {
		taps[i] = Between(rng.IntN(200)-100, rng.IntN(200)-100)
		if rng.IntN(4) == 0 {
			taps[i] = Above(rng.IntN(200)-100, rng.IntN(300))
		}
	}
	return NewStencil(taps), noise(rng, make([]int16, 400)), 100 + rng.IntN(100)
}

func TestDenseMatchesItsTwinAndItsFormula(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		l := Layer{In: 2 + 2*rng.IntN(20), Out: 4 + 4*rng.IntN(6), Shift: uint8(rng.IntN(31)), ReLU: rng.IntN(2) == 0}
		l.Weights = noise(rng, make([]int16, l.In*l.Out))
		for range l.Out {
			l.Bias = append(l.Bias, rng.Int32()>>rng.IntN(31))
		}
		d, blocks := NewDense(&l), 1+rng.IntN(8)
		src, twin := noisyVecs(rng, blocks*l.In), make([]Vec, blocks*l.Out)
		denseTwin(twin, src, d.weights, d.bias, d.in, d.shift, d.floor)
		if got := d.Apply(make([]Vec, len(twin)), src); !slices.Equal(got, twin) {
			t.Fatalf("%d×%d >> %d differs from its twin", l.In, l.Out, l.Shift)
		}
		n := 1 + rng.IntN(blocks*Lanes)
		for i, row := range d.ApplyTo(n, make([]Vec, len(twin)), src) {
			if lanes := min(n-i/l.Out*Lanes, Lanes); !slices.Equal(row[:lanes], twin[i][:lanes]) {
				t.Fatalf("the first %d lanes of %d×%d differ from the twin's", n, l.In, l.Out)
			}
		}
		block, o, lane := rng.IntN(blocks), rng.IntN(l.Out), rng.IntN(Lanes)
		sum := l.Bias[o]
		for i := range l.In {
			sum += int32(l.Weights[o*l.In+i]) * int32(src[block*l.In+i][lane])
		}
		if got, want := twin[block*l.Out+o][lane], max(saturate(sum>>l.Shift), d.floor); got != want {
			t.Fatalf("output is %d, want %d", got, want)
		}
	}
}

func TestBlendMatchesItsTwin(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		s, field, at := noisyStencil(rng)
		b := Blend{
			Stencil: s, Weights: noise(rng, make([]int16, s.Len())), Bias: rng.Int32() >> 8,
			Low: int16(-rng.IntN(32769)), High: int16(rng.IntN(32768)), Absolute: rng.IntN(2) == 0,
		}
		got := make([]int16, Lanes*(1+rng.IntN(4)))
		want := slices.Clone(got)
		b.Apply(got, field, at)
		blendTwin(want, field, at, b.taps, b.Weights, b.Bias+1<<(WeightShift-1), b.Low, b.High, b.Absolute)
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, the twin gives %v", got, want)
		}
	}
}

func TestFeaturesMatchTheirTwinAtEveryActivity(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	activity := make([]int16, 4*Lanes)
	for first := MinActivity; first <= math.MaxInt16; first += len(activity) {
		for i := range activity {
			activity[i] = int16(min(first+i, math.MaxInt16))
		}
		s, field, at := noisyStencil(rng)
		stride := s.Len() + 1 + rng.IntN(3)
		got := noisyVecs(rng, 4*stride)
		want := slices.Clone(got)
		s.Features(got, stride, field, at, activity)
		featuresTwin(want, stride, field, at, s.taps, activity)
		if !slices.Equal(got, want) {
			t.Fatalf("activities from %d differ from the twin", first)
		}
	}
}

func TestDotMatchesItsTwin(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 200 {
		stride, n := 1+rng.IntN(8), 1+rng.IntN(9)
		blocks, i, j := noisyVecs(rng, stride*n), rng.IntN(stride), rng.IntN(stride)
		if got, want := Dot(blocks, stride, i, j), dotTwin(blocks[i:], blocks[j:], stride); got != want {
			t.Fatalf("got %d, the twin gives %d", got, want)
		}
	}
}

func TestHeadMatchesItsTwin(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	const n = 2 * Lanes
	for range 3000 {
		bits := 1 + rng.IntN(16)
		h := Head{Most: 1 + rng.Int32N(1<<bits-1), Up: int32(min(MeanBits, 16-bits))}
		h.Origin = -(h.Most<<h.Up + 1) / 2
		outputs, activity := noisyVecs(rng, 2*Outputs), noise(rng, make([]int16, n))
		guesses, slack := make([]int16, n), make([]int16, n)
		for i := range n {
			guesses[i], activity[i] = int16(rng.Int32N(h.Most<<h.Up+1)+h.Origin), max(activity[i], MinActivity)
			slack[i] = int16(rng.IntN(2) * rng.IntN(256) >> rng.IntN(8))
		}
		var forecasts [2][n]Forecast
		var contexts [2][n]uint16
		h.Apply(forecasts[0][:], contexts[0][:], outputs, guesses, activity, slack)
		headTwin(forecasts[1][:], contexts[1][:], outputs, guesses, activity, slack, &h)
		if forecasts[0] != forecasts[1] || contexts[0] != contexts[1] || slices.Max(contexts[0][:]) >= Levels*Tails*Places {
			t.Fatalf("%+v gives\n%v %v, and the twin\n%v %v", h, forecasts[0], contexts[0], forecasts[1], contexts[1])
		}
	}
}

func TestRansDecodeMatchesItsTwin(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	const tables = 5
	for range 200 {
		var starts []uint16
		for range tables {
			table := []uint16{0}
			for len(table) < ransTokens {
				if start := uint16(rng.IntN(1<<ransBits) >> rng.IntN(3)); !slices.Contains(table, start) {
					table = append(table, start)
				}
			}
			slices.Sort(table)
			starts = append(starts, table...)
		}
		starts = append(starts, 0)
		n := 1 + rng.IntN(100)
		contexts, words := make([]uint16, n), make([]uint32, n)
		for i := range n {
			contexts[i], words[i] = uint16(rng.IntN(tables+1)), rng.Uint32()
		}
		states := [4]uint64{rng.Uint64(), rng.Uint64() >> 20, RansLow, 0}
		twinStates, got, want := states, make([]uint16, n), make([]uint16, n)
		used := RansDecode(got, contexts, starts, &states, words)
		if ransDecodeTwin(want, contexts, starts, tables-1, &twinStates, words) != used || states != twinStates || !slices.Equal(got, want) {
			t.Fatalf("got %v, the twin gives %v", got, want)
		}
	}
}

func TestStencilRefusesToLeaveItsField(t *testing.T) {
	for name, tap := range map[string]Tap{"before": Between(0, -17), "after": Between(33, 0), "constant": Above(0, 49)} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			b := Blend{Stencil: NewStencil([]Tap{tap, tap}), Weights: []int16{1, 1}}
			b.Apply(make([]int16, Lanes), make([]int16, 64), 16)
		})
	}
}

func BenchmarkDense(b *testing.B) {
	rng := rand.New(rand.NewPCG(5, 5))
	d := NewDense(&Layer{In: 32, Out: 24, Weights: noise(rng, make([]int16, 32*24)), Bias: make([]int32, 24)})
	src, dst := noisyVecs(rng, 16*32), make([]Vec, 16*24)
	b.Run("kernel", func(b *testing.B) {
		for b.Loop() {
			d.Apply(dst, src)
		}
	})
	b.Run("twin", func(b *testing.B) {
		for b.Loop() {
			denseTwin(dst, src, d.weights, d.bias, d.in, d.shift, d.floor)
		}
	})
}
