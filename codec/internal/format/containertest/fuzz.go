package containertest

import (
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
)

// fuzzLimit keeps each run short.
const fuzzLimit = 4 << 20

// Fuzz mutates files and their parts. Whatever is split must join to the same
// bytes, and parts that forgery has changed must not make Join panic or hang.
func Fuzz(f *testing.F, format container.Format, seeds ...[]byte) {
	f.Helper()
	FuzzRepaired(f, format, func(file []byte) []byte { return file }, seeds...)
}

// FuzzRepaired is Fuzz for a format whose checksums would stop most mutations.
// Each file passes through repair first.
func FuzzRepaired(f *testing.F, format container.Format, repair func([]byte) []byte, seeds ...[]byte) {
	f.Helper()
	for i, seed := range seeds {
		f.Add(seed, []byte{})
		f.Add(seed, []byte{0, 0, byte(9 + 5*i), 0x41, 1, 0, byte(i), 0x03})
	}
	f.Fuzz(func(t *testing.T, file, forgery []byte) {
		file = repair(file)
		format.Match(file[:min(len(file), container.HeadSize)])
		var all []*container.Parts
		if p, err := exact(t, format, file, fuzzLimit); err == nil {
			all = append(all, p)
		}
		if p, _, err := lossy(t, format, file, fuzzLimit); err == nil {
			all = append(all, p)
		}
		for _, p := range all {
			forge(p, forgery)
			_ = format.Join(io.Discard, p, container.NewAllowance(fuzzLimit)) // it may well succeed
		}
	})
}

// forge applies edits of four bytes each: a kind, a position and a value.
func forge(p *container.Parts, edits []byte) {
	for edits = edits[:min(len(edits), 256)]; len(edits) >= 4; edits = edits[4:] {
		kind, at, v := edits[0]%10, int(edits[1])<<8|int(edits[2]), edits[3]
		switch {
		case kind < 6 && kind%2 == 0:
			p.Rest = edit(p.Rest, kind/2, at, v)
		case kind < 6:
			p.Coded = edit(p.Coded, kind/2, at, v)
		case kind == 6:
			p.Lossy = !p.Lossy
		case len(p.Rasters) > 0:
			forgeRaster(p, kind, at, v)
		}
	}
}

func edit(b []byte, kind byte, at int, v byte) []byte {
	switch at %= len(b) + 1; {
	case kind == 0 && at < len(b):
		b[at] ^= v
		return b
	case kind == 1:
		return slices.Insert(b, at, v)
	}
	return slices.Delete(b, at, min(len(b), at+int(v)))
}

func forgeRaster(p *container.Parts, kind byte, at int, v byte) {
	i := int(v) % len(p.Rasters)
	r := p.Rasters[i]
	switch {
	case kind == 7:
		r.Set(at%int(r.Samples()), uint16(int(v)*257&r.Max()))
	case kind == 8:
		s := r.Shape
		*[]*int{&s.Width, &s.Height, &s.Channels, &s.Depth}[at%4] = int(v)
		if other, err := container.NewRaster(s, container.NewAllowance(fuzzLimit)); err == nil {
			p.Rasters[i] = other
		}
	case at%2 == 0:
		p.Rasters = append(p.Rasters, r)
	default:
		p.Rasters = slices.Delete(p.Rasters, i, i+1)
	}
}

// Seeds returns n files from a generator, for Fuzz.
func Seeds(n int, generate func(rng *rand.Rand) []byte) (seeds [][]byte) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range n {
		seeds = append(seeds, generate(rng))
	}
	return seeds
}
