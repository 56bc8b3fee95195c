package mixture

import (
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/internal/nn"
)

// slope rounds a number with so many more fraction bits than a slope, and keeps
// an outlier from drowning its batch.
func slope(v int64, shift uint) int16 {
	return int16(min(max((v+1<<(shift-1))>>shift, -8*nn.SlopeOne), 8*nn.SlopeOne))
}

// teach works out the slopes of a value's code length against the net's outputs.
//
// A part gives the value σ(b)-σ(a), which is σ(b)·(1-σ(a))·(1-e^(a-b)). So the
// logarithm's slope is σ(a)+σ(b)-1 against the mean over the scale, and
// aσ(a) - b(1-σ(b)) - (b-a)/(e^(b-a)-1) against the logarithm of the scale.
func (m *Model) teach(i int, f *forecast, v int32) {
	block, lane := uint(i)/nn.Lanes, uint(i)%nn.Lanes
	const one = entropy.Total
	var mass, pull, widen [2]int64 // the last two with oddsShift fraction bits
	for c := range f.parts {
		p := &f.parts[c]
		a, b := min(max(p.odds(v), -oddsLimit), oddsLimit), min(max(p.odds(v+1), -oddsLimit), oddsLimit)
		under, over, inside := entropy.Logistic(a), one-entropy.Logistic(b), insides[p.grade]
		if v == m.least {
			under, inside = 0, 0
		}
		if v == m.most {
			over, inside = 0, 0
		}
		mass[c] = (max(one-under-over, 0) + 1) * p.share >> 12
		pull[c] = (under - over) >> (entropy.TotalBits - oddsShift)
		widen[c] = (a*under-b*over)>>entropy.TotalBits - int64(inside)
	}
	// Each part learns as far as it explains the value.
	first := mass[0] << 12 / (mass[0] + mass[1] + 1)
	slopes := m.slopes[block]
	out := (*[Controls]nn.Vec)(slopes[m.terms:])
	for c, blame := range [2]int64{first, 1<<12 - first} {
		s := slope(-widen[c]*blame, oddsShift+12-9)
		if g := f.parts[c].grade; g == 0 && s > 0 || g == grades-1 && s < 0 {
			s = 0
		}
		out[outNarrow+c][lane] = s
		// Against the mean in fine units, with 28 fraction bits.
		pull[c] = -(pull[c] * blame >> 12 * f.parts[c].sharpness >> 13) * m.perStep >> 20
	}
	moved := (*[Controls]nn.Vec)(m.outputs[int(block)*m.out+m.terms:])
	// Log-odds that are past their bound are drawn back to it.
	odds := int64(moved[outShare][lane])
	out[outShare][lane] = slope(f.parts[0].share-first<<12+(odds-min(max(odds, -maxShare), maxShare))<<10, entropy.TotalBits-9)
	out[outFirst][lane], out[outSecond][lane] = slope(pull[1]*int64(f.alternatives[0]), 19), slope(pull[1]*int64(f.alternatives[1]), 19)
	stays := min(max(nn.OutputOne-int64(moved[outFirst][lane])-int64(moved[outSecond][lane]), -nn.OutputOne), 2*nn.OutputOne)
	both := pull[0] + pull[1]*stays>>10
	terms := m.Terms[int(block)*m.terms:][:m.terms]
	slopes = slopes[:len(terms)]
	for j := range terms {
		slopes[j][lane] = slope(both*int64(terms[j][lane]), 19)
	}
}

// insides is x/(e^x-1), with oddsShift fraction bits, where x is 1 over the scale of each grade.
var insides = func() (t [grades]int32) {
	for i, x := range sharpness {
		sum, term := int64(0), int64(1<<16) // of the series of (e^x-1)/x
		for n := int64(2); term > 0 && sum < 1<<30; n++ {
			sum, term = sum+term, term*int64(x)>>24/n
		}
		t[i] = int32(1 << (16 + oddsShift) / sum)
	}
	return t
}()
