package codec_test

import (
	"bytes"
	"errors"
	"fmt"

	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

const goldenRunLength = 4

// goldenRuns draw the files only for -update. Otherwise those come from the
// streams, and the stored reference, which ends each run, vouches for them.
var goldenRuns = map[string]func(t testing.TB, n int) []byte{
	"jpeg": func(t testing.TB, n int) []byte {
		return snapshot(t, 1+n%3/2, n, container.Shape{Width: 80, Height: 48, Channels: 3, Depth: 8}, 60+5*n)
	},
	"colour": func(_ testing.TB, n int) []byte {
		return still(1, n, container.Shape{Width: 40, Height: 32, Channels: 3, Depth: 8})
	},
	"deep": func(_ testing.TB, n int) []byte {
		return still(1, n, container.Shape{Width: 40, Height: 32, Channels: 1, Depth: 9})
	},
	"page": func(_ testing.TB, n int) []byte {
		return dashboard(n, container.Shape{Width: 98, Height: 70, Channels: 1, Depth: 8})
	},
}

func goldenPath(run string, part any) string {
	return filepath.Join("testdata", "golden", "runs", fmt.Sprint(run, ".", part))
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func writeGoldenRun(t *testing.T, run string) {
	var l link
	err := os.MkdirAll(filepath.Dir(goldenPath(run, 0)), 0o750)
	for n := range goldenRunLength {
		err = errors.Join(err, os.WriteFile(goldenPath(run, n), flatten(l.send(t, goldenRuns[run](t, n))), 0o600))
	}
	if err := errors.Join(err, os.WriteFile(goldenPath(run, "reference"), stored(t, l.sender), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestGoldenRuns(t *testing.T) {
	for run := range goldenRuns {
		t.Run(run, func(t *testing.T) {
			if *update {
				writeGoldenRun(t, run)
			}
			var l link
			for n := range goldenRunLength {
				stream := readFile(t, goldenPath(run, n))
				file, _, err := tryDecode(t, unflatten(stream), l.options())
				if err != nil {
					t.Fatalf("stream %d: %v", n, err)
				}
				if !bytes.Equal(flatten(l.send(t, file)), stream) {
					t.Fatalf("the encoder gives another stream %d", n)
				}
				if plain, _ := encode(t, file, codec.EncodeOptions{}); n == goldenRunLength-1 && len(stream) > len(flatten(plain))*9/10 {
					t.Error("the run does not exercise its scene")
				}
			}
			if r, err := codec.ParseReference(readFile(t, goldenPath(run, "reference"))); err != nil || r.ID() != l.sender.ID() {
				t.Errorf("the stored reference is not what the run teaches: %v", err)
			}
		})
	}
}

// referencedSeeds returns streams that use references, and a way to decode them.
func referencedSeeds(t testing.TB) (streams [][]byte, opt codec.DecodeOptions) {
	known := map[codec.ReferenceID]*codec.Reference{}
	opt = codec.DecodeOptions{Learn: true, MaxSize: 1 << 20, References: func(id codec.ReferenceID) *codec.Reference { return known[id] }}
	for _, run := range []string{"jpeg", "colour", "deep", "page", "lossy"} {
		for n := range goldenRunLength {
			stream := readFile(t, goldenPath(run, n))
			_, result, err := tryDecode(t, unflatten(stream), opt)
			if err != nil {
				t.Fatal(err)
			}
			if known[result.Next.ID()] = result.Next; n > 0 {
				streams = append(streams, stream)
			}
		}
	}
	return streams, opt
}

// decodeReferenced accepts any refusal but a fault, and any file that teaches a sound reference.
func decodeReferenced(t *testing.T, flat []byte, opt codec.DecodeOptions) {
	opt.Budget = codec.NewBudget(16 << 20)
	if frames := unflatten(flat); frames != nil {
		codec.ReferenceOf(frames[0])
	}
	_, result, err := tryDecode(t, unflatten(flat), opt)
	if errors.Is(err, codec.ErrInternal) {
		t.Fatal(err)
	}
	if err == nil && result.Next != nil {
		if _, err := codec.ParseReference(stored(t, result.Next)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDamagedReferencedStreamsCauseNoFault(t *testing.T) {
	streams, opt := referencedSeeds(t)
	rng := rand.New(rand.NewPCG(2, 3))
	for i := range 600 {
		flat := slices.Clone(streams[i%len(streams)])
		flat[rng.IntN([]int{48, len(flat)}[rng.IntN(2)])%len(flat)] ^= 1 << rng.IntN(8)
		decodeReferenced(t, flat, opt)
	}
}

func FuzzDecodeReferenced(f *testing.F) {
	streams, opt := referencedSeeds(f)
	for _, stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, flat []byte) { decodeReferenced(t, flat, opt) })
}

func FuzzParseReference(f *testing.F) {
	for run := range goldenRuns {
		f.Add(readFile(f, goldenPath(run, "reference")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := codec.ParseReference(data); err == nil {
			(&link{sender: r, receiver: r}).send(t, still(1, 0, smallDeep))
		}
	})
}

// BenchmarkCorpusRuns codes each run of the corpus in turn, with references and
// without. It reports the bytes with them, and their speed as a share of that without.
func BenchmarkCorpusRuns(b *testing.B) {
	root := os.Getenv("EDGED_CORPUS")
	if root == "" {
		b.Skip("EDGED_CORPUS is not set")
	}
	runs, _ := filepath.Glob(filepath.Join(root, "sequences", "bench", "*"))
	for _, run := range runs {
		b.Run(filepath.Base(run), func(b *testing.B) {
			var with, without tally
			names, _ := filepath.Glob(filepath.Join(run, "*"))
			for b.Loop() {
				with.bytes, without.bytes, with.reference = 0, 0, nil
				for _, name := range names {
					file := readFile(b, name)
					with.add(b, file, true)
					without.add(b, file, false)
				}
			}
			b.ReportMetric(float64(with.bytes), "bytes")
			b.ReportMetric(float64(with.bytes)/float64(without.bytes), "of-alone")
			b.ReportMetric(without.encoding.Seconds()/with.encoding.Seconds(), "encode-speed")
			b.ReportMetric(without.decoding.Seconds()/with.decoding.Seconds(), "decode-speed")
			b.ReportMetric(float64(with.reference.Size()), "reference-bytes")
			b.ReportMetric(float64(len(stored(b, with.reference))), "stored-bytes")
		})
	}
}

type tally struct {
	reference          *codec.Reference
	bytes              int
	encoding, decoding time.Duration
}

func (t *tally) add(b *testing.B, file []byte, learn bool) {
	start := time.Now()
	frames, _ := encode(b, file, codec.EncodeOptions{Reference: t.reference, Learn: learn})
	encoded := time.Now()
	got, result, err := tryDecode(b, frames, codec.DecodeOptions{Learn: learn, References: func(codec.ReferenceID) *codec.Reference { return t.reference }})
	if err != nil || !bytes.Equal(got, file) {
		b.Fatalf("the file does not arrive: %v", err)
	}
	t.reference, t.bytes = result.Next, t.bytes+streamSize(frames)
	t.encoding, t.decoding = t.encoding+encoded.Sub(start), t.decoding+time.Since(encoded)
}
