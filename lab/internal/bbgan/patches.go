package bbgan

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/lab/internal/imagefile"
)

// textPatches samples the patches in which the fuzzy stage finds text.
func (r Recipe) textPatches(ctx context.Context, dir string) (kept []fuzzy.Patch, err error) {
	rng, seen := rand.New(rand.NewPCG(r.Seed, 0)), 0
	err = imagefile.Walk(ctx, []string{dir}, func(_ string, m *measure.Image) {
		for batch := range slices.Chunk(cut(imagefile.Grey(m)), fuzzy.BatchSize) {
			cells := make([]fuzzy.Cells, len(batch))
			fuzzy.Mark(cells, batch)
			for i := range batch {
				if cells[i] == 0 {
					continue
				}
				if seen++; len(kept) < r.Patches {
					kept = append(kept, batch[i])
				} else if at := rng.IntN(seen); at < len(kept) {
					kept[at] = batch[i]
				}
			}
		}
	})
	if err == nil && len(kept) < fewestPatches {
		err = fmt.Errorf("%s holds %d patches with text, and the recipe needs %d: add images", dir, len(kept), fewestPatches)
	}
	shuffle(rng, kept)
	return kept, err
}

func cut(grey *measure.Image) []fuzzy.Patch {
	const side = fuzzy.Side
	across := grey.Width / side
	patches := make([]fuzzy.Patch, across*(grey.Height/side))
	for i := range patches {
		for y := range side {
			copy(patches[i][y*side:][:side], grey.Pix[(i/across*side+y)*grey.Width+i%across*side:])
		}
	}
	return patches
}
