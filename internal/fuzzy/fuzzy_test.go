package fuzzy

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMarkFindsTheCellsWithInk(t *testing.T) {
	for name, c := range map[string]struct{ paper, ink uint8 }{
		"dark on light": {220, 40}, "light on dark": {20, 230}, "faint": {200, 170}, "extremes": {253, 0},
	} {
		rng := rand.New(rand.NewPCG(1, 1))
		batch, want := make([]Patch, BatchSize), make([]Cells, BatchSize)
		for i := range batch {
			for k := range batch[i] {
				batch[i][k] = c.paper + uint8(rng.IntN(3))
			}
			for range rng.IntN(8) {
				x, y := rng.IntN(Side), rng.IntN(Side)/4*4
				for dy := range 4 {
					batch[i][(y+dy)*Side+x] = c.ink
				}
				want[i] |= 1 << (y/CellSide*CellsWide + x/CellSide)
			}
		}
		got := make([]Cells, BatchSize)
		if Mark(got, batch); !slices.Equal(got, want) {
			t.Errorf("%s: got %x, want %x", name, got, want)
		}
	}
}

func TestAtLeastComparesEachByte(t *testing.T) {
	for v := 1; v < 300; v++ {
		for b := range 256 {
			// The neighbours are full, so that a stray carry would show.
			if got := atLeast(0xff00ff|uint64(b)<<8, v)&0x8000 != 0; got != (b >= v) {
				t.Fatalf("%d >= %d gives %v", b, v, got)
			}
		}
	}
}

func TestCellsAreOutsideWhereMembershipIsZero(t *testing.T) {
	const mean, width = 100, 20
	for v := range 256 {
		var p Patch
		for i := range p {
			p[i] = uint8(v)
		}
		member := Membership(float32(max(v-mean, mean-v)), width)
		if outside := p.outside(mean-width, mean+width) != 0; outside != (member == 0) || (member == 1) != (v == mean) {
			t.Errorf("%d has membership %v, and outside is %v", v, member, outside)
		}
	}
}
