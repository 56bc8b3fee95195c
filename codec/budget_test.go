package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/edged/edged/codec/container"
)

// ask starts a call that waits for n bytes, and reports later whether it has them.
func ask(t *testing.T, b *Budget, n int64) (s *share, granted func() bool) {
	s, done := newShare(b), make(chan error, 1)
	go func() { done <- s.await(t.Context(), n) }()
	synctest.Wait()
	return s, func() bool { synctest.Wait(); return len(done) == 1 }
}

func TestSmallCallsPassLargeOnesAndDoNotStarveThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(64 << 20)
		running, _ := ask(t, b, b.limit/2)
		waiting, largeGranted := ask(t, b, b.limit)
		_, mediumGranted := ask(t, b, b.limit/4)
		small, smallGranted := ask(t, b, 1<<20)
		if largeGranted() || mediumGranted() || !smallGranted() {
			t.Fatalf("granted: large %v, medium %v, small %v", largeGranted(), mediumGranted(), smallGranted())
		}
		if small.grow(b.limit / 4) {
			t.Error("a call that has passed another grew at its cost")
		}
		running.shrink(0)
		if _, another := ask(t, b, 1<<20); !largeGranted() || !another() || mediumGranted() {
			t.Errorf("beside a small call: large %v, medium %v, another small %v", largeGranted(), mediumGranted(), another())
		}
		if waiting.shrink(0); !mediumGranted() {
			t.Error("the last call is not served")
		}
	})
}

func TestRandomCallsStayWithinTheBudgetAndAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, done := NewBudget(1<<20), make(chan struct{})
		const calls = 200
		for i := range uint64(calls) {
			go func() {
				defer func() { done <- struct{}{} }()
				rng, s := rand.New(rand.NewPCG(i, 1)), newShare(b)
				defer s.shrink(0)
				size := func() int64 { return rng.Int64N(b.limit >> rng.IntN(8)) }
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if i%7 == 0 {
					go cancel()
				}
				for s.await(ctx, size()) == nil && rng.IntN(3) > 0 {
					s.grow(size())
					s.compute(runtime.Gosched)
					var held int64
					b.mu.Lock()
					for _, other := range b.shares {
						held += other.held
					}
					b.mu.Unlock()
					if held > b.limit+b.reserve {
						t.Errorf("%d bytes are held", held)
					}
				}
			}()
		}
		for range calls {
			<-done
		}
		if len(b.shares)+len(b.turns) > 0 {
			t.Errorf("%d shares and %d turns are left", len(b.shares), len(b.turns))
		}
	})
}

// A stalledFile stops in its first large read until the test ends.
type stalledFile struct {
	io.ReaderAt
	ctx context.Context
}

func (f stalledFile) ReadAt(p []byte, at int64) (int, error) {
	if at+int64(len(p)) > 64<<10 {
		<-f.ctx.Done()
	}
	return f.ReaderAt.ReadAt(p, at)
}

// grey returns a PGM of a ramp with so much noise.
func grey(width, height, noise int) []byte {
	rng, file := rand.NewPCG(1, 1), fmt.Appendf(nil, "P5 %d %d 255\n", width, height)
	for i := range width * height {
		file = append(file, byte(i%width+i/width)+byte(rng.Uint64()%uint64(noise)))
	}
	return file
}

func collect(ctx context.Context, file []byte, opt EncodeOptions) (frames []Frame, result *Result, err error) {
	result, err = Encode(ctx, container.InMemory(file), opt, func(f Frame) error {
		frames = append(frames, f)
		return nil
	})
	return frames, result, err
}

func replay(frames []Frame) func() (Frame, error) {
	return func() (f Frame, _ error) {
		f, frames = frames[0], frames[1:]
		return f, nil
	}
}

