package reflate

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	fastzlib "github.com/klauspost/compress/zlib"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
)

// sample returns bytes like a filtered scan's: small values, runs, repeats from
// near and far, and a stretch that cannot be compressed.
func sample(size int) []byte {
	state := uint32(1)
	next := func(n int) int {
		state = state*1664525 + 1013904223
		return int(state>>8) % n
	}
	var b []byte
	for len(b) < size {
		kind, n, from := next(40), 1+next(1<<next(10)), len(b)-1-next(1<<next(17))
		for i := range n {
			switch {
			case size/2 < len(b) && len(b) < size*3/4:
				b = append(b, byte(next(1<<16)>>8))
			case kind == 0:
				b = append(b, 0)
			case kind < 8 && from >= 0:
				b = append(b, b[from+i])
			default:
				b = append(b, byte(next(7)+next(5)-5))
			}
		}
	}
	return b[:size]
}

func stream(deflated, plain []byte) Stream {
	return Stream{
		Deflated: func() io.Reader { return bytes.NewReader(deflated) },
		Plain:    func() io.Reader { return bytes.NewReader(plain) },
		Size:     int64(len(deflated)),
	}
}

func record(streams ...Stream) ([]byte, error) { return Record(streams, container.NewAllowance(1<<20)) }

func rebuild(recipe []byte, plains ...[]byte) ([]byte, error) {
	r, err := NewRebuilder(recipe)
	var out bytes.Buffer
	for _, plain := range plains {
		if err == nil {
			err = r.Next(&out, bytes.NewReader(plain))
		}
	}
	return out.Bytes(), err
}

// deflate flushes after each chunk of bytes.
func deflate(plain []byte, fast bool, level, chunk int) []byte {
	var out bytes.Buffer
	var z interface {
		io.WriteCloser
		Flush() error
	}
	if z, _ = zlib.NewWriterLevel(&out, level); fast {
		z, _ = fastzlib.NewWriterLevel(&out, level)
	}
	for ; len(plain) > chunk; plain = plain[chunk:] {
		_, _ = z.Write(plain[:chunk])
		_ = z.Flush()
	}
	_, _ = z.Write(plain)
	_ = z.Close()
	return out.Bytes()
}

// The streams are from other libraries. Their recipes also fix the format, on every architecture.
func TestGoldenStreams(t *testing.T) {
	vectors, err := os.ReadFile("testdata/vectors.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(vectors)) {
		if line[0] == '#' {
			continue
		}
		var name, sum string
		var size int
		var recipe []byte
		if _, err := fmt.Sscanf(line, "%s %d %s %x", &name, &size, &sum, &recipe); err != nil {
			t.Fatal(err)
		}
		plain := sample(size)
		deflated, err := rebuild(recipe, plain)
		if got := sha256.Sum256(deflated); err != nil || hex.EncodeToString(got[:8]) != sum {
			t.Errorf("%s: the stream is not the library's: %v", name, err)
		} else if again, err := record(stream(deflated, plain)); !bytes.Equal(again, recipe) {
			t.Errorf("%s: the recipe is now %x: %v", name, again, err)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	all := sample(400_000)
	for range 30 {
		fast, level, chunk := rng.IntN(2) == 0, rng.IntN(12)-2, 1000<<rng.IntN(12)
		var streams []Stream
		var plains [][]byte
		var want []byte
		for range 1 + rng.IntN(3) {
			plain := all[rng.IntN(140_000):][:rng.IntN(1<<(1+rng.IntN(18)))]
			deflated := append(deflate(plain, fast, level, chunk), "trailer"[:rng.IntN(2)*7]...)
			streams, plains, want = append(streams, stream(deflated, plain)), append(plains, plain), append(want, deflated...)
		}
		recipe, err := record(streams...)
		if err != nil {
			t.Fatalf("level %d, fast %v: %v", level, fast, err)
		}
		if got, err := rebuild(recipe, plains...); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("level %d, fast %v: the rebuilt streams differ: %v", level, fast, err)
		}
	}
}

// oneBlock writes tokens as a single block with the fixed codes.
func oneBlock(t *testing.T, tokens []token) (deflated, plain []byte) {
	t.Helper()
	w := new(writer)
	w.bits(0x0178, 16)
	if err := w.write(&piece{opens: true, closes: true, last: true, kind: fixed, tokens: tokens}); err != nil {
		t.Fatal(err)
	}
	w.align()
	plain, err := io.ReadAll(flate.NewReader(bytes.NewReader(w.out[2:])))
	if err != nil {
		t.Fatal(err)
	}
	return w.out, plain
}

func TestBlocksLongerThanAPiece(t *testing.T) {
	for _, n := range []int{maxPiece - 1, maxPiece, 2*maxPiece + 1} {
		var tokens []token
		for _, b := range sample(n) {
			tokens = append(tokens, token(b))
		}
		deflated, plain := oneBlock(t, tokens)
		recipe, err := record(stream(deflated, plain))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := rebuild(recipe, plain); err != nil || !bytes.Equal(got, deflated) {
			t.Errorf("%d tokens: the rebuilt stream differs: %v", n, err)
		}
	}
}

func TestWhimsicalDeflaterIsDeclined(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	tokens := []token{0}
	for i := range 3000 {
		tokens = append(tokens, match(3+rng.IntN(20), 1+rng.IntN(i+1)))
	}
	if _, err := record(stream(oneBlock(t, tokens))); !errors.Is(err, errCostly) {
		t.Errorf("Record says %v", err)
	}
}

func TestOtherPlainBytesAreNoticed(t *testing.T) {
	plain := sample(5000)
	changed := bytes.Clone(plain)
	changed[1234]++
	for _, level := range []int{zlib.NoCompression, zlib.DefaultCompression} {
		for _, wrong := range [][]byte{plain[:4999], append(plain[:5000:5000], 0), changed} {
			if _, err := record(stream(deflate(plain, false, level, 5000), wrong)); !errors.Is(err, errMisfit) {
				t.Errorf("level %d: Record says %v", level, err)
			}
		}
	}
}

func TestEndlessEmptyBlocksAreCutOff(t *testing.T) {
	m, out := new(model), entropy.NewBitEncoder()
	if err := m.begin(writingTo(out), settings{huffmanOnly, 15, 15}); err != nil {
		t.Fatal(err)
	}
	if _, err := m.startStream(strings.NewReader("x"), 0); err != nil {
		t.Fatal(err)
	}
	for range 100_000 {
		_ = m.piece(&piece{opens: true, closes: true, kind: fixed})
	}
	if got, err := rebuild(out.Finish(), []byte("x")); !errors.Is(err, errTooSlow) || len(got) > 1000 {
		t.Errorf("%d bytes were written before: %v", len(got), err)
	}
}

// FuzzRecord takes its input both as a stream and as a forged recipe.
func FuzzRecord(f *testing.F) {
	for level := -2; level <= 9; level++ {
		f.Add(deflate(sample(300+40*level), level%2 == 0, level, 400))
	}
	other := sample(2000)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = rebuild(data, other, other[:100]) // it may well succeed

		// The checksum is left unread, or hardly any mutation would count.
		plain, _ := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(data[min(2, len(data)):])), 1<<18))
		recipe, err := record(stream(data, plain))
		if err != nil {
			return
		}
		if got, err := rebuild(recipe, plain); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("the rebuilt stream differs: %v", err)
		}
	})
}
