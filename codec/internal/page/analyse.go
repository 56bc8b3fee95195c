package page

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/panics"
	"github.com/edged/edged/internal/fuzzy"
	"github.com/edged/edged/internal/nn"
)

// previewShare is the part of a page's bits, as 1 in so many, that its latents
// may take when a residual follows.
const previewShare = 100

// Plan chooses how each channel travels. It is the first step of Analyse.
func (p *Page) Plan(workers int) {
	if p.MaxError == 0 && !p.LatentOnly {
		p.tryPalette()
	}
	p.plan(workers)
	if p.MaxError > 0 && !p.LatentOnly {
		p.reconsider(workers)
	}
}

// Analyse finds the page's text and latents. It returns about how many bytes
// the page will take, erring on the high side. It does its work only once.
func (p *Page) Analyse(ctx context.Context, workers int) (int64, error) {
	if !p.analysed {
		p.Plan(workers)
		p.cost, p.analysed = p.analyse(ctx, workers), true
	}
	return p.cost, ctx.Err()
}

func (p *Page) analyse(ctx context.Context, workers int) int64 {
	sketched := p.sketched()
	greys := make([][]uint8, len(sketched))
	for i, ch := range sketched {
		p.makeCodes(ch, i == 0)
		greys[i] = ch.greys()
	}
	var group errgroup.Group
	var relay panics.Relay
	group.SetLimit(workers)
	for first := 0; first < len(p.text) && sketched != nil && ctx.Err() == nil; first += fuzzy.BatchSize {
		group.Go(func() error {
			relay.Do(func() { p.analyseBatch(first, sketched, greys) })
			return nil
		})
	}
	_ = group.Wait()
	relay.Raise()

	bits := p.estimate()
	preview := bits * p.chooseRecall() / 100 / previewShare
	for _, ch := range sketched {
		if ch.way == painted {
			ch.codes.Step = autoencoder.FinestStep * 2
			bits += p.coded.Samples() / int64(p.coded.Channels)
		} else if ch == sketched[0] {
			ch.codes.Fit(preview, p.text)
		} else {
			ch.codes.Step = sketched[0].codes.Step
		}
	}
	return bits / 8
}

// Patches returns a batch of the main channel of a page that has its Plan, or
// none if there are no more.
func (p *Page) Patches(batch int) []fuzzy.Patch {
	sketched, first := p.sketched(), batch*fuzzy.BatchSize
	if sketched == nil || first >= len(p.text) {
		return nil
	}
	patches := make([]fuzzy.Patch, min(fuzzy.BatchSize, len(p.text)-first))
	p.cut(patches, first, sketched[0].index, sketched[0].greys())
	return patches
}

func (p *Page) analyseBatch(first int, sketched []*channel, greys [][]uint8) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	main := w.batch[:min(fuzzy.BatchSize, len(p.text)-first)]
	p.cut(main, first, sketched[0].index, greys[0])
	fuzzy.Mark(p.cells[first:], main)
	for i := range main {
		p.text[first+i] = p.cells[first+i] != 0
	}
	encode := func(ch *channel, patches []fuzzy.Patch) {
		p.Autoencoder.Encode(w.codes[:], patches)
		for i := range patches {
			ch.codes.Set(first+i, &w.codes[i])
		}
	}
	encode(sketched[0], main)

	for c := 1; c < len(sketched); c++ {
		ch := sketched[c]
		if ch.way != painted {
			// A preview's colour need be no finer than a patch.
			for i := range main {
				ch.codes.Means[first+i] = difference(p.roughMean(first+i, ch.index, greys[c]), sketched[0].codes.Means[first+i])
			}
			continue
		}
		other := make([]fuzzy.Patch, len(main))
		p.cut(other, first, ch.index, greys[c])
		for i := range other {
			for k, grey := range &other[i] {
				other[i][k] = difference(grey, main[i][k])
			}
		}
		encode(ch, other)
	}
}

func (p *Page) roughMean(patch, channel int, greys []uint8) uint8 {
	area, sum, n := p.PatchArea(patch), 0, 0
	for y := area.Min.Y; y < area.Max.Y; y++ {
		row := p.coded.Row(y)
		for x := area.Min.X + (y-area.Min.Y)*3%8; x < area.Max.X; x += 8 {
			sum, n = sum+int(greys[row.At(x*p.coded.Channels+channel)]), n+1
		}
	}
	return uint8((sum + n/2) / n)
}

// estimate gives the bits of the residual from the errors of a plain predictor
// at scattered places.
func (p *Page) estimate() int64 {
	r := p.coded
	pixels := int64(r.Width) * int64(r.Height)
	probes := min(pixels, 2048)
	var cost int64
	first := make([]int, probes)
	for _, ch := range p.channels {
		if ch.way != predicted && ch.way != bilevel {
			continue
		}
		levels := ch.levels()
		bits := func(miss int) int64 {
			if miss = max(miss, -miss); ch.tolerance > 0 {
				miss = (miss + ch.tolerance) / (2*ch.tolerance + 1)
			}
			return int64(nn.Log2(int32(1 + 10*miss)))
		}
		var alone, together int64
		y, row, upper := 0, r.Row(0), r.Row(0)
		for i := range probes {
			if i*int64(r.Height) >= int64(y+1)*probes {
				y = int(i * int64(r.Height) / probes)
				row, upper = r.Row(y), r.Row(y-1)
			}
			// The golden ratio spreads the columns evenly over any width.
			x := int(uint64(uint32(i*2654435769)) * uint64(r.Width) >> 32)
			at, before := x*r.Channels+ch.index, max(x-1, 0)*r.Channels+ch.index
			left, above, corner := int(levels[row.At(before)]), int(levels[upper.At(at)]), int(levels[upper.At(before)])
			miss := int(levels[row.At(at)]) - min(max(left+above-corner, min(left, above)), max(left, above))
			alone, together = alone+bits(miss), together+bits(miss-first[i])
			if cost == 0 {
				first[i] = miss
			}
		}
		if cost == 0 {
			together = alone
		}
		cost += min(alone, together)
	}
	return cost * pixels / probes / nn.Log2One
}
