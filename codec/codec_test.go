package codec_test

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/containertest"
)

var colourPage = container.Shape{Width: 200, Height: 150, Channels: 3, Depth: 8}

func TestFilesArriveExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	grey := func(w, h, depth int) container.Shape {
		return container.Shape{Width: w, Height: h, Channels: 1, Depth: depth}
	}
	tile, dots := containertest.Noise(rng, 200), containertest.Noise(rng, 200*150)
	for name, c := range map[string]struct {
		file  []byte
		route string
		most  int // bytes, if fewer than the file's matter
	}{
		"empty":        {nil, codec.RouteBytes, 10},
		"prose":        {bytes.Repeat([]byte("no image here "), 200_000), codec.RouteBytes, 1000},
		"noise":        {containertest.Noise(rng, 1<<20+5), codec.RouteBytes, 1<<20 + 30},
		"one pixel":    {scan(grey(1, 1, 8)), codec.RouteBytes, 50},
		"cut short":    {scan(colourPage)[:5000], codec.RouteBytes, 0},
		"wallpaper":    {netpbm(grey(200, 200, 8), func(x, y, _ int) int { return int(dots[y%60*200+x]) }), codec.RouteBytes, 12_400},
		"colour":       {scan(colourPage), "pnm", 40_000},
		"several":      {scan(grey(1100, 270, 8)), "pnm", 130_000},
		"screen":       {screen(container.Shape{Width: 2100, Height: 300, Channels: 3, Depth: 8}), "pnm", 14_000},
		"deep screen":  {screen(grey(300, 300, 16)), "pnm", 2800},
		"one row":      {scan(grey(3000, 1, 16)), "pnm", 0},
		"one column":   {scan(grey(1, 3000, 16)), "pnm", 0},
		"two columns":  {scan(grey(2, 3000, 16)), "pnm", 0},
		"blank":        {netpbm(grey(2000, 2000, 8), func(_, _, _ int) int { return 255 }), "pnm", 200},
		"bilevel":      {netpbm(grey(900, 900, 8), func(x, y, _ int) int { return (x*x + y*y) / 9000 % 2 * 255 }), "pnm", 900 * 900 / 8 / 6},
		"sparse":       {netpbm(grey(200, 200, 16), func(_, _, _ int) int { return 1000 * rng.IntN(8) }), "pnm", 200 * 200 * 7 / 16},
		"grey as RGB":  {netpbm(colourPage, func(x, y, _ int) int { return x/2 + int(tile[(x*y+x)%199])%4 }), "pnm", 11_000},
		"few colours":  {netpbm(colourPage, func(x, y, c int) int { return int(tile[int(dots[y*200+x])%16*3+c]) }), "pnm", 200 * 150 * 5 / 8},
		"full 16 bits": {netpbm(container.Shape{Width: 90, Height: 90, Channels: 3, Depth: 16}, func(x, y, c int) int { return (x+c)*900 - y*100 + rng.IntN(300) }), "pnm", 0},
	} {
		t.Run(name, func(t *testing.T) {
			frames, sent := encode(t, c.file, codec.EncodeOptions{})
			got, arrived := decode(t, frames)
			if !bytes.Equal(got, c.file) {
				t.Error("the file differs")
			}
			if sent.Route != c.route || arrived.Route != c.route || (sent.Reason != "") != (c.route == codec.RouteBytes) {
				t.Errorf("it went as %s (%s) and came as %s, want %s", sent.Route, sent.Reason, arrived.Route, c.route)
			}
			if c.most == 0 {
				c.most = len(c.file)
			}
			if n := streamSize(frames); n > c.most {
				t.Errorf("it takes %d bytes, want at most %d", n, c.most)
			}
		})
	}
}

// TestAnyImageKeepsItsPromise also holds the two ends to the same audit, which
// is what keeps an honest receiver from being evicted.
func TestAnyImageKeepsItsPromise(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	split := 0
	for i := range 60 {
		shape := container.Shape{Width: 20 + rng.IntN(90), Height: 20 + rng.IntN(70), Channels: 1 + 2*rng.IntN(2), Depth: 1 + rng.IntN(16)}
		original := containertest.Picture(rng, shape)
		file := netpbm(shape, func(x, y, c int) int { return int(original.At(original.Index(x, y, c))) })
		if i%5 == 0 {
			file = screen(shape)
		}
		opt := codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Fidelity(i % 4), MaxError: rng.IntN(7)}}
		frames, sent := encode(t, file, opt)
		got, arrived := decode(t, frames)
		if sent.Route != codec.RouteBytes {
			split++
		}
		if worst := worstError(rasterOf(t, file), rasterOf(t, got), nil); sent.Fidelity == codec.Exact && !bytes.Equal(got, file) ||
			sent.Fidelity != codec.Latent && worst > opt.MaxError {
			t.Fatalf("%+v at %v within %d: a sample is off by %d", shape, opt.Fidelity, opt.MaxError, worst)
		}
		var ours, theirs bytes.Buffer
		if sent.Content(&ours, container.InMemory(file)) != nil || arrived.Content(&theirs, container.InMemory(got)) != nil || !bytes.Equal(ours.Bytes(), theirs.Bytes()) {
			t.Fatalf("%+v at %v: the contents differ", shape, opt.Fidelity)
		}
		expected, _ := sent.Sample([32]byte{byte(i)}, container.InMemory(file))
		given, _ := arrived.Sample([32]byte{byte(i)}, container.InMemory(got))
		if len(given.Values) != codec.AuditSamples || !slices.Equal(given.Values, expected.Values) {
			t.Fatalf("%+v at %v: the samples differ", shape, opt.Fidelity)
		}
	}
	if split < 40 {
		t.Errorf("only %d images were coded as images", split)
	}
}

