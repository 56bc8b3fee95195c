package change

import (
	"bytes"
	"image"
	"math"
	"math/rand/v2"
	"testing"
)

// A view is a made-up picture of a trail: bushes above, and smoother ground below.
type view struct {
	site   float64 // another site has other bushes
	light  float64 // added to the logarithm of the exposure
	wind   float64 // how far the bushes sway, as a share of the width
	clock  bool    // the time is printed along the bottom
	animal Region
	width  int // 256 if 0
}

func (v view) draw(rng *rand.Rand) *image.RGBA {
	w := max(v.width, Side)
	m := image.NewRGBA(image.Rect(0, 0, w, w*3/4))
	gust, digits := 7*rng.Float64(), 50+100*rng.Float64()
	for i := 0; i < len(m.Pix); i += 4 {
		x, y := float64(i/4%w)/float64(w), float64(i/4/w)/float64(w*3/4)
		u, contrast := x, 0.15
		if y < 0.5 {
			u, contrast = x+v.wind*math.Sin(gust+20*y), 0.5
		}
		level := 80 * (1 + contrast*math.Sin(130*u+v.site+4*math.Sin(31*y))*math.Sin(90*y+v.site+3*math.Sin(43*u)))
		if dx, dy := (x-v.animal.X)/v.animal.Width-0.5, (y-v.animal.Y)/v.animal.Height-0.5; dx*dx+dy*dy < 0.25 {
			level = 50 - 20*dy
		}
		level = level*math.Exp(v.light) + 4*rng.Float64()
		if v.clock && y > 0.95 {
			level = 128 + 120*math.Sin(digits*x)
		}
		grey := uint8(min(level, 255))
		copy(m.Pix[i:], []uint8{grey, grey, grey, 255})
	}
	return m
}

// A watcher shows views to a scene, which is stored and read again between any two.
type watcher struct {
	t      *testing.T
	rng    *rand.Rand
	stored []byte
}

func newWatcher(t *testing.T) *watcher {
	empty, _ := new(Scene).MarshalBinary()
	return &watcher{t, rand.New(rand.NewPCG(1, 2)), empty}
}

// show shows a view n times, and returns how often it counted as changed, and the last result.
func (w *watcher) show(v view, n int) (changed int, last Result) {
	for range n {
		var s Scene
		if err := s.UnmarshalBinary(w.stored); err != nil {
			w.t.Fatal(err)
		}
		if last = s.Observe(v.draw(w.rng)); last.Changed() {
			changed++
		}
		w.stored, _ = s.MarshalBinary()
	}
	return changed, last
}

func (w *watcher) want(what string, v view, n, changed int) {
	w.t.Helper()
	if got, last := w.show(v, n); got != changed {
		w.t.Errorf("%s: %d of %d pictures changed, want %d; the last has %+v", what, got, n, changed, last)
	}
}

var deer = Region{X: 0.4, Y: 0.4, Width: 0.15, Height: 0.15}

func TestAnUnknownSceneCountsAsChangedUntilItIsFamiliar(t *testing.T) {
	w := newWatcher(t)
	if _, r := w.show(view{}, 1); r.Score < 0.99 || r.Score > 1 || r.Region != (Region{Width: 1, Height: 1}) {
		t.Errorf("the first picture has %+v", r)
	}
	w.want("the next two", view{}, 2, 2)
	w.want("later ones", view{}, 3, 0)
	w.want("after the camera is moved", view{site: 2}, 6, 3)
}

func TestLightAndAClockAreNoChange(t *testing.T) {
	w := newWatcher(t)
	w.show(view{clock: true}, 3)
	for _, light := range []float64{0.2, -0.3, 0.6, 0} {
		w.want("under other light", view{light: light, clock: true}, 1, 0)
	}
}

