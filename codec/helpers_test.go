package codec_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/containertest"
)

func encode(t testing.TB, file []byte, opt codec.EncodeOptions) (frames []codec.Frame, result *codec.Result) {
	t.Helper()
	result, err := codec.Encode(t.Context(), container.InMemory(file), opt, func(f codec.Frame) error {
		if len(f.Data) == 0 || len(f.Data) > codec.MaxFrame {
			t.Errorf("a frame holds %d bytes", len(f.Data))
		}
		frames = append(frames, f)
		return nil
	})
	if err != nil {
		t.Fatalf("Encode: %v", err)
	}
	return frames, result
}

func tryDecode(t testing.TB, frames []codec.Frame, opt codec.DecodeOptions) ([]byte, *codec.Result, error) {
	var out bytes.Buffer
	result, err := codec.Decode(t.Context(), &out, func() (f codec.Frame, err error) {
		if len(frames) == 0 {
			return f, io.ErrUnexpectedEOF
		}
		f, frames = frames[0], frames[1:]
		return f, nil
	}, opt)
	if err == nil && len(frames) > 0 {
		err = fmt.Errorf("%d frames were left unread", len(frames))
	}
	return out.Bytes(), result, err
}

func decode(t testing.TB, frames []codec.Frame) ([]byte, *codec.Result) {
	t.Helper()
	file, result, err := tryDecode(t, frames, codec.DecodeOptions{})
	if err != nil {
		t.Fatalf("Decode: %v", err)
	}
	return file, result
}

func streamSize(frames []codec.Frame) (n int) {
	for _, f := range frames {
		n += len(f.Data)
	}
	return n
}

func rasterOf(t testing.TB, file []byte) *container.Raster {
	t.Helper()
	_, parts, err := codec.Split(container.InMemory(file), true, container.NewAllowance(containertest.Plenty))
	if err != nil {
		t.Fatalf("Split: %v", err)
	}
	return parts.Rasters[0]
}

// netpbm writes a PGM or a PPM whose samples come from at.
func netpbm(s container.Shape, at func(x, y, c int) int) []byte {
	file := fmt.Appendf(nil, "P%d\n# made for a test\n%d %d\n%d\n", 5+s.Channels/3, s.Width, s.Height, s.Max())
	for i := range int(s.Samples()) {
		v := min(max(at(i/s.Channels%s.Width, i/s.Channels/s.Width, i%s.Channels), 0), s.Max())
		if s.Depth > 8 {
			file = append(file, byte(v>>8))
		}
		file = append(file, byte(v))
	}
	return file
}

// scan is a grainy, unevenly lit page with strokes in its upper half. It uses
// integers alone, so it is the same on every machine.
func scan(s container.Shape) []byte {
	rng := rand.NewPCG(1, 2)
	return netpbm(s, func(x, y, c int) int {
		v := 200 - 8*c + (x+2*y)/24%30 + int(rng.Uint64()%5)
		if y < s.Height/2 && y%20 > 8 && (x*x/7+y/3)%11 < 2 {
			v -= 120 + x%7*5
		}
		return v * s.Max() / 255
	})
}

// screen is lines of 12 made-up letters with coloured fringes, as a program would draw them.
func screen(s container.Shape) []byte {
	rng := rand.New(rand.NewPCG(5, 6))
	letters, text := containertest.Noise(rng, 12*6*9*3), containertest.Noise(rng, s.Width*s.Height/6)
	return netpbm(s, func(x, y, c int) int {
		if letter := int(text[y/14*s.Width/7+x/7]) % 16; letter < 12 && x%7 < 6 && y%14 < 9 {
			return int(letters[((letter*9+y%14)*6+x%7)*3+c]) * s.Max() / 255
		}
		return s.Max()
	})
}

func worstError(a, b *container.Raster, counts func(x, y int) bool) (worst int) {
	for i := range int(a.Samples()) {
		if d := int(a.At(i)) - int(b.At(i)); counts == nil || counts(i/a.Channels%a.Width, i/a.Channels/a.Width) {
			worst = max(worst, d, -d)
		}
	}
	return worst
}
