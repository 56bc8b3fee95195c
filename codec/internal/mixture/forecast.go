package mixture

import (
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

//go:generate go run -C ../../../internal/nn/asm ./lanes ../../../codec/internal/mixture

// A part is one logistic distribution for each lane, times its share.
type part struct {
	edge                    nn.Wide // half a step above its mean, in 1/256 of a step
	sharpness, share, grade nn.Wide
}

// odds are those of a value less than v. They are exact up to twice oddsLimit.
func (p *part) odds(lane int, v int32) int32 {
	lane &= nn.Lanes - 1
	product := int64(v<<8-p.edge[lane]) * int64(p.sharpness[lane])
	return min(max(int32(product>>32), -32), 32)<<oddsShift | int32(uint32(product)>>(32-oddsShift))
}

// A span is what the values of a batch can be. It also leads kernels to the tables.
type span struct {
	least, most int32
	perStep     int32 // 2^24 over the fine units of a step
	room        int32 // the shares that are left once each value has 1
	logistic    *entropy.Curve
	scales      *[grades]scale
}

// maxShare bounds the log-odds of a part. One that had no share could never learn to earn one.
const maxShare = 4 * nn.OutputOne

func clamp(v, limit int32) int32 { return min(max(v, -limit), limit) }

// saturate returns the int32 that is nearest to v.
func saturate(v int64) int32 {
	low, high := int32(v), int32(v>>32)
	if high != low>>31 {
		low = high>>31 ^ (1<<31 - 1)
	}
	return low
}

// forecastTwin works out the distributions of a block from the net's outputs, and its sums of terms.
//
//lanes:kernel
func forecastTwin(s *span, b *Block, out *[Controls]nn.Vec, sums *nn.Wide, n int) {
	for lane := range min(n, nn.Lanes) {
		const limit = 1 << 25
		// These have the 10 fraction bits of an output.
		one := clamp(b.Base[lane]<<10+clamp(sums[lane], 1<<30), limit)
		toFirst, toSecond := b.First[lane]-one>>10, b.Second[lane]-one>>10
		b.alternatives[0][lane], b.alternatives[1][lane] = toFirst, toSecond
		moved := int64(toFirst)*int64(out[outFirst][lane]) + int64(toSecond)*int64(out[outSecond][lane])
		two := clamp(one+clamp(saturate(moved), 1<<30), limit)

		share := s.logistic.At(clamp(int32(out[outShare][lane]), maxShare) << (oddsShift - 10))
		b.Mean[lane] = (two + int32(int64(one-two)*int64(share)>>entropy.TotalBits) + 512) >> 10
		share = int32(int64(share) * int64(s.room) >> entropy.TotalBits)
		b.parts[0].set(s, lane, one, share, int32(out[outNarrow][lane])>>5-32)
		b.parts[1].set(s, lane, two, s.room-share, int32(out[outWide][lane])>>5)
		b.coded[lane] = 0
	}
}

// set takes the logarithm of the scale in 1/32 of an octave.
func (p *part) set(s *span, lane int, mean, share, log int32) {
	lane &= nn.Lanes - 1
	grade := min(max(log-32*leastScale, 0), grades-1)
	p.edge[lane], p.share[lane] = int32(int64(mean)*int64(s.perStep)>>26)+128, share
	p.grade[lane], p.sharpness[lane] = grade, s.scales[grade].sharpness
}

// below is the share of all values less than v. Each has at least 1.
func (s *span) below(b *Block, lane int, v int32) int32 {
	lane &= nn.Lanes - 1
	p, q := &b.parts[0], &b.parts[1]
	sum := int64(p.share[lane])*int64(s.logistic.At(p.odds(lane, v))) + int64(q.share[lane])*int64(s.logistic.At(q.odds(lane, v)))
	share := int32(sum>>entropy.TotalBits) + v - s.least
	if v == s.least {
		share = 0
	}
	if v > s.most {
		share = entropy.Total
	}
	return share
}

// measureTwin finds the shares of an encoder's values.
//
//lanes:kernel
func measureTwin(s *span, b *Block, n int) {
	for lane := range min(n, nn.Lanes) {
		b.from[lane], b.to[lane] = s.below(b, lane, b.Value[lane]), s.below(b, lane, b.Value[lane]+1)
	}
}

// find returns the value whose share holds at, and that share. It guesses as if
// there were one part, takes ever longer strides from there, and then halves.
func (s *span) find(b *Block, lane int, at int32) (v, from, to int32) {
	lane &= nn.Lanes - 1
	p, q := &b.parts[0], &b.parts[1]
	width := (int64(scales[p.grade[lane]].spread)*int64(p.share[lane]) + int64(scales[q.grade[lane]].spread)*int64(q.share[lane])) >> entropy.TotalBits
	guess := (int64(b.Mean[lane])*int64(s.perStep)>>16 + width*int64(quantiles[uint8(at>>(entropy.TotalBits-8))])>>5 + 128) >> 8
	low := int32(min(max(guess, int64(s.least)), int64(s.most)))
	high := low + 1
	from, to = s.below(b, lane, low), s.below(b, lane, high)
	for stride := int32(1); at < from; stride *= 2 {
		high, to, low = low, from, max(low-stride, s.least)
		from = s.below(b, lane, low)
	}
	for stride := int32(1); at >= to; stride *= 2 {
		low, from, high = high, to, min(high+stride, s.most+1)
		to = s.below(b, lane, high)
	}
	for high-low > 1 {
		middle := (low + high) >> 1
		if share := s.below(b, lane, middle); at < share {
			high, to = middle, share
		} else {
			low, from = middle, share
		}
	}
	return low, from, to
}
