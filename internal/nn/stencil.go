package nn

import "math"

// A Tap reads the difference of two cells of a field, saturated to 16 bits.
// The field is a []int16 in which a lane's neighbours lie at fixed offsets.
type Tap struct {
	a, b int32
	// moves masks the position before it is added to b: all ones, or zero.
	moves int32
}

// Between is the cell at offset a less the cell at offset b.
func Between(a, b int) Tap { return Tap{int32(a), int32(b), -1} }

// Above is the cell at offset a less a constant, which the field holds Lanes
// times over from the index constant on.
func Above(a, constant int) Tap { return Tap{int32(a), int32(constant), 0} }

// A Stencil is a list of taps.
type Stencil struct {
	taps []Tap
	// The reach of the taps, which lets one check guard a whole kernel call.
	least, most, constants int
}

// NewStencil takes at least one tap.
func NewStencil(taps []Tap) Stencil {
	s := Stencil{taps: taps, least: math.MaxInt32, most: math.MinInt32}
	for _, t := range taps {
		a, b := int(t.a), int(t.b)
		if t.moves == 0 {
			s.constants, b = max(s.constants, b+Lanes), a
		}
		s.least, s.most = min(s.least, a, b), max(s.most, a, b)
	}
	return s
}

// Len is the number of taps.
func (s *Stencil) Len() int { return len(s.taps) }

func (s *Stencil) check(field []int16, at, vecs int) {
	if vecs < 1 || at+s.least < 0 || at+s.most+vecs*Lanes > len(field) || s.constants > len(field) {
		panic("nn: a stencil reaches outside its field")
	}
}

// WeightShift is the number of fraction bits in a Blend's weights.
const WeightShift = 12

// A Blend is a weighted sum of an even number of taps.
type Blend struct {
	Stencil
	Weights   []int16
	Bias      int32 // on the scale of the products
	Low, High int16 // the result is clamped to these
	Absolute  bool  // sum the taps' magnitudes
}

// Apply writes the sum for len(dst) lanes, a multiple of Lanes, from position
// at of field. dst may be a part of field, if no lane reads what another writes.
func (b *Blend) Apply(dst, field []int16, at int) {
	b.check(field, at, len(dst)/Lanes)
	if len(b.taps)%2 != 0 || len(b.Weights) != len(b.taps) || len(dst)%Lanes != 0 {
		panic("nn: a blend has an impossible shape")
	}
	blend(dst, field, at, b.taps, b.Weights, b.Bias+1<<(WeightShift-1), b.Low, b.High, b.Absolute)
}

// The fixed point of features.
const (
	// FeatureOne is the feature of a tap that equals the activity.
	FeatureOne = 128
	// FeatureLimit is the greatest magnitude of a feature.
	FeatureLimit = 1023
	// MinActivity keeps the reciprocal of an activity within 16 bits.
	MinActivity = 5

	gainShift = 10
)

// Features writes a block of stride rows for each Vec of activity. A block's
// first rows are the taps, divided by the activity. The row after them is the
// activity's Log2. No activity may be below MinActivity.
func (s *Stencil) Features(dst []Vec, stride int, field []int16, at int, activity []int16) {
	vecs := len(activity) / Lanes
	s.check(field, at, vecs)
	if stride <= len(s.taps) {
		panic("nn: a block is too short for its features")
	}
	features(dst[:vecs*stride], stride, field, at, s.taps, activity[:vecs*Lanes])
}