func TestTextStaysExactWhileTheRestMoves(t *testing.T) {
	file := scan(colourPage)
	frames, sent := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Text, MaxError: 4}})
	got, _ := decode(t, frames)
	a, b, mask := rasterOf(t, file), rasterOf(t, got), sent.TextMask()
	ink := func(x, y int) bool { return a.At(a.Index(x, y, 0)) < 150 }
	marked := func(x, y int) bool { return mask.GrayAt(x, y).Y > 0 }
	if inInk, inCells, all := worstError(a, b, ink), worstError(a, b, marked), worstError(a, b, nil); inInk != 0 || inCells != 0 || all != 4 {
		t.Errorf("the worst error is %d in ink, %d in text cells and %d in all; want 0, 0 and 4", inInk, inCells, all)
	}
}

func TestTheAuditFavoursText(t *testing.T) {
	// Only the first of 16 patches has ink, and only it has odd values.
	file := netpbm(container.Shape{Width: 128, Height: 128, Channels: 1, Depth: 8}, func(x, y, _ int) int {
		if v := 200 + (x*x+y*y*y)%7%2*2; x >= 32 || y >= 32 {
			return v
		}
		return 201 - (x*x+y)%5/4*150
	})
	_, sent := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Latent}})
	samples, err := sent.Sample([32]byte{}, container.InMemory(file))
	inText := 0
	for _, v := range samples.Original {
		inText += int(v % 2)
	}
	if err != nil || sent.Route != "pnm" || inText < codec.AuditSamples/2 || inText > codec.AuditSamples*3/4 {
		t.Errorf("%d samples lie in the text patch, by route %s: %v", inText, sent.Route, err)
	}
}

func TestNoFidelityChangesAlpha(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	m := image.NewNRGBA(image.Rect(0, 0, 90, 70))
	for i := range 90 * 70 {
		v := uint8(i%90 + rng.IntN(30))
		m.SetNRGBA(i%90, i/90, color.NRGBA{v, v + uint8(rng.IntN(9)), 255 - v, uint8(i/90 + rng.IntN(3))})
	}
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	for _, fidelity := range []codec.Fidelity{codec.Bounded, codec.Latent} {
		frames, sent := encode(t, file.Bytes(), codec.EncodeOptions{Quality: codec.Quality{Fidelity: fidelity, MaxError: 9}})
		data, _ := decode(t, frames)
		got, err := png.Decode(bytes.NewReader(data))
		if err != nil || sent.Fidelity != fidelity {
			t.Fatalf("%v went as %v: %v", fidelity, sent.Fidelity, err)
		}
		for i := 3; i < len(m.Pix); i += 4 {
			if got.(*image.NRGBA).Pix[i] != m.Pix[i] {
				t.Fatalf("%v changed alpha", fidelity)
			}
		}
	}
}

func TestLossyContentIsReadFromTheStoredFile(t *testing.T) {
	file := scan(colourPage)
	frames, sent := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: codec.Bounded, MaxError: 2}})
	got, arrived := decode(t, frames)
	got[len(got)-1] ^= 1
	var ours, theirs bytes.Buffer
	if sent.Content(&ours, container.InMemory(file)) != nil || arrived.Content(&theirs, container.InMemory(got)) != nil || bytes.Equal(ours.Bytes(), theirs.Bytes()) {
		t.Error("a bit that flipped on the disk does not show")
	}
}

func TestFramesDoNotDependOnTheCores(t *testing.T) {
	file := scan(container.Shape{Width: 601, Height: 601, Channels: 3, Depth: 8})
	file[len(file)-1] = 0 // a value that only the last stripe of a histogram sees
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one, _ := encode(t, file, codec.EncodeOptions{})
	runtime.GOMAXPROCS(4)
	if four, _ := encode(t, file, codec.EncodeOptions{}); !reflect.DeepEqual(one, four) {
		t.Error("the frames differ")
	}
}

func TestSettingsSendTheFileAsBytes(t *testing.T) {
	file := scan(colourPage)
	raw, result := encode(t, file, codec.EncodeOptions{Raw: true})
	if got, _ := decode(t, raw); streamSize(raw) < len(file) || !bytes.Equal(got, file) || !strings.Contains(result.Reason, "off") {
		t.Errorf("with coding off it takes %d of %d bytes, because %q", streamSize(raw), len(file), result.Reason)
	}
	packed, result := encode(t, file, codec.EncodeOptions{AsBytes: true, Quality: codec.Quality{Fidelity: codec.Latent}})
	if got, _ := decode(t, packed); streamSize(packed) >= len(file) || !bytes.Equal(got, file) || result.Fidelity != codec.Exact {
		t.Errorf("as bytes it takes %d of %d bytes, at %v", streamSize(packed), len(file), result.Fidelity)
	}
}
