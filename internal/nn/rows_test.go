package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// anyRows has small values, large ones and both extremes.
func anyRows(rng *rand.Rand, n int) []Vec {
	rows := make([]Vec, n)
	for i := range rows {
		for lane := range Lanes {
			rows[i][lane] = []int16{int16(rng.Uint32()), int16(rng.Uint32()) >> 8, 0, math.MinInt16, math.MaxInt16}[rng.IntN(5)]
		}
	}
	return rows
}

func TestRowKernelsMatchTheirTwins(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		blocks, in, out := 1+rng.IntN(4), 8+8*rng.IntN(3), 24+4*rng.IntN(3)
		values, slopes := anyRows(rng, blocks*in), anyRows(rng, blocks*out)
		same := func(name string, kernel, twin func(rows []Vec)) {
			got, want := slices.Clone(slopes), slices.Clone(slopes)
			kernel(got)
			if twin(want); !slices.Equal(got, want) {
				t.Fatalf("%s differs from its twin", name)
			}
		}
		floor := int16(1 + rng.IntN(math.MaxInt16)>>rng.IntN(15))
		same("logs", func(r []Vec) { Logs(r, floor) }, func(r []Vec) { logsTwin(r, int32(floor), Log2(4*int32(floor))) })
		same("gate", func(r []Vec) { gate(r[:len(values)], values) }, func(r []Vec) { gateTwin(r[:len(values)], values) })
		var limit Vec
		for lane, v := range values[0] {
			limit[lane] = v & math.MaxInt16
		}
		same("clamp", func(r []Vec) { Clamp(r, &limit) }, func(r []Vec) { clampTwin(r, &limit) })
		var field []int16
		for _, row := range anyRows(rng, 12) {
			field = append(field, row[:]...)
		}
		s := NewStencil([]Tap{Between(-rng.IntN(30), rng.IntN(30)), Above(rng.IntN(30), 3), Between(1, 0)})
		same("differences", func(r []Vec) { s.Differences(r, out, field, 40) }, func(r []Vec) { differencesTwin(r, out, field, 40, s.taps) })

		sums, twinSums := make([][Lanes]int32, blocks), make([][Lanes]int32, blocks)
		Weigh(sums, values, slopes)
		if weighTwin(twinSums, values, slopes, in, out); !slices.Equal(sums, twinSums) {
			t.Fatal("weigh differs from its twin")
		}
		dots, twinDots := make([]int32, in*out), make([]int32, in*out)
		outer(dots, slopes, values, in, out)
		if outerTwin(twinDots, slopes, values, in, out); !slices.Equal(dots, twinDots) {
			t.Fatal("outer differs from its twin")
		}

		weights, state, rate, memory := make([]int16, in), make([]int32, 2*in), rng.Int32N(1<<20), rng.IntN(8)
		for i := range in {
			state[i], state[in+i], dots[i] = int32(rng.Uint32())>>4, rng.Int32N(1<<29+1)>>rng.IntN(30), dots[i]>>rng.IntN(30)
		}
		twinWeights, twinState := slices.Clone(weights), slices.Clone(state)
		descend(weights, state[:in], state[in:], dots, rate, memory)
		if descendTwin(twinWeights, twinState[:in], twinState[in:], dots, rate, memory); !slices.Equal(weights, twinWeights) || !slices.Equal(state, twinState) {
			t.Fatal("descend differs from its twin")
		}
	}
}

func TestLearnerLearnsACurve(t *testing.T) {
	rng, widths := rand.New(rand.NewPCG(1, 2)), []int{8, 16, 4}
	weights := make([]int16, Weights(widths))
	for i := range weights {
		weights[i] = int16(rng.IntN(2048) - 1024)
	}
	l := NewLearner(widths, weights, 1)
	l.Rate = 1 << 16
	var loss int
	for step := range 2000 {
		inputs := make([]Vec, 8)
		for lane := range Lanes {
			inputs[0][lane], inputs[1][lane] = int16(rng.IntN(2*InputOne)-InputOne), int16(rng.IntN(2*InputOne)-InputOne)
		}
		outputs := l.Apply(inputs)
		slopes := l.Keep(inputs, 0)
		for lane := range Lanes {
			d := inputs[0][lane] - inputs[1][lane]
			miss := outputs[0][lane] - max(d, -d)*(OutputOne/InputOne)
			if slopes[0][lane] = miss / (OutputOne / SlopeOne); step >= 1900 {
				loss += int(max(miss, -miss))
			}
		}
		l.Step()
	}
	if mean := loss / 100 / Lanes; mean > OutputOne/30 {
		t.Errorf("|a-b| is missed by %d/%d on average", mean, OutputOne)
	}
}
