package trust

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestError(t *testing.T) {
	for name, c := range map[string]struct {
		got, original, fullScale []uint16
		want                     float64
	}{
		"errors of opposite sign do not cancel": {[]uint16{12, 8}, []uint16{10, 10}, []uint16{255, 255}, 2},
		"sixteen bits":                          {[]uint16{257}, []uint16{0}, []uint16{65535}, 1},
		"one bit":                               {[]uint16{1, 0}, []uint16{0, 0}, []uint16{1, 1}, 127.5},
		"missing":                               {nil, []uint16{9}, []uint16{255}, 255},
		"out of range":                          {[]uint16{60000}, []uint16{9}, []uint16{255}, 255},
		"an empty file":                         {[]uint16{1}, nil, nil, 0},
	} {
		if got := Error(c.got, c.original, c.fullScale); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestThresholdFindsTheMinimum(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for round := range 2000 {
		w := make(Window, 1+r.IntN(windowSize))
		for i := range w {
			w[i] = []float64{r.Float64(), r.ExpFloat64(), float64(r.IntN(2)), 2}[round%4] * 10
		}
		low, high := slices.Min(w), slices.Max(w)
		spread := high - low
		for range 60 { // the gradient rises, so bisection finds its zero
			if mid := (low + high) / 2; w.gradient(mid) < 0 {
				low = mid
			} else {
				high = mid
			}
		}
		if got := w.Threshold(); math.Abs(got-low) > 1e-9+spread/1000 {
			t.Fatalf("got %v, want %v, for %v", got, low, w)
		}
	}
	// By hand: 0.95·(10−t) = 0.05·t.
	if got := (Window{0, 10}).Threshold(); math.Abs(got-9.5) > 1e-9 {
		t.Errorf("got %v, want 9.5", got)
	}
}

func TestJudge(t *testing.T) {
	w := Window{2, 2.5, 2.5}
	for name, c := range map[string]struct {
		e      Evidence
		points int
	}{
		"honest":                   {Evidence{true, 2, 2}, 0},
		"honest, on a hard image":  {Evidence{true, 40, 40}, 0},
		"one pixel changed":        {Evidence{false, 2, 2}, MinorPoints},
		"another image":            {Evidence{false, 60, 2}, GrossPoints},
		"noise, on an easy image":  {Evidence{false, 1.5, 0}, GrossPoints},
		"better than it should be": {Evidence{false, 0, 2}, MinorPoints},
	} {
		v, next := Judge(w, c.e)
		if v.Points != c.points || v.Threshold < c.e.Honest || v.Threshold > c.e.Honest+1 {
			t.Errorf("%s: got %+v, want %d points", name, v, c.points)
		}
		if learned := len(next) > len(w); learned != c.e.Proven {
			t.Errorf("%s: learned is %v", name, learned)
		}
	}
}

func TestThresholdCannotBeDraggedUp(t *testing.T) {
	var w Window
	for range 3 * windowSize {
		_, w = Judge(w, Evidence{Proven: true, Error: 200, Honest: 1})
	}
	if len(w) != windowSize || w.Threshold() > 2+1e-9 {
		t.Errorf("%d errors give a threshold of %v", len(w), w.Threshold())
	}
}
