package page

import (
	"context"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/fuzzy"
)

// An error of a few values saves nothing where the values in use lie far apart,
// or a few colours make up the picture: it only fills the gaps between them.

// trialBands is how many rows of patches the choice between two plans is made on.
const trialBands = 8

// reconsider replaces a lossy plan by one with the exact coder's palette or
// lists of values, unless a trial shows it to be the cheaper.
func (p *Page) reconsider(workers int) {
	other := New(p.Raster, p.Settings)
	if other.tryPalette() {
		other.plan(workers)
	} else if !other.useLists(p.channels) {
		return
	}
	cost, whole := p.trialCost()
	if !whole {
		cost += cost / 32 // a sample can be off, and the other plan is never dearer than exact
	}
	if otherCost, _ := other.trialCost(); otherCost <= cost {
		*p = *other
	} else if other.palette != nil {
		other.coded.Drop()
	}
}

// useLists takes over a plan, but with only the values in use where few are. It
// reports whether that changes anything.
func (p *Page) useLists(channels []channel) (changed bool) {
	p.channels = slices.Clone(channels)
	for i := range p.channels {
		ch := &p.channels[i]
		if ch.inUse == nil {
			continue
		}
		// No run of that many levels may span more than the error allowed.
		spans := func(levels int) bool {
			for at := range ch.inUse[levels:] {
				if int(ch.inUse[at+levels]-ch.inUse[at]) > p.tolerance() {
					return true
				}
			}
			return false
		}
		levels := 0
		for levels+1 < len(ch.inUse) && !spans(levels+1) {
			levels++
		}
		ch.values, ch.tolerance, ch.pinned, changed = ch.inUse, levels, false, true
		p.pinNoData(ch)
	}
	return changed
}

// trialCost codes some bands of a page that has its plan. It returns about how
// many bytes all of it would take, and whether the bands were all of it.
func (p *Page) trialCost() (cost int64, whole bool) {
	r, shape := p.coded, p.coded.Shape
	shape.Width, shape.Height = min(r.Width, predictedTile.X), min(r.Height, trialBands*fuzzy.Side)
	sample := container.RasterIn(nil, shape)
	for y := range shape.Height {
		band := y / fuzzy.Side
		left, top := (r.Width-shape.Width)*(band*3%trialBands)/(trialBands-1), y+(r.Height-shape.Height)*(2*band+1)/(2*trialBands)
		sample.Row(y).Copy(r.Row(top), left*r.Channels)
	}
	trial := New(sample, p.Settings)
	trial.channels = slices.Clone(p.channels)
	trial.analyse(context.Background(), 1)
	for _, area := range trial.Tiles() {
		cost += int64(len(trial.EncodeTile(area)))
	}
	cost = cost * (r.Samples() * 16 / shape.Samples()) / 16
	return cost + int64(len(trial.Sketch())+2*len(p.palette)), shape == r.Shape
}

// pinNoData keeps a channel's errors away from the value that stands for a
// missing sample, if that is among its levels.
func (p *Page) pinNoData(ch *channel) {
	if p.coded.NoData == nil || ch.tolerance == 0 {
		return
	}
	level, found := slices.BinarySearch(ch.values, *p.coded.NoData)
	if found && (!container.Options{Version: p.Version}.Allows(2) || !ch.pin(level)) {
		ch.tolerance = 0
	}
}

// pin repeats a level and its two neighbours so often that no error leads from
// the middle of one to another. It reports whether there is room for that.
func (ch *channel) pin(level int) bool {
	if level > ch.top() || len(ch.values)+3*2*ch.tolerance > 1<<16 {
		return false
	}
	from, to := max(level-1, 0), min(level+2, len(ch.values))
	values := slices.Clone(ch.values[:from])
	for _, v := range ch.values[from:to] {
		values = append(values, slices.Repeat([]uint16{v}, 2*ch.tolerance+1)...)
	}
	ch.values, ch.pinned, ch.pinnedLevel = append(values, ch.values[to:]...), true, level
	return true
}

// unpin is the inverse of pin.
func (ch *channel) unpin() { ch.values, ch.pinned = slices.Compact(slices.Clone(ch.values)), false }

// NeedsVersion returns the oldest stream version that holds an analysed page.
func (p *Page) NeedsVersion() int {
	if slices.ContainsFunc(p.channels, func(ch channel) bool { return ch.pinned }) {
		return 2
	}
	return 1
}
