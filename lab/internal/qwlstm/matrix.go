package qwlstm

import (
	"math"
	"slices"
)

const (
	// ring is odd because on the paper's 240 the walker never reaches three cells in four.
	ring        = 241
	paperRing   = 240
	walkSteps   = 300 // enough to go right round, and so reach every cell
	hiddenUnits = 16
	epochs      = 30
)

// An entry of the key matrix masks one sample and places it. The two use
// different digits: sorted by its own mask, the cipher image would show a ramp.
type entry struct {
	mask uint8
	rank uint32
}

func lowDigits(digits uint64) entry { return entry{uint8(digits), uint32(digits >> 8)} }

// A matrix yields the key matrix entry by entry, without end.
type matrix func() entry

// Source says where the key matrix comes from.
type Source int

// The cipher proper uses WalkAndLSTM. The others are there to be compared with it.
const (
	WalkAndLSTM Source = iota // low-order digits of the LSTM's predictions
	WalkAlone                 // low-order digits of the quadrant, repeated
	PaperWalk                 // the quadrant of the paper's even ring, min-max scaled and repeated
)

func (s Source) String() string {
	return [...]string{"walk and LSTM", "walk alone", "walk as published"}[s]
}

func (k *Key) matrix() matrix {
	if k.Source == PaperWalk {
		return repeat(minMax(quadrant(walk(k.alpha, k.beta, paperRing, walkSteps), paperRing)))
	}
	var entries []entry
	for _, p := range quadrant(walk(k.alpha, k.beta, ring, walkSteps), ring) {
		entries = append(entries, lowDigits(math.Float64bits(p)))
	}
	if k.Source == WalkAlone {
		return repeat(entries)
	}
	return predict(entries, ring/2)
}

func minMax(values []float64) []entry {
	low, high := slices.Min(values), slices.Max(values)
	entries := make([]entry, len(values))
	for i, v := range values {
		scaled := uint32((v - low) / (high - low) * math.MaxUint32)
		entries[i] = entry{uint8(scaled >> 24), scaled}
	}
	return entries
}

func repeat(entries []entry) matrix {
	at := -1
	return func() entry {
		at = (at + 1) % len(entries)
		return entries[at]
	}
}

// predict trains an LSTM on the columns of seed, and lets it continue them. It is
// fed the digits of its own predictions, since the predictions alone would settle on a constant.
func predict(seed []entry, height int) matrix {
	values := make([]float64, len(seed))
	for i, e := range seed {
		values[i] = float64(e.mask) / 255
	}
	columns := slices.Collect(slices.Chunk(values, height))
	net := newLSTM(height, hiddenUnits)
	net.train(columns, epochs)

	now, column, at := net.read(columns)[len(columns)], make([]float64, height), 0
	return func() entry {
		if at == height {
			net.step(now, now, column)
			at = 0
		}
		e := lowDigits(uint64(int64(now.prediction[at] * (1 << 48))))
		column[at] = float64(e.mask) / 255
		at++
		return e
	}
}
