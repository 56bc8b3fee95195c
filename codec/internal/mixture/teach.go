package mixture

import (
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

// slope rounds a number with so many more fraction bits than a slope, and keeps
// an outlier from drowning its batch.
func slope(v int32, shift int) int32 { return clamp((v>>(shift-1)+1)>>1, 8*nn.SlopeOne) }

// teach works out the slopes of the code length of a block's values against the net's outputs.
func (m *Model) teach(b *Block, terms []nn.Vec) {
	var pulls nn.Wide
	blame(&m.span, b, b.controls, (*[Controls]nn.Vec)(b.slopes[len(terms):]), &pulls, b.Len)
	for j := 0; j < len(terms); j += 4 {
		pullTerms((*[4]nn.Vec)(b.slopes[j:]), (*[4]nn.Vec)(terms[j:]), &pulls, b.Len)
	}
}

// judge returns how much of a value's chance is a part's, and the slopes of its
// logarithm, which have oddsShift fraction bits.
//
// A part gives the value σ(b)-σ(a), which is σ(b)·(1-σ(a))·(1-e^(a-b)). So the
// logarithm's slope is σ(a)+σ(b)-1 against the mean over the scale, and
// aσ(a) - b(1-σ(b)) - (b-a)/(e^(b-a)-1) against the logarithm of the scale.
func (p *part) judge(s *span, lane int, v int32) (mass int64, pull, widen int32) {
	const one = entropy.Total
	lane &= nn.Lanes - 1
	a, b := clamp(p.odds(lane, v), oddsLimit), clamp(p.odds(lane, v+1), oddsLimit)
	under, over, inside := s.logistic.At(a), one-s.logistic.At(b), s.scales[p.grade[lane]].inside
	if v == s.least {
		under, inside = 0, 0
	}
	if v == s.most {
		over, inside = 0, 0
	}
	return int64(max(one-under-over, 0)+1) * int64(p.share[lane]) >> 12,
		(under - over) >> (entropy.TotalBits - oddsShift),
		int32((int64(a)*int64(under)-int64(b)*int64(over))>>entropy.TotalBits) - inside
}

// learn returns the slope against a part's scale, and that against its mean in
// fine units, with 28 fraction bits. blame is in 1/4096.
func (p *part) learn(s *span, lane int, pull, widen, blame int32) (scale int32, mean int64) {
	lane &= nn.Lanes - 1
	scale = slope(-widen*blame, oddsShift+12-9)
	if grade := p.grade[lane]; grade == 0 && scale > 0 || grade == grades-1 && scale < 0 {
		scale = 0
	}
	return scale, int64(-int32(int64(pull*blame>>12)*int64(p.sharpness[lane])>>13)) * int64(s.perStep) >> 20
}

// fraction returns 4096·part/whole, for a part that is less than the whole.
func fraction(part, whole int64) int32 {
	bits := int32(0)
	for range 12 {
		part, bits = part+part-whole, 2*bits+1
		if int32(part>>32) < 0 {
			part, bits = part+whole, bits-1
		}
	}
	return bits
}

// blameTwin sets the slopes of the controls, and of each value's mean. All are zero where no value was coded.
//
//lanes:kernel
func blameTwin(s *span, b *Block, out, slopes *[Controls]nn.Vec, pulls *nn.Wide, n int) {
	for lane := range min(n, nn.Lanes) {
		p, q, coded := &b.parts[0], &b.parts[1], b.coded[lane]
		massP, pullP, widenP := p.judge(s, lane, b.Value[lane])
		massQ, pullQ, widenQ := q.judge(s, lane, b.Value[lane])
		// Each part learns as far as it explains the value.
		first := fraction(massP, massP+massQ+1)
		narrow, meanP := p.learn(s, lane, pullP, widenP, first)
		wide, meanQ := q.learn(s, lane, pullQ, widenQ, 1<<12-first)
		slopes[outNarrow][lane], slopes[outWide][lane] = int16(narrow&coded), int16(wide&coded)

		// Log-odds that are past their bound are drawn back to it.
		odds := int32(out[outShare][lane])
		slopes[outShare][lane] = int16(slope(p.share[lane]-first<<12+(odds-clamp(odds, maxShare))<<10, entropy.TotalBits-9) & coded)
		slopes[outFirst][lane] = int16(slope(saturate(meanQ*int64(b.alternatives[0][lane])), 19) & coded)
		slopes[outSecond][lane] = int16(slope(saturate(meanQ*int64(b.alternatives[1][lane])), 19) & coded)
		stays := min(max(nn.OutputOne-int32(out[outFirst][lane])-int32(out[outSecond][lane]), -nn.OutputOne), 2*nn.OutputOne)
		pulls[lane] = saturate(meanP+meanQ*int64(stays)>>10) & coded
	}
}

// pullTermsTwin sets the slopes of the weights of four terms.
//
//lanes:kernel
func pullTermsTwin(slopes, terms *[4]nn.Vec, pulls *nn.Wide, n int) {
	for lane := range min(n, nn.Lanes) {
		// In halves, the products stay within 32 bits.
		high, low := pulls[lane]>>16, pulls[lane]&0xffff
		for j := range 4 {
			term := int32(terms[j][lane])
			slopes[j][lane] = int16(slope(high*term+low*term>>16, 19-16))
		}
	}
}
