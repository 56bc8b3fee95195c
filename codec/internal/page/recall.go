package page

import (
	"image"
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/recall"
)

// chooseRecall gives the predicted channels to the recall coder if that wins a
// trial on some tiles. It returns the percentage of their bytes that is left.
func (p *Page) chooseRecall() int64 {
	of := p.channelsOf(predicted)
	// A model in training has no residual coder to hold a trial against.
	if of == nil || p.Residual == nil || !p.mayRepeat(of[0]) {
		return 100
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	tiles, residualSize := p.Tiles(), 0
	trial := make([]image.Rectangle, min(len(tiles), 2+len(tiles)/16))
	for i := range trial {
		trial[i] = tiles[(2*i+1)*len(tiles)/(2*len(trial))]
		t, _ := p.loadTile(w, trial[i])
		residualSize += len(p.Residual.Encode(nil, t))
	}
	enc := entropy.NewBitEncoder()
	p.codeRecalled(entropy.Writing(enc), of, true, trial...)
	left := 100 * int64(enc.Len()) / int64(residualSize)
	// The recall coder is the slower on all but blank areas.
	if left > 95 {
		return 100
	}
	for _, ch := range of {
		ch.way = recalled
		ch.unpin()
	}
	return left
}

// mayRepeat reports whether 1% of a channel's sharp edges, in a sample of its
// rows, come again with the same surroundings, or it has none to judge by. That
// spares most photographs and scans the trial.
func (p *Page) mayRepeat(ch *channel) bool {
	const rows, reach = 48, 4
	r, levels := p.coded, ch.levels()
	width := min(r.Width, plainTile.X)
	above, row := make([]uint16, width), make([]uint16, width)
	var seen [1 << 13]uint16
	var all, again int
	for y := 1; y < r.Height; y += max(r.Height/rows, 8) | 1 {
		load(above, 0, r, image.Rect(0, y-1, width, y), ch.index, levels)
		load(row, 0, r, image.Rect(0, y, width, y+1), ch.index, levels)
		for x := reach; x < width; x++ {
			step := int(row[x]) - int(row[x-1])
			weight := bits.Len(uint(max(step, -step)) / 4)
			if weight == 0 || row[x] == above[x] {
				continue
			}
			var hash uint64
			for i := x - reach + 1; i <= x; i++ {
				hash = (hash + uint64(row[i])<<16 + uint64(above[i]) + 1) * 0x9e3779b97f4a7c15
			}
			slot, check := &seen[hash>>51], uint16(hash>>32)|1
			if all += weight; *slot == check {
				again += weight
			}
			*slot = check
		}
	}
	// The means of a photograph's blocks are so smooth that up to 4% come again by chance.
	if p.BlockMeans {
		return 20*again >= all
	}
	return 100*again >= all
}

// codeRecalled writes or reads some channels in some areas, as if each lay under the last.
func (p *Page) codeRecalled(c entropy.Coder, of []*channel, writing bool, areas ...image.Rectangle) {
	var size image.Point
	for _, area := range areas {
		size = image.Pt(max(size.X, area.Dx()), size.Y+area.Dy())
	}
	var tops []int
	var levels, planes [][]uint16
	for _, ch := range of {
		tops, levels, planes = append(tops, ch.top()), append(levels, ch.levels()), append(planes, make([]uint16, size.X))
	}
	coder := recall.New(c, size.X, size.Y, tops)
	for _, area := range areas {
		for y := area.Min.Y; y < area.Max.Y; y++ {
			row := image.Rect(area.Min.X, y, area.Max.X, y+1)
			for i := 0; i < len(of) && writing; i++ {
				load(planes[i], 0, p.coded, row, of[i].index, levels[i])
			}
			coder.Row(planes)
			for i := 0; i < len(of) && !writing; i++ {
				store(p.coded, row, of[i].index, planes[i], of[i].values)
			}
		}
	}
}