func TestASmallFileOvertakesLargeOnesThatAreBeingSplit(t *testing.T) {
	large := grey(2000, 2000, 1)
	synctest.Test(t, func(t *testing.T) {
		opt := EncodeOptions{Budget: NewBudget(DefaultBudget)}
		for range runtime.GOMAXPROCS(0) + 20 {
			file := io.NewSectionReader(stalledFile{bytes.NewReader(large), t.Context()}, 0, int64(len(large)))
			go func() { _, _ = EncodeImage(t.Context(), file, opt, func(Frame) error { return nil }) }()
		}
		synctest.Wait()
		// To wait here would be a deadlock, which synctest reports.
		frames, sent, err := collect(t.Context(), grey(160, 160, 9), opt)
		if err != nil || sent.Route != "pnm" {
			t.Fatalf("got %+v, %v", sent, err)
		}
		if _, err := Decode(t.Context(), io.Discard, replay(frames), DecodeOptions{Budget: opt.Budget}); err != nil {
			t.Error(err)
		}
	})
}

func TestGarbageIsCollectedBeforeItsMemoryIsGivenAgain(t *testing.T) {
	forced := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	b := NewBudget(64 << 20)
	var got []uint64
	for _, n := range append(slices.Repeat([]int64{1 << 20}, 5), 30<<20, 30<<20, 10<<20, 30<<20) {
		s, before := newShare(b), forced()
		s.grow(n)
		s.shrink(0)
		got = append(got, forced()-before)
	}
	if want := []uint64{0, 0, 0, 0, 0, 0, 1, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("collections: %v, want %v", got, want)
	}
}

func TestStartingIsForLargeImagesAndCanRefuse(t *testing.T) {
	refuse := func(int64) error { return io.ErrClosedPipe }
	if _, _, err := collect(t.Context(), grey(200, 200, 9), EncodeOptions{Starting: refuse}); err != nil {
		t.Errorf("a small image: %v", err)
	}
	if _, _, err := collect(t.Context(), grey(4000, 4000, 1), EncodeOptions{Starting: refuse}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a large image: %v", err)
	}
}

func TestAPanicInAWorkerIsAnError(t *testing.T) {
	file := grey(300, 300, 9)
	frames, _, err := collect(t.Context(), file, EncodeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	noAutoencoder, noResidual := *Embedded(), *Embedded()
	noAutoencoder.autoencoder, noResidual.residual = nil, nil
	for _, broken := range []*Model{&noAutoencoder, &noResidual} {
		b := NewBudget(DefaultBudget)
		_, err := EncodeImage(t.Context(), container.InMemory(file), EncodeOptions{Model: broken, Budget: b}, func(Frame) error { return nil })
		if _, asBytes := errors.AsType[*NotImageError](err); !asBytes || !errors.Is(err, ErrInternal) {
			t.Errorf("encoding: %v", err)
		}
		if len(b.shares)+len(b.turns) > 0 {
			t.Errorf("%d shares and %d turns are left", len(b.shares), len(b.turns))
		}
	}
	// The stream must name the broken model.
	noResidual.id[0]++
	frames[0].Data = bytes.Replace(frames[0].Data, Embedded().id[:], noResidual.id[:], 1)
	_, err = Decode(t.Context(), io.Discard, replay(frames), DecodeOptions{Models: func(ModelID) *Model { return &noResidual }})
	if !errors.Is(err, ErrCorrupt) || !bytes.Contains([]byte(err.Error()), []byte(ErrInternal.Error())) {
		t.Errorf("decoding: %v", err)
	}
}

func TestSlowCodingForLittleGainIsGivenUp(t *testing.T) {
	_, err := EncodeImage(t.Context(), container.InMemory(grey(2100, 2000, 256)), EncodeOptions{}, func(Frame) error { return nil })
	if !errors.Is(err, errLittleGain) {
		t.Errorf("noise: %v", err)
	}
	// Noise that fills only a part must not decide for the whole.
	file := grey(2100, 2000, 256)
	for i := len(file) / 2; i < len(file); i++ {
		file[i] = file[i]%4 + byte(i%2100)
	}
	_, parts, _ := Split(container.InMemory(file), false, container.NewAllowance(DefaultBudget))
	asBytes := estimateBytes(container.InMemory(file))
	if err := worthwhile(t.Context(), parts.Rasters, new(head).settings(Embedded()), func() int64 { return asBytes }); err != nil {
		t.Errorf("half noise: %v", err)
	}
}
