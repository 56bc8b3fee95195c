package jpeg

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

// faults change a file at a place within its image data.
var faults = map[string]func(rng *rand.Rand, file []byte, at int) []byte{
	"cut off":    func(_ *rand.Rand, file []byte, at int) []byte { return file[:at] },
	"bytes lost": func(rng *rand.Rand, file []byte, at int) []byte { return slices.Delete(file, at, at+1+rng.IntN(60)) },
	"noise": func(rng *rand.Rand, file []byte, at int) []byte {
		return slices.Replace(file, at, at+60, ct.Noise(rng, 60)...)
	},
	"erased flash": func(_ *rand.Rand, file []byte, at int) []byte {
		return slices.Replace(file, at, at+60, bytes.Repeat([]byte{0xff}, 60)...)
	},
	"stray marker": func(rng *rand.Rand, file []byte, at int) []byte {
		return slices.Insert(file, at, 0xff, 0xd0+byte(rng.IntN(12))&^8)
	},
	"stray end": func(_ *rand.Rand, file []byte, at int) []byte { return slices.Insert(file, at, 0xff, markerEnd) },
	"spare bytes": func(rng *rand.Rand, file []byte, _ int) []byte {
		marker := []byte{0xff, markerRestart + 1}
		return bytes.ReplaceAll(file, marker, append(ct.Pick(rng, []byte{0}, []byte{0xff}, []byte{0xff, 0}), marker...))
	},
}

func sloppy(t testing.TB, rng *rand.Rand, d design, fault string) []byte {
	file := d.generate(t, rng)
	return faults[fault](rng, file, len(file)/2+rng.IntN(len(file)/4))
}

func TestWhatIsSoundInASloppyFileIsCoded(t *testing.T) {
	for fault := range faults {
		t.Run(fault, func(t *testing.T) {
			for seed := range uint64(24) {
				rng := seeded(seed)
				d := design{
					width: 120, height: 100, sampling: ct.Pick(rng, colour, []byte{0x11}), depth: 6, noTables: true,
					interval: ct.Pick(rng, 0, 1, 4), oddPads: rng.IntN(2) == 0,
				}
				file := sloppy(t, rng, d, fault)
				if p := ct.Exact(t, Format{}, file); len(p.Rest) > 400+len(file)/10 {
					t.Errorf("seed %d: %d of %d bytes are carried", seed, len(p.Rest), len(file))
				}
			}
		})
	}
}

func TestAPictureOfSeveralScansKeepsThoseBeforeTheFault(t *testing.T) {
	for fault := range faults {
		for seed := range uint64(6) {
			file := sloppy(t, seeded(seed), design{width: 90, height: 70, sampling: colour, depth: 6, progressive: true}, fault)
			if p := ct.Exact(t, Format{}, file); len(p.Rest) > len(file)*3/4 || len(p.Rest)+len(p.Coded) > len(file) {
				t.Errorf("%s, seed %d: of %d bytes, %d are carried and %d coded", fault, seed, len(file), len(p.Rest), len(p.Coded))
			}
		}
	}
}

func TestASloppyFileHasOneSpectrumAndNeedsVersion2(t *testing.T) {
	for fault := range faults {
		file := sloppy(t, seeded(1), design{width: 120, height: 100, sampling: colour, depth: 6, interval: 4}, fault)
		ct.Frugal(t, Format{}, file)
		sent, arrived := &container.Spectrum{Memory: container.NewAllowance(ct.Plenty)}, &container.Spectrum{Memory: container.NewAllowance(ct.Plenty)}
		p, err := Format{}.Split(container.InMemory(file), container.Options{Spectrum: sent}, container.NewAllowance(ct.Plenty))
		if err != nil {
			t.Fatal(fault, err)
		}
		p.Spectrum = arrived
		if err := (Format{}).Join(new(bytes.Buffer), p, container.NewAllowance(ct.Plenty)); err != nil || !reflect.DeepEqual(sent.Components, arrived.Components) {
			t.Errorf("%s: the spectra differ, or Join says %v", fault, err)
		}
		if _, err := (Format{}).Split(container.InMemory(file), container.Options{Version: 1}, container.NewAllowance(ct.Plenty)); err == nil || p.Version != 2 {
			t.Errorf("%s: the parts are of version %d, and version 1 says %v", fault, p.Version, err)
		}
	}
}

func TestBytesBeforeTheStartNeedNothingNew(t *testing.T) {
	if p := ct.Exact(t, Format{}, append([]byte{0, 0xff}, photo(t, 64, 48)...)); p.Version > 1 {
		t.Errorf("the parts are of version %d", p.Version)
	}
}

func FuzzSalvage(f *testing.F) {
	var seeds [][]byte
	for i, fault := range []string{"cut off", "noise", "spare bytes", "stray end", "bytes lost", "noise"} {
		d := design{width: 64, height: 48, sampling: colour, depth: 6, noTables: i < 5, progressive: i == 5, interval: 2 * (1 - i%2)}
		seeds = append(seeds, sloppy(f, seeded(1), d, fault))
	}
	ct.Fuzz(f, Format{Stacked: true}, seeds...)
}
