package page

import (
	"image"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/internal/fuzzy"
)

type sample interface{ uint8 | uint16 }

// load copies one channel of a rectangle to dst, which has stride cells to a
// row, through a table.
func load[T sample](dst []T, stride int, r *container.Raster, area image.Rectangle, channel int, table []T) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		row, at := dst[(y-area.Min.Y)*stride:][:area.Dx()], area.Min.X*r.Channels+channel
		if from := r.Row(y); r.Depth <= 8 {
			gather(row, from.Pix8[at:], r.Channels, table)
		} else {
			gather(row, from.Pix16[at:], r.Channels, table)
		}
	}
}

func gather[T, S sample](row []T, pix []S, step int, table []T) {
	for x := range row {
		row[x] = table[pix[x*step]]
	}
}

// store is the inverse of load, for a src without gaps between its rows.
func store[T sample](r *container.Raster, area image.Rectangle, channel int, src []T, table []uint16) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		row, at := src[(y-area.Min.Y)*area.Dx():][:area.Dx()], area.Min.X*r.Channels+channel
		r.Edit(y, func(to container.Row) {
			if r.Depth <= 8 {
				scatter(to.Pix8[at:], r.Channels, row, table)
			} else {
				scatter(to.Pix16[at:], r.Channels, row, table)
			}
		})
	}
}

func scatter[T, S sample](pix []S, step int, row []T, table []uint16) {
	for x, v := range row {
		pix[x*step] = S(table[v])
	}
}

func (p *Page) bounds() image.Rectangle { return image.Rect(0, 0, p.coded.Width, p.coded.Height) }

// PatchArea is the part of the raster that the ith patch covers.
func (p *Page) PatchArea(i int) image.Rectangle {
	x, y := i%p.columns*fuzzy.Side, i/p.columns*fuzzy.Side
	return image.Rect(x, y, x+fuzzy.Side, y+fuzzy.Side).Intersect(p.bounds())
}

// cut fills patches with a channel's greys, from the patch first on. A patch
// that overhangs the raster repeats its edge.
func (p *Page) cut(patches []fuzzy.Patch, first, channel int, greys []uint8) {
	for i := range patches {
		patch, area := &patches[i], p.PatchArea(first+i)
		load(patch[:], fuzzy.Side, p.coded, area, channel, greys)
		for y := range fuzzy.Side {
			row := patch[y*fuzzy.Side:][:fuzzy.Side]
			if y >= area.Dy() {
				copy(row, patch[(y-1)*fuzzy.Side:])
			}
			for x := area.Dx(); x < fuzzy.Side; x++ {
				row[x] = row[x-1]
			}
		}
	}
}

// paint returns the autoencoder's picture of an area that starts on a patch.
func (p *Page) paint(dst []uint8, ch *channel, area image.Rectangle) []uint8 {
	width, columns := area.Dx(), ceil(area.Dx(), fuzzy.Side)
	dst = resize(dst, width*area.Dy())
	patches, codes := make([]fuzzy.Patch, columns), make([]autoencoder.Code, columns)
	for top := area.Min.Y; top < area.Max.Y; top += fuzzy.Side {
		for i := range codes {
			codes[i] = ch.codes.At(top/fuzzy.Side*p.columns + area.Min.X/fuzzy.Side + i)
		}
		p.Autoencoder.Decode(patches, codes)
		for y := range min(fuzzy.Side, area.Max.Y-top) {
			row := dst[(top-area.Min.Y+y)*width:][:width]
			for i := range patches {
				copy(row[i*fuzzy.Side:], patches[i][y*fuzzy.Side:][:fuzzy.Side])
			}
		}
	}
	return dst
}

// difference is how a channel other than the main one is sketched.
func difference(grey, main uint8) uint8 { return uint8((int(grey) - int(main) + 256) / 2) }

// addMain undoes difference.
func addMain(greys, main []uint8) {
	for i, d := range greys {
		greys[i] = uint8(min(max(2*int(d)-256+int(main[i]), 0), 255))
	}
}

// resize returns n elements of any value, in buf if it has room.
func resize[T any](buf []T, n int) []T {
	if cap(buf) < n {
		return make([]T, n)
	}
	return buf[:n]
}
