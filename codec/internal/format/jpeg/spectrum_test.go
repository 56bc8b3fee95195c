package jpeg

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/containertest"
)

func TestSpectrumIsTheSameByEveryWay(t *testing.T) {
	plenty := func() *container.Allowance { return container.NewAllowance(containertest.Plenty) }
	for seed := range uint64(60) {
		rng := seeded(seed)
		file := randomDesign(rng).generate(t, rng)
		split := func(s *container.Spectrum) *container.Parts {
			p, err := Format{}.Split(container.InMemory(file), container.Options{Spectrum: s}, plenty())
			if err != nil {
				t.Fatal(seed, err)
			}
			return p
		}
		apart, beside := split(&container.Spectrum{Apart: true, Memory: plenty()}), split(&container.Spectrum{Memory: plenty()})
		joined, starved := split(nil), split(&container.Spectrum{Memory: container.NewAllowance(0)})
		joined.Spectrum = &container.Spectrum{Memory: plenty()}
		for _, p := range []*container.Parts{apart, joined, starved} {
			var out bytes.Buffer
			if err := (Format{}).Join(&out, p, plenty()); err != nil || !bytes.Equal(out.Bytes(), file) {
				t.Fatalf("seed %d: the file does not come back: %v", seed, err)
			}
		}
		want := apart.Spectrum.Components
		if want == nil || !reflect.DeepEqual(beside.Spectrum.Components, want) || !reflect.DeepEqual(joined.Spectrum.Components, want) {
			t.Errorf("seed %d: the spectra differ", seed)
		}
		if len(apart.Rasters) >= len(beside.Rasters) || starved.Spectrum.Components != nil {
			t.Errorf("seed %d: coefficients are where they should not be", seed)
		}
	}
}
