// Package containertest checks that a container.Format keeps its promises.
package containertest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/spill"
	"github.com/edged/edged/codec/internal/spill/spilltest"
)

// Plenty is an allowance that every honest test file fits in.
const Plenty = 256 << 20

// Split splits a file in memory, with plenty of memory.
func Split(f container.Format, file []byte, lossy bool) (*container.Parts, error) {
	return f.Split(container.InMemory(file), container.Options{Lossy: lossy}, container.NewAllowance(Plenty))
}

// Exact requires that file is matched and split, and that Join gives it back.
func Exact(t testing.TB, f container.Format, file []byte) *container.Parts {
	t.Helper()
	if !f.Match(file[:min(len(file), container.HeadSize)]) {
		t.Fatal("the file is not matched")
	}
	p, err := exact(t, f, file, Plenty)
	if err != nil {
		t.Fatalf("Split: %v", err)
	}
	banded(t, f, file, p)
	return p
}

// banded requires the same parts, and the same file, if all that can lie in a scratch file does.
func banded(t testing.TB, f container.Format, file []byte, want *container.Parts) {
	t.Helper()
	mem := container.NewAllowance(2 * Plenty)
	mem.SpillTo(spill.NewCache(0).On(new(spilltest.Disk).Scratch, errors.New("scratch")), Plenty)
	_ = mem.Take(Plenty) // It fits, and leaves no raster room to be whole.
	p, err := f.Split(container.InMemory(file), container.Options{Spill: true}, mem)
	if err != nil {
		t.Fatalf("Split in bands: %v", err)
	}
	SameRasters(t, p.Rasters, want.Rasters)
	var out bytes.Buffer
	if err := f.Join(&out, p, mem); err != nil || !bytes.Equal(out.Bytes(), file) || !bytes.Equal(p.Rest, want.Rest) {
		t.Fatalf("in bands the rest or the file differs: %v", err)
	}
}

// exact returns Split's error, and fails the test for any other.
func exact(t testing.TB, f container.Format, file []byte, limit int64) (*container.Parts, error) {
	t.Helper()
	mem := container.NewAllowance(limit)
	p, err := f.Split(container.InMemory(file), container.Options{}, mem)
	if err != nil {
		return nil, err
	}
	if p.Lossy {
		t.Fatal("the parts are lossy, unasked")
	}
	if got := join(t, f, p, mem.Taken()); !bytes.Equal(got, file) {
		t.Fatalf("Join wrote %d bytes that differ from the file's %d", len(got), len(file))
	}
	return p, nil
}

// join allows what Split has taken, less the rasters.
func join(t testing.TB, f container.Format, p *container.Parts, limit int64) []byte {
	t.Helper()
	for _, r := range p.Rasters {
		limit -= r.Bytes()
		for i := range int(r.Samples()) {
			if int(r.At(i)) > r.Max() {
				t.Fatalf("sample %d is %d, at a depth of %d", i, r.At(i), r.Depth)
			}
		}
	}
	var out bytes.Buffer
	if err := f.Join(&out, p, container.NewAllowance(limit)); err != nil {
		t.Fatalf("Join: %v", err)
	}
	return out.Bytes()
}

// Lossy requires lossy parts of file, changes their samples as a codec may, and
// checks that the joined file splits into the same. It returns both.
func Lossy(t testing.TB, f container.Format, file []byte) (*container.Parts, []byte) {
	t.Helper()
	p, joined, err := lossy(t, f, file, Plenty)
	if err != nil {
		t.Fatalf("Split: %v", err)
	}
	if !p.Lossy {
		t.Fatal("the parts are not lossy")
	}
	return p, joined
}

func lossy(t testing.TB, f container.Format, file []byte, limit int64) (*container.Parts, []byte, error) {
	t.Helper()
	mem := container.NewAllowance(limit)
	p, err := f.Split(container.InMemory(file), container.Options{Lossy: true}, mem)
	if err != nil {
		return nil, nil, err
	}
	if !p.Lossy {
		if !bytes.Equal(join(t, f, p, mem.Taken()), file) {
			t.Fatal("the parts are not lossy, yet Join wrote other bytes")
		}
		return p, file, nil
	}
	for _, r := range p.Rasters {
		disturb(r)
	}
	joined := join(t, f, p, mem.Taken())
	if n, is := f.(nested); is {
		f = n.outer // a receiver looks for no pictures inside a lossy file
	}
	again, err := Split(f, joined, true)
	if err != nil {
		t.Fatalf("Split of the joined file: %v", err)
	}
	SameRasters(t, again.Rasters, p.Rasters)
	return p, joined, nil
}

// disturb swaps samples within each channel that may change, which keeps them in its range.
func disturb(r *container.Raster) {
	rng := rand.New(rand.NewPCG(1, 2))
	pixels := r.Width * r.Height
	for c := range r.Channels {
		for n := 0; r.Keep>>c&1 == 0 && n < pixels/4+1; n++ {
			i, j := rng.IntN(pixels)*r.Channels+c, rng.IntN(pixels)*r.Channels+c
			a, b := r.At(i), r.At(j)
			r.Set(i, b)
			r.Set(j, a)
		}
	}
}

// SameRasters requires equal shapes and samples.
func SameRasters(t testing.TB, got, want []*container.Raster) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d rasters, want %d", len(got), len(want))
	}
	for i, g := range got {
		if g.Shape != want[i].Shape {
			t.Fatalf("raster %d is %+v, want %+v", i, g.Shape, want[i].Shape)
		}
		for y := range g.Height {
			if a, b := g.Row(y), want[i].Row(y); !slices.Equal(a.Pix8, b.Pix8) || !slices.Equal(a.Pix16, b.Pix16) {
				t.Fatalf("raster %d (%+v) has other samples", i, g.Shape)
			}
		}
	}
}

// Huge requires that a small file which declares a huge image is refused
// without allocating it.
func Huge(t testing.TB, f container.Format, file []byte) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Split(f, file, false)
	runtime.ReadMemStats(&after)
	if err == nil {
		t.Fatal("the file was split")
	}
	if n := after.TotalAlloc - before.TotalAlloc; n > 4<<20 {
		t.Fatalf("Split allocated %d bytes before it said: %v", n, err)
	}
}

// Frugal requires that Split reports each allowance that is too small for file
// as such, so that the codec knows to ask for more.
func Frugal(t testing.TB, f container.Format, file []byte) {
	t.Helper()
	for limit := int64(0); ; {
		_, err := f.Split(container.InMemory(file), container.Options{}, container.NewAllowance(limit))
		if err == nil {
			if limit == 0 {
				t.Fatal("Split took no memory")
			}
			return
		}
		var tooLarge *container.TooLargeError
		if !errors.As(err, &tooLarge) || tooLarge.Need <= limit {
			t.Fatalf("with %d bytes allowed: %v", limit, err)
		}
		limit = tooLarge.Need
	}
}
