package recall

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/format/containertest"
)

// stamped returns rows of planes, in which blocks are blank, noise, or one of a few stamps.
func stamped(rng *rand.Rand, width, height int, tops []int, noisy bool) (rows [][][]uint16) {
	const side = 9
	stamps, blocks := containertest.Noise(rng, 1<<12), containertest.Noise(rng, 1<<12)
	for y := range height {
		planes := make([][]uint16, len(tops))
		for p, top := range tops {
			for x := range width {
				v := top
				if kind := int(blocks[y/side*64+x/side]) % 16; kind == 0 && noisy {
					v = rng.IntN(top + 1)
				} else if kind < 8 {
					v = int(stamps[((kind*side+y%side)*side+x%side)*4+p]) * top / 255
				}
				planes[p] = append(planes[p], uint16(v))
			}
		}
		rows = append(rows, planes)
	}
	return rows
}

func write(rows [][][]uint16, tops []int) []byte {
	enc := entropy.NewBitEncoder()
	k := New(entropy.Writing(enc), len(rows[0][0]), len(rows), tops)
	for _, planes := range rows {
		k.Row(planes)
	}
	return enc.Finish()
}

func TestAnyTileComesBackAndForgedOnesStayInRange(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		width, height, tops := 1+rng.IntN(1<<rng.IntN(8)), 1+rng.IntN(50), make([]int, 1+rng.IntN(4))
		for p := range tops {
			tops[p] = containertest.Pick(rng, 1, 2, 255, 300, 65535)
		}
		rows := stamped(rng, width, height, tops, true)
		honest := New(entropy.Reading(write(rows, tops)), width, height, tops)
		forged := New(entropy.Reading(containertest.Noise(rng, rng.IntN(200))), width, height, tops)
		planes := stamped(rng, width, 1, tops, true)[0]
		for y, want := range rows {
			if honest.Row(planes); !slices.EqualFunc(planes, want, slices.Equal) {
				t.Fatalf("row %d of %d×%d up to %v differs", y, width, height, tops)
			}
			forged.Row(planes)
			for p, top := range tops {
				if got := slices.Max(planes[p]); int(got) > top {
					t.Fatalf("a forged sample is %d, over %d", got, top)
				}
			}
		}
	}
}

func TestAShapeIsPaidForOnce(t *testing.T) {
	tops := []int{255, 255, 255}
	rows := stamped(rand.New(rand.NewPCG(3, 4)), 540, 540, tops, false)
	// The stamps are 2 KB of noise, and they cover 440 KB.
	if n := len(write(rows, tops)); n > 8000 {
		t.Errorf("it takes %d bytes", n)
	}
}
