package mixture

import (
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/internal/nn"
)

// A part is one logistic distribution, times its share.
type part struct {
	edge      int64 // half a step above its mean, in 1/256 of a step
	sharpness int64
	share     int64
	grade     int32
}

// odds are those of a value less than v.
func (p *part) odds(v int32) int64 { return (int64(v)<<8 - p.edge) * p.sharpness >> (32 - oddsShift) }

// A forecast is the distribution of one value.
type forecast struct {
	parts        [2]part
	mean         int32    // in fine units
	alternatives [2]int32 // less the first part's mean
}

// maxShare bounds the log-odds of a part. One that had no share could never learn to earn one.
const maxShare = 4 * nn.OutputOne

func grade(output int16, octaves int32) int32 {
	return min(max(int32(output)>>5+(octaves-leastScale)*32, 0), grades-1)
}

// forecast fills in f for value i of the batch.
func (m *Model) forecast(f *forecast, i int, base, first, second int32) {
	block, lane := uint(i)/nn.Lanes, uint(i)%nn.Lanes
	out := (*[Controls]nn.Vec)(m.outputs[int(block)*m.out+m.terms:])
	const limit = 1 << 25
	// These have the 10 fraction bits of an output.
	one := min(max(int64(base)<<10+int64(m.sums[block][lane]), -limit), limit)
	toFirst, toSecond := int64(first)-one>>10, int64(second)-one>>10
	two := min(max(one+toFirst*int64(out[outFirst][lane])+toSecond*int64(out[outSecond][lane]), -limit), limit)
	share := entropy.Logistic(int64(min(max(out[outShare][lane], -maxShare), maxShare)) << (oddsShift - 10))
	p, q := &f.parts[0], &f.parts[1]
	p.grade, q.grade = grade(out[outNarrow][lane], -1), grade(out[outWide][lane], 0)
	p.sharpness, q.sharpness = int64(sharpness[p.grade]), int64(sharpness[q.grade])
	p.edge, q.edge = one*m.perStep>>26+128, two*m.perStep>>26+128
	p.share = share * m.room >> entropy.TotalBits
	q.share = m.room - p.share
	f.mean = int32((two + (one-two)*share>>entropy.TotalBits + 512) >> 10)
	f.alternatives[0], f.alternatives[1] = int32(toFirst), int32(toSecond)
}

// below is the share of all values less than v. Each has at least 1.
func (m *Model) below(f *forecast, v int32) int32 {
	if v <= m.least {
		return 0
	}
	if v > m.most {
		return entropy.Total
	}
	p, q := &f.parts[0], &f.parts[1]
	return int32((p.share*entropy.Logistic(p.odds(v))+q.share*entropy.Logistic(q.odds(v)))>>entropy.TotalBits) + v - m.least
}

// find returns the value whose share holds at, and that share. It guesses as if
// there were one part, takes ever longer strides from there, and then halves.
func (m *Model) find(f *forecast, at int32) (v, from, to int32) {
	p, q := &f.parts[0], &f.parts[1]
	width := (int64(spread[p.grade])*p.share + int64(spread[q.grade])*q.share) >> entropy.TotalBits
	guess := (int64(f.mean)*m.perStep>>16 + width*int64(quantiles[uint8(at>>(entropy.TotalBits-8))])>>5 + 128) >> 8
	low := int32(min(max(guess, int64(m.least)), int64(m.most)))
	high := low + 1
	from, to = m.below(f, low), m.below(f, high)
	for stride := int32(1); at < from; stride *= 2 {
		high, to, low = low, from, max(low-stride, m.least)
		from = m.below(f, low)
	}
	for stride := int32(1); at >= to; stride *= 2 {
		low, from, high = high, to, min(high+stride, m.most+1)
		to = m.below(f, high)
	}
	for high-low > 1 {
		middle := (low + high) >> 1
		if share := m.below(f, middle); at < share {
			high, to = middle, share
		} else {
			low, from = middle, share
		}
	}
	return low, from, to
}