func TestAnAnimalIsFoundAtEachSizeOfPicture(t *testing.T) {
	for _, width := range []int{Side, 320, 500} {
		w := newWatcher(t)
		w.want("before", view{width: width}, 4, 3)
		for _, a := range []Region{deer, {X: 0.1, Y: 0.75, Width: 0.04, Height: 0.04}, {X: 0.6, Y: 0.2, Width: 0.35, Height: 0.6}} {
			_, r := w.show(view{width: width, animal: a}, 1)
			b := r.Region
			if off := max(math.Abs(b.X-a.X), math.Abs(b.Y-a.Y), math.Abs(b.X+b.Width-a.X-a.Width), math.Abs(b.Y+b.Height-a.Y-a.Height)); !r.Changed() || off > 0.06 {
				t.Errorf("at %d pixels, an animal at %+v gives %+v", width, a, r)
			}
			w.want("once it has left", view{width: width}, 1, 0)
		}
	}
}

func TestAnAnimalThatKeepsStillCountsForABurst(t *testing.T) {
	w := newWatcher(t)
	w.show(view{}, 4)
	w.want("a burst", view{animal: deer}, 3, 3)
	w.want("after that", view{animal: deer}, 2, 0)
}

func TestWindIsLearntAndHidesNoDeer(t *testing.T) {
	w := newWatcher(t)
	windy := view{wind: 0.008}
	w.show(windy, 15)
	w.want("wind", windy, 10, 0)
	for range 20 {
		windy.animal = Region{X: 0.1 + 0.6*w.rng.Float64(), Y: 0.2 + 0.1*w.rng.Float64(), Width: 0.15, Height: 0.15}
		w.want("a busy trail through the bushes", windy, 1, 1)
	}
}

func TestTheDayIsRememberedThroughABusyNight(t *testing.T) {
	w := newWatcher(t)
	w.show(view{}, 15)
	night := view{site: 2, light: -1}
	w.show(night, 3)
	for i := range 15 {
		night.animal = Region{X: 0.05 * float64(i), Y: 0.5, Width: 0.2, Height: 0.2}
		w.want("at night", night, 1, 1)
	}
	w.want("in the morning", view{}, 1, 0)
}

func TestPicturesOfAnyShapeAreScored(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, r := range []image.Rectangle{{}, image.Rect(0, 0, 1, 1), image.Rect(0, 0, 900, 2), image.Rect(0, 0, 2, 900), image.Rect(-7, 5, 100, 61)} {
		m := image.NewRGBA(r)
		for i := range m.Pix {
			m.Pix[i] = uint8(255 * rng.IntN(2))
		}
		var s Scene
		for i := range 5 {
			if got := s.Observe(m); got.Changed() != (i < familiar) || i >= familiar && got != (Result{}) {
				t.Errorf("picture %d of %v has %+v", i, r, got)
			}
		}
	}
}

func TestAStoredSceneIsWholeOrForgotten(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	var s Scene
	for site := range 6 {
		s.Observe(view{site: float64(site / 2)}.draw(rng))
	}
	data, _ := s.MarshalBinary()
	if len(data) > 64_000 {
		t.Errorf("a scene takes %d bytes", len(data))
	}
	var again Scene
	if err := again.UnmarshalBinary(data); err != nil || again != s {
		t.Errorf("the scene came back changed: %v", err)
	}
	for name, bad := range map[string][]byte{
		"empty": nil, "cut": data[:len(data)-1], "long": append(bytes.Clone(data), 0), "newer": append([]byte{version + 1}, data[1:]...),
	} {
		again = s
		if err := again.UnmarshalBinary(bad); err == nil || again != (Scene{}) {
			t.Errorf("%s: got %v, or the scene was kept", name, err)
		}
	}
}

// BenchmarkWake does what a gateway does for one picture with a preview of 480 pixels.
func BenchmarkWake(b *testing.B) {
	rng := rand.New(rand.NewPCG(7, 8))
	var s Scene
	for site := range len(place{}) {
		s.Observe(view{site: float64(site)}.draw(rng))
	}
	stored, _ := s.MarshalBinary()
	small := view{width: 480, animal: deer}.draw(rng)
	b.ReportAllocs()
	for b.Loop() {
		_ = s.UnmarshalBinary(stored)
		s.Observe(small)
		_, _ = s.MarshalBinary()
	}
}
