package codec_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

func TestAnImageBeyondTheBudgetGoesAsBytes(t *testing.T) {
	file, small := scan(colourPage), codec.NewBudget(1<<20)
	if _, sent := encode(t, file, codec.EncodeOptions{Budget: small}); sent.Route != codec.RouteBytes || !strings.Contains(sent.Reason, "memory") {
		t.Errorf("it went as %s, because %q", sent.Route, sent.Reason)
	}
	frames, _ := encode(t, file, codec.EncodeOptions{})
	for _, opt := range []codec.DecodeOptions{{Budget: small}, {MaxSize: 1000}} {
		if _, _, err := tryDecode(t, frames, opt); !errors.Is(err, codec.ErrTooLarge) {
			t.Errorf("%+v: got %v, want ErrTooLarge", opt, err)
		}
	}
}

func TestCallsWaitForTheBudgetAndAllFinish(t *testing.T) {
	file := scan(colourPage)
	synctest.Test(t, func(t *testing.T) {
		// It has room for one of these at a time.
		budget := codec.NewBudget(6 << 20)
		gate, inside := make(chan struct{}), make(chan string, 8)
		var all sync.WaitGroup
		for range cap(inside) {
			all.Go(func() {
				enter := sync.OnceFunc(func() { inside <- ""; <-gate })
				result, err := codec.Encode(t.Context(), container.InMemory(file), codec.EncodeOptions{Budget: budget}, func(codec.Frame) error { enter(); return nil })
				if err != nil || result.Route != "pnm" {
					t.Errorf("got %+v, %v", result, err)
					return
				}
				result.Close()
			})
		}
		if synctest.Wait(); len(inside) != 1 {
			t.Errorf("%d calls run at once", len(inside))
		}
		close(gate)
		all.Wait()
	})
}

func TestFailedCallsGiveTheBudgetBack(t *testing.T) {
	file := scan(colourPage)
	frames, _ := encode(t, file, codec.EncodeOptions{})
	synctest.Test(t, func(t *testing.T) {
		budget := codec.NewBudget(6 << 20)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for range 3 {
			for ctx, want := range map[context.Context]error{t.Context(): io.ErrClosedPipe, cancelled: context.Canceled} {
				_, err := codec.Encode(ctx, container.InMemory(file), codec.EncodeOptions{Budget: budget}, func(codec.Frame) error { return io.ErrClosedPipe })
				if !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			}
			if _, _, err := tryDecode(t, frames[:3], codec.DecodeOptions{Budget: budget}); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("got %v, want the reader's error", err)
			}
		}
	})
}

func TestAForgedHeadAllocatesNothing(t *testing.T) {
	id := codec.Embedded().ID()
	for name, numbers := range map[string][]uint64{
		"raster":    {0, 0, 0, 0, 0, 1, 1 << 18, 1 << 18, 4, 16},
		"container": {0, 0, 1 << 39, 0, 0, 0},
		"rest":      {0, 0, 0, 1 << 39, 0, 0},
		"coded":     {0, 0, 0, 0, 1 << 39, 0},
	} {
		head := append([]byte("\x01\x09\x03pnm"), id[:]...)
		for _, n := range numbers {
			head = binary.AppendUvarint(head, n)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := tryDecode(t, []codec.Frame{{Kind: codec.KindHead, Data: head}}, codec.DecodeOptions{})
		runtime.ReadMemStats(&after)
		if grown := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, codec.ErrTooLarge) || grown > 1<<20 {
			t.Errorf("a huge %s: %v, after %d bytes", name, err, grown)
		}
	}
}

func TestAChunkCannotUnpackPastItsSize(t *testing.T) {
	// Each of these zstd frames is one block that repeats a byte 128 Ki times.
	bomb := bytes.Repeat([]byte("\x28\xb5\x2f\xfd\x00\x38\x03\x00\x10\x00"), 6000)
	frames := []codec.Frame{
		{Kind: codec.KindHead, Data: []byte("\x01\x80\x80\x40\x05bytes")},
		{Kind: codec.KindBytes, Data: append(binary.AppendUvarint(nil, uint64(len(bomb))), bomb...)},
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := tryDecode(t, frames, codec.DecodeOptions{})
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, codec.ErrCorrupt) || grown > 16<<20 {
		t.Errorf("got %v, after %d bytes", err, grown)
	}
	frames[1].Data = append([]byte{80}, bomb[:80]...)
	if file, _, err := tryDecode(t, frames, codec.DecodeOptions{}); len(file) != 1<<20 {
		t.Errorf("eight of the frames give %d bytes: %v", len(file), err)
	}
}

// flatten puts each frame behind its kind and length, so that a fuzzer can work on a stream.
func flatten(frames []codec.Frame) (flat []byte) {
	for _, f := range frames {
		flat = append(binary.BigEndian.AppendUint32(flat, uint32(f.Kind)<<24|uint32(len(f.Data))), f.Data...)
	}
	return flat
}

func unflatten(flat []byte) (frames []codec.Frame) {
	for len(flat) >= 4 {
		n := min(int(binary.BigEndian.Uint32(flat)&0xffffff), len(flat)-4)
		frames, flat = append(frames, codec.Frame{Kind: codec.Kind(flat[0]), Data: flat[4 : 4+n]}), flat[4+n:]
	}
	return frames
}

