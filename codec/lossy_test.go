package codec_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

func lossy(f codec.Fidelity, maxError int) codec.EncodeOptions {
	return codec.EncodeOptions{Quality: codec.Quality{Fidelity: f, MaxError: maxError}}
}

func TestBoundedIsNoDearerThanExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	level := func(x, y int) int { return 40 + (x+y)/3%150 + rng.IntN(4) }
	deep := container.Shape{Width: 120, Height: 100, Channels: 1, Depth: 16}
	colours := container.Shape{Width: 200, Height: 150, Channels: 3, Depth: 8}
	var index int
	for name, file := range map[string][]byte{
		"8 bits in 16":          netpbm(deep, func(x, y, _ int) int { return 257 * level(x, y) }),
		"12 bits in 16":         netpbm(deep, func(x, y, _ int) int { return 16 * level(x, y) }),
		"a gamma curve":         netpbm(deep, func(x, y, _ int) int { return int(65535 * math.Pow(float64(level(x, y))/255, 2.2)) }),
		"taller than its trial": netpbm(container.Shape{Width: 60, Height: 400, Channels: 1, Depth: 16}, func(x, y, _ int) int { return 64 * level(x, y) }),
		"a ramp":                netpbm(deep, func(x, y, _ int) int { return 3*x + 5*y }),
		"a screen":              screen(colours),
		"false colours": netpbm(colours, func(x, y, c int) int {
			if c == 0 {
				index = level(x, y)
			}
			return index * (37 + 54*c) % 256
		}),
	} {
		exact, _ := encode(t, file, codec.EncodeOptions{})
		for _, opt := range []codec.EncodeOptions{lossy(codec.Bounded, 1), lossy(codec.Bounded, 4), lossy(codec.Bounded, 40)} {
			frames, _ := encode(t, file, opt)
			got, _ := decode(t, frames)
			if worst := worstError(rasterOf(t, file), rasterOf(t, got), nil); streamSize(frames) > streamSize(exact) || worst > opt.MaxError {
				t.Errorf("%s, %+v: %d bytes against %d, and an error of %d", name, opt.Quality, streamSize(frames), streamSize(exact), worst)
			}
		}
	}
}

// heights returns a TIFF of 16-bit samples, a third of which are GDAL's noData.
// The others lie between two values.
func heights(signed bool, noData, low, high int) (file []byte, missing []bool) {
	const side, count = 64, 8
	le, rng, text := binary.LittleEndian, rand.New(rand.NewPCG(1, 1)), fmt.Sprintf("%d\x00\x00\x00\x00", noData)
	const values = 8 + 2 + 12*count + 4
	file = le.AppendUint16([]byte("II*\x00\x08\x00\x00\x00"), count)
	for _, f := range [count][4]int{
		{256, 4, 1, side}, {257, 4, 1, side}, {258, 4, 1, 16}, {262, 4, 1, 1}, {273, 4, 1, values + len(text)}, {279, 4, 1, 2 * side * side},
		{339, 4, 1, map[bool]int{false: 1, true: 2}[signed]}, {42113, 2, len(text), values},
	} {
		file = le.AppendUint32(le.AppendUint32(le.AppendUint16(le.AppendUint16(file, uint16(f[0])), uint16(f[1])), uint32(f[2])), uint32(f[3]))
	}
	file = append(le.AppendUint32(file, 0), text...)
	for i := range side * side {
		v := min(low+(high-low)*(i%side)/side+rng.IntN(24), high)
		if (i%side/5+i/side/7)%3 == 0 {
			v = noData
		}
		file, missing = le.AppendUint16(file, uint16(v)), append(missing, v == noData)
	}
	return file, missing
}

func TestNoFidelityMovesASampleToOrFromNoData(t *testing.T) {
	for _, c := range []struct {
		signed            bool
		noData, low, high int
	}{{true, -9999, 200, 500}, {true, 0, -100, 100}, {false, 0, 1, 300}, {false, 65535, 0, 300}, {true, -32768, -50, 250}} {
		file, missing := heights(c.signed, c.noData, c.low, c.high)
		exact, _ := encode(t, file, codec.EncodeOptions{})
		for _, opt := range []codec.EncodeOptions{lossy(codec.Bounded, 4), lossy(codec.Text, 4), lossy(codec.Latent, 4)} {
			for opt.Version = 1; opt.Version <= codec.Version; opt.Version++ {
				frames, sent := encode(t, file, opt)
				got, arrived := decode(t, frames)
				for i, want := range missing {
					if v := binary.LittleEndian.Uint16(got[len(got)-2*(len(missing)-i):]); (v == uint16(c.noData)) != want {
						t.Fatalf("%+v, %+v: sample %d is %d", c, opt, i, int16(v))
					}
				}
				var a, b bytes.Buffer
				if sent.Content(&a, container.InMemory(file)) != nil || arrived.Content(&b, container.InMemory(got)) != nil || !bytes.Equal(a.Bytes(), b.Bytes()) {
					t.Errorf("%+v, %+v: the two ends have other content", c, opt)
				}
				if int(frames[0].Data[0]) > opt.Version || worstError(rasterOf(t, file), rasterOf(t, got), nil) > 4 {
					t.Errorf("%+v, %+v: the stream is too new, or a sample too far off", c, opt)
				}
				if opt.Fidelity == codec.Bounded && opt.Version > 1 && streamSize(frames) > streamSize(exact)*3/4 {
					t.Errorf("%+v: %d bytes against %d", c, streamSize(frames), streamSize(exact))
				}
			}
		}
	}
}
