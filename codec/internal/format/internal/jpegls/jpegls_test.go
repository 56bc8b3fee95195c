package jpegls

import (
	"os"
	"testing"

	"github.com/edged/edged/codec/container"
)

// The frames are what DCMTK's dcmcjpls makes of pattern.
var frames = map[string]struct{ channels, depth, near int }{
	"grey-12": {1, 12, 0}, "grey-near": {1, 8, 2},
	"rgb-planes": {3, 8, 0}, "rgb-lines": {3, 8, 0}, "rgb-samples": {3, 8, 0},
}

// pattern has runs, a slope and noise.
func pattern(x, y, c, depth int) int {
	v := 5 + 9*c
	switch {
	case y < 3 || x < 12 && (x*y+c)%17 != 0:
	case x < 30:
		v = 3*x + 2*y + c + x*y%3
	default:
		v = (x*x*31 + y*y*y*17 + c*101) * 13
	}
	return v % (1 << depth)
}

func read(t testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name + ".jls")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func decode(file []byte) (*container.Raster, error) {
	return Decode(container.InMemory(file), false, container.NewAllowance(1<<20))
}

func TestFramesOfAnotherEncoder(t *testing.T) {
	for name, f := range frames {
		file := read(t, name)
		r, err := decode(file)
		if err != nil || r.Shape != (container.Shape{Width: 37, Height: 24, Channels: f.channels, Depth: f.depth}) {
			t.Fatalf("%s: got an error of %v or another shape", name, err)
		}
		for i := range int(r.Samples()) {
			x, y, c := i/f.channels%r.Width, i/f.channels/r.Width, i%f.channels
			if want := pattern(x, y, c, f.depth); abs(int(r.At(i))-want) > f.near {
				t.Fatalf("%s: channel %d at %d,%d is %d, want %d", name, c, x, y, r.At(i), want)
			}
		}
		for n := 0; n < len(file)-8; n += 1 + n/16 {
			if _, err := decode(file[:n]); err == nil {
				t.Fatalf("%s decodes from %d of its %d bytes", name, n, len(file))
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for name := range frames {
		f.Add(read(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := decode(file)
		for i := 0; err == nil && i < int(r.Samples()); i++ {
			if int(r.At(i)) > r.Max() {
				t.Fatalf("a sample of %d bits is %d", r.Depth, r.At(i))
			}
		}
	})
}