func seedStreams(t testing.TB) (streams [][]byte) {
	small := container.Shape{Width: 40, Height: 36, Channels: 3, Depth: 8}
	for _, file := range [][]byte{
		scan(small), scan(container.Shape{Width: 40, Height: 36, Channels: 1, Depth: 16}), []byte("just bytes"),
		screen(container.Shape{Width: 90, Height: 70, Channels: 3, Depth: 8}),
		netpbm(small, func(x, y, c int) int { return (x*x + y*y*3) / 99 % 5 * (20 + 9*c) }),
		netpbm(small, func(x, y, _ int) int { return (x*x + y*y*3) / 99 % 2 }),
	} {
		for fidelity := range codec.Latent + 1 {
			frames, _ := encode(t, file, codec.EncodeOptions{Quality: codec.Quality{Fidelity: fidelity, MaxError: 2}})
			streams = append(streams, flatten(frames))
		}
	}
	for _, name := range []string{"no-data.tif.bounded", "scan.pdf.exact", "thermal.jpg.exact"} {
		stream, err := os.ReadFile("testdata/golden/" + name + ".stream")
		if err != nil {
			t.Fatal(err)
		}
		streams = append(streams, stream)
	}
	return streams
}

// decodeForged lets a stream be refused or taken, and goes on as a receiver would.
func decodeForged(t *testing.T, flat []byte) (refused bool) {
	opt := codec.DecodeOptions{Budget: codec.NewBudget(5 << 20), MaxSize: 1 << 20}
	if _, err := codec.Preview(t.Context(), from(unflatten(flat)), opt); errors.Is(err, codec.ErrInternal) {
		t.Fatal(err)
	}
	file, result, err := tryDecode(t, unflatten(flat), opt)
	if err != nil && strings.Contains(err.Error(), "internal fault") {
		t.Fatal(err)
	}
	if err == nil && result.Content(io.Discard, container.InMemory(file)) == nil {
		if _, err := result.Sample([32]byte{}, container.InMemory(file)); err != nil {
			t.Fatal(err)
		}
	}
	return err != nil
}

func TestDamagedStreamsAreRefusedWithoutPanic(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	var tried, refused int
	for _, stream := range seedStreams(t) {
		for range 25 {
			forged := slices.Clone(stream)
			forged[rng.IntN(len(forged)>>rng.IntN(4))] ^= 1 << rng.IntN(8)
			if tried++; decodeForged(t, forged) {
				refused++
			}
		}
		if !decodeForged(t, stream[:len(stream)-1]) {
			t.Error("a stream that is cut short was taken")
		}
	}
	if refused < tried/3 {
		t.Errorf("only %d of %d were refused", refused, tried)
	}
}

func FuzzDecode(f *testing.F) {
	for _, stream := range seedStreams(f) {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, flat []byte) { decodeForged(t, flat) })
}

func TestAStreamNamesItsModel(t *testing.T) {
	weights := codec.Embedded().Weights()
	weights.Residual[0].Layers[2].Bias[1] += 1000
	other, err := weights.Model()
	if err != nil || other.ID() == codec.Embedded().ID() {
		t.Fatalf("other weights give %v", err)
	}
	file := scan(colourPage)
	frames, _ := encode(t, file, codec.EncodeOptions{Model: other})
	if _, _, err := tryDecode(t, frames, codec.DecodeOptions{}); !errors.Is(err, codec.ErrUnknownModel) {
		t.Errorf("got %v, want ErrUnknownModel", err)
	}
	if got, _, err := tryDecode(t, frames, codec.DecodeOptions{Models: func(codec.ModelID) *codec.Model { return other }}); !bytes.Equal(got, file) {
		t.Errorf("the file differs: %v", err)
	}
}

func TestBadModelFilesNameTheirFault(t *testing.T) {
	good := codec.Embedded().Bytes()
	changed := func(at int) []byte { b := slices.Clone(good); b[at] += 40; return b }
	for want, file := range map[string][]byte{
		"not a model": []byte("P5\n"), "version 41": changed(12), "cut short": good[:len(good)-1],
		"after its end": append(slices.Clone(good), 0), "does not add up": changed(len(good) - 2), "wrong shape": changed(13),
	} {
		if _, err := codec.ParseModel(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzParseModel writes over a part of a good model. Whatever weights are taken
// must still lose nothing.
func FuzzParseModel(f *testing.F) {
	good, file := codec.Embedded().Bytes(), scan(container.Shape{Width: 40, Height: 36, Channels: 3, Depth: 8})
	for _, at := range []uint32{0, 13, 400_000, 920_000} {
		f.Add(at, []byte{0, 0x80, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		weights := slices.Clone(good)
		copy(weights[at%uint32(len(weights)):], patch)
		m, err := codec.ParseModel(weights)
		if err != nil {
			return
		}
		frames, _ := encode(t, file, codec.EncodeOptions{Model: m})
		if got, _, err := tryDecode(t, frames, codec.DecodeOptions{Models: func(codec.ModelID) *codec.Model { return m }}); !bytes.Equal(got, file) {
			t.Errorf("the file differs: %v", err)
		}
	})
}
