package page

import (
	"encoding/binary"
	"errors"
	"image"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/recall"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/fuzzy"
)

// A tile is a band of patch rows, or a part of a wide one. A page with nothing
// to predict has larger tiles, since its coder starts knowing nothing.
var (
	predictedTile = image.Pt(1024, 128)
	plainTile     = image.Pt(2048, 1024)
)

// tileSize divides a raster evenly into whole patches, no larger than most.
func tileSize(s container.Shape, most image.Point) image.Point {
	even := func(n, most int) int { return min(n, ceil(ceil(n, ceil(n, most)), fuzzy.Side)*fuzzy.Side) }
	return image.Pt(even(s.Width, most.X), even(s.Height, most.Y))
}

// TileMemory is about how many bytes it takes to code one tile.
func TileMemory(s container.Shape) int64 {
	size, plain := tileSize(s, predictedTile), tileSize(s, plainTile)
	return max(residual.Memory(size.X, size.Y, s.Channels)+int64(size.X*size.Y*(2*s.Channels+2)), int64(4*plain.X*plain.Y), recall.Memory(plain.X, plain.Y))
}

// Tiles returns the areas of the page's tiles, in the order that they are sent.
func (p *Page) Tiles() (areas []image.Rectangle) {
	size := tileSize(p.coded.Shape, plainTile)
	for _, ch := range p.channels {
		if ch.way == predicted || ch.way == painted {
			size = tileSize(p.coded.Shape, predictedTile)
		}
	}
	for y := 0; y < p.coded.Height; y += size.Y {
		for x := 0; x < p.coded.Width; x += size.X {
			areas = append(areas, image.Rect(x, y, x+size.X, y+size.Y).Intersect(p.bounds()))
		}
	}
	return areas
}

// A workspace holds the buffers of one goroutine.
type workspace struct {
	batch        [fuzzy.BatchSize]fuzzy.Patch
	codes        [fuzzy.BatchSize]autoencoder.Code
	planes       [residual.MaxPlanes][]uint16
	guide, greys []uint8
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// layOut returns the residual's tile for an area, with planes of any content.
func (p *Page) layOut(w *workspace, area image.Rectangle) (t *residual.Tile, of []*channel) {
	t, of = &residual.Tile{Width: area.Dx(), Height: area.Dy()}, p.channelsOf(predicted)
	for i, ch := range of {
		w.planes[i] = resize(w.planes[i], t.Width*t.Height)
		t.Planes = append(t.Planes, residual.Plane{Pix: w.planes[i], Max: ch.top(), Tolerance: ch.tolerance})
	}
	if of != nil && of[0] == p.sketched()[0] {
		w.guide = p.paint(w.guide, of[0], area)
		t.Guide = w.guide
	}
	if p.ExactText {
		t.Exact = p.textCells(area)
	}
	return t, of
}

func (p *Page) loadTile(w *workspace, area image.Rectangle) (*residual.Tile, []*channel) {
	t, of := p.layOut(w, area)
	for i, ch := range of {
		load(t.Planes[i].Pix, t.Width, p.coded, area, ch.index, ch.levels())
	}
	return t, of
}

// AsTile returns a page of at most residual.MaxHeight rows as the residual coder
// would get it in one piece, for training.
func (p *Page) AsTile() *residual.Tile {
	t, _ := p.loadTile(new(workspace), p.bounds())
	return t
}

// EncodeTile codes one of Tiles: its bilevel and recalled channels behind their
// length, and then its predicted ones.
func (p *Page) EncodeTile(area image.Rectangle) []byte {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	var bits []byte
	enc := entropy.NewBitEncoder()
	if p.codeBinary(entropy.Writing(enc), w, area, true) {
		bits = enc.Finish()
	}
	out := append(binary.AppendUvarint(nil, uint64(len(bits))), bits...)
	t, of := p.loadTile(w, area)
	if of != nil {
		out = p.Residual.Encode(out, t)
	}
	if p.MaxError > 0 || p.LatentOnly {
		p.finish(w, area, t, of)
	}
	return out
}

// DecodeTile is the inverse of EncodeTile.
func (p *Page) DecodeTile(area image.Rectangle, data []byte) error {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	n, size := binary.Uvarint(data)
	if size <= 0 || n > uint64(len(data)-size) {
		return errors.New("a tile is cut short")
	}
	p.codeBinary(entropy.Reading(data[size:][:n]), w, area, false)
	t, of := p.layOut(w, area)
	if of != nil {
		if err := p.Residual.Decode(t, data[size+int(n):]); err != nil {
			return err
		}
	}
	p.finish(w, area, t, of)
	return nil
}

// codeBinary writes or reads the bilevel and the recalled channels, if there are any.
func (p *Page) codeBinary(c entropy.Coder, w *workspace, area image.Rectangle, writing bool) (found bool) {
	for _, ch := range p.channelsOf(bilevel) {
		w.planes[0], found = resize(w.planes[0], area.Dx()*area.Dy()), true
		if writing {
			load(w.planes[0], area.Dx(), p.coded, area, ch.index, ch.levels())
		}
		residual.Bilevel(c, w.planes[0], area.Dx())
		if !writing {
			store(p.coded, area, ch.index, w.planes[0], ch.values)
		}
	}
	if of := p.channelsOf(recalled); of != nil {
		p.codeRecalled(c, of, writing, area)
		return true
	}
	return found
}

// finish writes an area of the raster as the receiver has it.
func (p *Page) finish(w *workspace, area image.Rectangle, t *residual.Tile, of []*channel) {
	r := p.coded
	for i, ch := range of {
		store(r, area, ch.index, t.Planes[i].Pix, ch.values)
	}
	if p.LatentOnly {
		p.paintAll(w, area, func(ch *channel, greys []uint8) {
			if values := ch.valueOf(); ch.way == painted {
				store(r, area, ch.index, greys, values[:])
			}
		})
	}
	for _, ch := range p.channels {
		for y := area.Min.Y; y < area.Max.Y && ch.way <= repeated; y++ {
			r.Edit(y, func(row container.Row) {
				for at := area.Min.X * r.Channels; at < area.Max.X*r.Channels; at += r.Channels {
					if ch.way == constant {
						row.Set(at+ch.index, ch.values[0])
					} else {
						row.Set(at+ch.index, row.At(at+ch.source))
					}
				}
			})
		}
	}
	if p.palette != nil {
		p.expand(area)
	}
}

// paintAll shows the autoencoder's picture of each sketched channel to use.
func (p *Page) paintAll(w *workspace, area image.Rectangle, use func(ch *channel, greys []uint8)) {
	for i, ch := range p.sketched() {
		if i == 0 {
			w.guide = p.paint(w.guide, ch, area)
			use(ch, w.guide)
			continue
		}
		w.greys = p.paint(w.greys, ch, area)
		addMain(w.greys, w.guide)
		use(ch, w.greys)
	}
}
