package residual

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/internal/nn"
)

// wildModel has random weights. It predicts nothing, but it must still lose
// nothing, and it makes every input matter.
func wildModel(t *testing.T, rng *rand.Rand) *Model {
	t.Helper()
	var weights [Stages]Weights
	for stage := range weights {
		for i := range weights[stage].Layers {
			l := nn.Layer{In: Widths[i], Out: Widths[i+1], Shift: 7, ReLU: i < 2, Bias: make([]int32, Widths[i+1])}
			for range l.In * l.Out {
				l.Weights = append(l.Weights, int16(rng.IntN(201)-100))
			}
			weights[stage].Layers[i] = l
		}
		for range Contexts {
			weights[stage].Tables = append(weights[stage].Tables, entropy.NewTable(&[entropy.Tokens]uint64{1 + rng.Uint64N(9), 3, 2}))
		}
	}
	m, err := NewModel(&weights)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func randomTile(rng *rand.Rand) *Tile {
	t := &Tile{Width: 1 + rng.IntN(70>>rng.IntN(6)), Height: 1 + rng.IntN(MaxHeight>>rng.IntN(9))}
	size := t.Width * t.Height
	drawn := rng.IntN(3) == 0
	for p := range 1 + rng.IntN(MaxPlanes) {
		plane := Plane{Max: 1<<(1+rng.IntN(16)) - 1, Tolerance: rng.IntN(2) * rng.IntN(6)}
		if p > 0 && rng.IntN(3) > 0 {
			plane.Max = t.Planes[0].Max
		}
		for i := range size {
			v := rng.IntN(plane.Max+1)>>rng.IntN(12) + rng.IntN(9)/8*plane.Max
			if drawn {
				v = plane.Max / (1 + (i%t.Width/3+i/t.Width/5)%2*7)
			} else if p > 0 {
				v = int(t.Planes[0].Pix[i]) + rng.IntN(3)
			}
			plane.Pix = append(plane.Pix, uint16(min(v, plane.Max)))
		}
		t.Planes = append(t.Planes, plane)
	}
	for i := 0; i < size && size%2 == 0; i++ {
		t.Guide, t.Exact = append(t.Guide, uint8(rng.Uint32())), append(t.Exact, rng.IntN(2) == 0)
	}
	return t
}

func (t *Tile) clone() *Tile {
	c := *t
	c.Planes = slices.Clone(t.Planes)
	for p := range c.Planes {
		c.Planes[p].Pix = slices.Clone(t.Planes[p].Pix)
	}
	return &c
}

// soil fills the next sweep's field with noise, as another tile might have.
func soil(rng *rand.Rand, t *Tile) {
	s := newSweep(t)
	for i := range s.cells {
		s.cells[i] = int16(rng.Uint32())
	}
	s.close()
}

func TestAnyTileDecodesToWhatTheEncoderPromised(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	m := wildModel(t, rng)
	for range 120 {
		original := randomTile(rng)
		promised, again, got := original.clone(), original.clone(), original.clone()
		soil(rng, original)
		data := m.Encode(nil, promised)
		soil(rng, original)
		if !slices.Equal(m.Encode(nil, again), data) {
			t.Fatalf("%d×%d: the coding depends on an earlier tile", got.Width, got.Height)
		}
		for _, plane := range got.Planes {
			clear(plane.Pix)
		}
		soil(rng, original)
		if err := m.Decode(got, data); err != nil {
			t.Fatalf("%d×%d: %v", got.Width, got.Height, err)
		}
		for p, plane := range original.Planes {
			for i, v := range plane.Pix {
				allowed, x, y := plane.Tolerance, i%got.Width, i/got.Width
				if got.Exact != nil && got.Exact[y/CellSide*((got.Width+CellSide-1)/CellSide)+x/CellSide] {
					allowed = 0
				}
				if miss := int(got.Planes[p].Pix[i]) - int(v); max(miss, -miss) > allowed || got.Planes[p].Pix[i] != promised.Planes[p].Pix[i] {
					t.Fatalf("%d×%d, plane %d of at most %d: %d became %d", got.Width, got.Height, p, plane.Max, v, got.Planes[p].Pix[i])
				}
			}
		}
	}
}

func TestEveryRankHasItsToken(t *testing.T) {
	for rank := range int32(1 << 16) {
		token, plain := tokenOf(rank)
		if first, n := FirstRank(token); token >= RankTokens || n != plain || first != rank>>plain<<plain {
			t.Fatalf("rank %d has token %d with %d bits, which starts at %d with %d", rank, token, plain, first, n)
		}
	}
}

func TestEachStageFillsTheNet(t *testing.T) {
	for i, stage := range stages {
		if len(stage.features) != Inputs-1 {
			t.Errorf("stage %d has %d features", i, len(stage.features))
		}
	}
}
