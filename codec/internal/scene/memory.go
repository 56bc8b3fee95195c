package scene

import (
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/recall"
	"github.com/edged/edged/codec/internal/spill"
)

// MaxSize bounds the Size of a raster's scene, and of any in a stream of version 2.
// A picture that would take more has no scene.
const MaxSize = 56 << 20

// Small is the Size up to which a scene is not worth a file of its own.
const Small = 256 << 10

// overhead is the most that a scene holds besides its pieces.
const overhead = 64 << 10

// fits reports whether a raster's scene stays within MaxSize in every form.
func fits(s container.Shape) bool { return recall.Layers*s.Bytes()+overhead <= MaxSize }

// Size is about how many bytes the scene would take in memory. Both ends go by
// it to choose the scenes that they keep.
func (s *Scene) Size() int64 { return int64(1024+2*len(s.weights)) + s.body.Load().size }

func sizeOf(pieces []*piece) (size int64) {
	for _, p := range pieces {
		if size += p.Len() + 32; p.Width() == 0 {
			size += 32 * int64(p.Height()-1)
		}
	}
	return size
}

// Resident is how much of Size is in memory.
func (s *Scene) Resident() int64 {
	if b := s.body.Load(); b.shelf != nil {
		return s.Size() - b.size
	}
	return s.Size()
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

// A Need is about what coding a picture against a scene takes, in bytes.
type Need struct {
	Resident int64 // with the next scene, unless that goes to a shelf
	Band     int64 // more for each band that is being worked on
	Next     int64 // the next scene, wherever it lies

	// These may lie in a Space.
	Picture int64 // a decoded one
	Streams int64 // An encoder codes the picture alone rather than send more.
}

// Need returns what coding a picture in some way takes, given what Numbers said
// and whether the next scene goes to a shelf.
func (s *Scene) Need(way Way, numbers int64, shelve bool) (n Need) {
	const nets = 512 << 10
	if size := s.Shape.Bytes(); s.IsSpectrum() {
		n = Need{Next: s.Size() + 4*numbers, Picture: 2 * numbers, Resident: 4 * s.blocks()}
		n.Streams = n.Next + n.Picture + n.Resident
		var field int64
		for _, g := range s.grids() {
			field, n.Band = max(field, fieldMemory(g.Cols, g.Rows)), n.Band+int64(g.Cols)*columnMemory
		}
		n.Band += field + nets
	} else {
		n = Need{Next: recordBytes * s.Shape.Samples(), Picture: size, Band: fieldMemory(s.Shape.Width, s.Shape.Height) + size/maxBands + nets}
		if way == Drawn {
			n.Next, n.Band = recall.Layers*size, recall.Format(s.Shape).SequelMemory()
		}
		if s.form != way {
			n.Next = 2*n.Next + size
		}
		n.Next += overhead
		n.Streams = n.Next + 2*size
	}
	if shelve || s.File() != "" {
		if n.Resident += DeskMemory; way == Predicted {
			n.Band += s.window()
		}
	}
	switch {
	case way == Drawn && s.form == Drawn: // That coder has the picture and both histories in memory whole.
		n.Resident += s.Shape.Bytes() + n.Next + s.Size() - s.Resident()
	case way == Drawn:
		n.Resident += (recall.Layers+2)*s.Shape.Bytes() + overhead
	case !shelve:
		n.Resident += n.Next
	}
	return n
}

// window is how much of the old and the next scene a band of a predicted picture works on at once.
func (l *Layout) window() int64 {
	const rows = 2*tileHeight + 2*(maxMotion+margin)
	size, pieces := int64(l.Shape.Width*l.Shape.Channels)*int64(min(rows, 2*l.Shape.Height))*recordBytes, l.Shape.Channels
	for _, g := range l.grids() {
		size, pieces = size+int64(g.Cols)*int64(2*min(tileHeight+margin, g.Rows))*recordBytes, pieces+1
	}
	return size + int64(pieces)*4*spill.ChunkSize
}

// columnMemory is what a rowCoder and its batches hold for each block of a row.
const columnMemory = 4 << 10

func fieldMemory(width, height int) int64 {
	width, height = min(width, tileWidth), min(height, tileHeight)
	return int64(2 * layers * (width + 2*height + 6*margin) * (height + 2*margin))
}
