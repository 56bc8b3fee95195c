package nest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/nest"
	"github.com/edged/edged/codec/internal/format/pnm"
)

const side = 40 // a picture of this side is large enough to be split

var shell = &nest.Shell{Route: "shell", Matches: func([]byte) bool { return true }, Empty: errors.New("empty")}

// picture is a span of a PGM whose samples lie in some ranges.
func picture(height int, ranges ...nest.Piece) nest.Span {
	ranges[0].Prefix = fmt.Appendf(nil, "P5 %d %d 255\n", side, height)
	return nest.Span{Format: pnm.Format{}, Pieces: ranges}
}

func finding(outer bool, spans ...nest.Span) nest.Finder {
	return func(*io.SectionReader, *container.Allowance) (nest.Found, error) {
		return nest.Found{Spans: slices.Clone(spans), Outer: outer}, nil
	}
}

// generate returns a PGM with pictures in pieces in its trailer, and their samples.
func generate(rng *rand.Rand) (file []byte, spans []nest.Span, samples [][]byte) {
	file = []byte("P5 2 1 255\nab")
	for range 1 + rng.IntN(3) {
		var ranges []nest.Piece
		all := ct.Noise(rng, side*side)
		for part := range slices.Chunk(all, 1+rng.IntN(2*len(all))) {
			file = append(file, ct.Noise(rng, rng.IntN(3))...)
			ranges, file = append(ranges, nest.Piece{Offset: int64(len(file)), Size: int64(len(part))}), append(file, part...)
		}
		if rng.IntN(2) == 0 {
			ranges = append(ranges, nest.Piece{Prefix: []byte("a made-up trailer")})
		}
		spans, samples = append(spans, picture(side, ranges...)), append(samples, all)
	}
	rng.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
	return append(file, ct.Noise(rng, rng.IntN(3))...), spans, samples
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 60 {
		file, spans, want := generate(rng)
		outer := i%2 == 0
		if outer {
			want = append([][]byte{[]byte("ab")}, want...)
		}
		set := &nest.Set{Formats: []container.Format{pnm.Format{}}, Finders: map[string][]nest.Finder{"pnm": {
			func(f *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
				if f.Size() != int64(len(file)) {
					return nest.Found{}, nil
				}
				return finding(outer, spans...)(f, mem)
			},
		}}}
		p := ct.Exact(t, set.Wrap(pnm.Format{}), file)
		if !slices.EqualFunc(p.Rasters, want, func(r *container.Raster, b []byte) bool { return bytes.Equal(r.Pix8, b) }) || p.Version != 2 {
			t.Fatalf("%d rasters of version %d, want %d others", len(p.Rasters), p.Version, len(want))
		}
		ct.Frugal(t, set.Wrap(pnm.Format{}), file)
	}
}

func TestWrongSpansStayInTheFile(t *testing.T) {
	const size = side * side
	file := ct.Noise(rand.New(rand.NewPCG(1, 1)), 4*size)
	good := picture(side, nest.Piece{Offset: 0, Size: size})
	for name, bad := range map[string]nest.Span{
		"overlapping":   picture(side, nest.Piece{Offset: size - 1, Size: size}),
		"past the end":  picture(side, nest.Piece{Offset: 3*size + 1, Size: size}),
		"going back":    picture(side, nest.Piece{Offset: 3 * size, Size: size / 2}, nest.Piece{Offset: 2 * size, Size: size / 2}),
		"negative":      picture(side, nest.Piece{Offset: -size, Size: size}),
		"small":         picture(1, nest.Piece{Offset: size, Size: side}),
		"not splitting": picture(2*side, nest.Piece{Offset: size, Size: size}),
	} {
		t.Run(name, func(t *testing.T) {
			if p := ct.Exact(t, ct.Nested(shell, finding(false, good, bad), pnm.Format{}), file); len(p.Rasters) != 1 {
				t.Errorf("%d rasters, want 1", len(p.Rasters))
			}
		})
	}
}

func TestNestingStopsAtItsDepth(t *testing.T) {
	file := ct.Noise(rand.New(rand.NewPCG(1, 1)), side*side)
	for shells := range nest.MaxDepth + 2 {
		calls := 0
		find := func(*io.SectionReader, *container.Allowance) (nest.Found, error) {
			span := picture(side, nest.Piece{Size: side * side})
			if calls++; (calls-1)%(shells+1) < shells { // Exact splits more than once.
				span = nest.Span{Format: shell, Pieces: []nest.Piece{{Size: side * side}}}
			}
			return nest.Found{Spans: []nest.Span{span}}, nil
		}
		f := ct.Nested(shell, find, shell, pnm.Format{})
		if shells < nest.MaxDepth {
			ct.Exact(t, f, file)
		} else if _, err := ct.Split(f, file, false); !errors.Is(err, shell.Empty) || calls != nest.MaxDepth {
			t.Errorf("within %d shells, Split says %v after %d searches", shells, err, calls)
		}
	}
}

func TestPicturesThatCannotAllFitAreRefusedAtOnce(t *testing.T) {
	var spans []nest.Span
	for i := range int64(100) {
		span := picture(side, nest.Piece{Offset: i * side * side, Size: side * side})
		span.Format, span.Memory = nil, ct.Plenty/99 // to split it would panic
		spans = append(spans, span)
	}
	if _, err := ct.Split(ct.Nested(shell, finding(false, spans...)), make([]byte, 100*side*side), false); !container.IsTooLarge(err) {
		t.Errorf("Split says %v", err)
	}
}

func TestPicturesPastTheMostRastersStayInTheFile(t *testing.T) {
	var spans []nest.Span
	for i := range int64(container.MaxRasters + 2) {
		spans = append(spans, picture(26, nest.Piece{Offset: i * side * 26, Size: side * 26}))
	}
	p := ct.Exact(t, ct.Nested(shell, finding(false, spans...), pnm.Format{}), make([]byte, len(spans)*side*26))
	if len(p.Rasters) != container.MaxRasters {
		t.Errorf("%d rasters", len(p.Rasters))
	}
}

func TestAReceiverOfVersion1GetsNoNesting(t *testing.T) {
	file, spans, _ := generate(rand.New(rand.NewPCG(1, 1)))
	p, err := ct.Nested(pnm.Format{}, finding(true, spans...)).Split(container.InMemory(file), container.Options{Version: 1}, container.NewAllowance(ct.Plenty))
	if err != nil || p.Version > 1 || len(p.Rasters) != 1 {
		t.Errorf("Split gives %+v, %v", p, err)
	}
}

// The first bytes of the file say where its pictures are.
func FuzzFormat(f *testing.F) {
	find := func(file *io.SectionReader, _ *container.Allowance) (found nest.Found, err error) {
		var b [9]byte
		_, err = file.ReadAt(b[:], 13)
		for part := range slices.Chunk(b[1:], 4) {
			first := nest.Piece{Offset: 16 * int64(part[0]), Size: 8 * int64(part[1])}
			found.Spans = append(found.Spans, picture(26, first, nest.Piece{Offset: 16 * int64(part[2]), Size: 8 * int64(part[3])}))
		}
		found.Outer = b[0]&1 == 1
		return found, err
	}
	seed := func(outer byte) []byte {
		return append([]byte{'P', '5', ' ', '2', ' ', '1', ' ', '2', '5', '5', '\n', 'a', 'b', outer, 2, 70, 40, 70, 80, 130, 0, 0}, make([]byte, 2400)...)
	}
	ct.Fuzz(f, ct.Nested(pnm.Format{}, find, pnm.Format{}), seed(0), seed(1))
}
