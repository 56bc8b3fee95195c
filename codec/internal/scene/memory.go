package scene

import (
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/recall"
)

// MaxSize bounds a scene's Size. A picture that would take more has no scene.
const MaxSize = 56 << 20

// overhead is the most that a scene holds besides its pieces.
const overhead = 64 << 10

// fits reports whether a raster's scene stays within MaxSize in every form.
func fits(s container.Shape) bool { return recall.Layers*s.Bytes()+overhead <= MaxSize }

// Size is about how many bytes the scene holds.
func (s *Scene) Size() int64 {
	size := int64(1024 + 2*len(s.weights))
	for _, piece := range s.pieces {
		size += int64(len(piece)) + 32
	}
	return size
}

// FirstSize bounds the Size of First's result, given what Numbers said.
func (l *Layout) FirstSize(numbers int64) int64 {
	size := overhead + l.Shape.Bytes() + (numbers+l.blocks())*recordBytes
	for _, g := range l.Grids {
		size += 32 * int64(g.Rows)
	}
	return size
}

// MaxNumbers is the most that Numbers can say of a picture of this layout.
func (l *Layout) MaxNumbers() int64 { return 64 * l.blocks() }

// Memory is about what coding a picture in some way takes, with the picture and
// the next scene, and what each band that is being worked on takes besides.
func (s *Scene) Memory(way Way, numbers int64) (picture, band int64) {
	const nets = 512 << 10
	if s.IsSpectrum() {
		for _, g := range s.grids() {
			band = max(band, fieldMemory(g.Cols, g.Rows))
		}
		for _, g := range s.grids() {
			band += int64(g.Cols) * columnMemory
		}
		return s.Size() + 6*numbers + 4*s.blocks(), band + nets
	}
	size := recordBytes * s.Shape.Samples()
	if band = fieldMemory(s.Shape.Width, s.Shape.Height) + nets; way == Drawn {
		size, band = recall.Layers*s.Shape.Bytes(), recall.Format(s.Shape).SequelMemory()
	}
	if s.form != way {
		size = 2*size + s.Shape.Bytes()
	}
	return overhead + size + 2*s.Shape.Bytes(), band
}

// columnMemory is what a rowCoder and its batches hold for each block of a row.
const columnMemory = 4 << 10

func fieldMemory(width, height int) int64 {
	width, height = min(width, tileWidth), min(height, tileHeight)
	return int64(2 * layers * (width + 2*height + 6*margin) * (height + 2*margin))
}
