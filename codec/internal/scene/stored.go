package scene

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/pairs"
	"github.com/edged/edged/codec/internal/recall"
	"github.com/edged/edged/codec/internal/spill"
)

// A scene is hashed, and stored if it is small, as blocks behind their lengths:
// a header, the weights, and each piece or each row of a ragged one. One that
// lies on a shelf is stored as a stub.

// A header is the first block of a stored scene, in little-endian order.
type header struct {
	Form, Age uint8
	Shape     [4]uint32
	Grids     [4][4]uint16
	Steps     [4][64]uint16
}

var errImpossible = errors.New("a scene has an impossible shape")

func (s *Scene) pieceShapes() (shapes []pieceShape) {
	for _, g := range s.grids() {
		shapes = append(shapes, pieceShape{height: g.Rows, width: g.Cols * recordBytes}, pieceShape{height: g.Rows, counts: g.Cols})
	}
	if s.IsSpectrum() {
		return shapes
	}
	count, width := 1, rowBytes(s.Shape)
	switch s.form {
	case Predicted:
		count, width = s.Shape.Channels, s.Shape.Width*recordBytes
	case Drawn:
		count = recall.Layers
	}
	return slices.Repeat([]pieceShape{{height: s.Shape.Height, width: width}}, count)
}

// start returns the header and the weights.
func (s *Scene) start() [][]byte {
	h := header{Form: uint8(s.form), Age: uint8(s.age), Steps: s.steps}
	h.Shape = [4]uint32{uint32(s.Shape.Width), uint32(s.Shape.Height), uint32(s.Shape.Channels), uint32(s.Shape.Depth)}
	for i, g := range s.Grids {
		h.Grids[i] = [4]uint16{uint16(g.Cols), uint16(g.Rows), uint16(g.H), uint16(g.V)}
	}
	// Append fails only for types of no fixed size.
	head, _ := binary.Append(nil, binary.LittleEndian, &h)
	weights := pairs.Encode(s.weights)
	return [][]byte{head, weights}
}

// fromStart is the inverse of start. It checks all that coding relies on.
func fromStart(head, weights []byte) (*Scene, error) {
	var h header
	if len(head) != binary.Size(h) || len(weights)%2 != 0 {
		return nil, errImpossible
	}
	s := &Scene{weights: make([]int16, len(weights)/2)}
	// The lengths are checked above.
	_, _ = binary.Decode(head, binary.LittleEndian, &h)
	_, _ = pairs.Decode(weights, s.weights)
	s.form, s.age, s.steps = Way(h.Form), int(h.Age), h.Steps
	s.Shape = container.Shape{Width: int(h.Shape[0]), Height: int(h.Shape[1]), Channels: int(h.Shape[2]), Depth: int(h.Shape[3])}
	for i, g := range h.Grids {
		s.Grids[i] = container.Grid{Cols: int(g[0]), Rows: int(g[1]), H: int(g[2]), V: int(g[3])}
	}
	if s.age < 1 || s.age > maxAge || s.IsSpectrum() && !s.soundSpectrum() || !s.IsSpectrum() && !s.soundRaster() {
		return nil, errImpossible
	}
	return s, nil
}

func (s *Scene) soundRaster() bool {
	if s.Shape.Check() != nil || s.Grids != [4]container.Grid{} || !fits(s.Shape) || s.form > Drawn {
		return false
	}
	return len(s.weights) == [...]int{Alone: 0, Predicted: weightCount(rasterNets), Drawn: len(entropy.Terms{})}[s.form]
}

func (s *Scene) soundSpectrum() bool {
	grids := s.grids()
	if s.form != Predicted || s.Shape != (container.Shape{}) || len(s.weights) != weightCount(spectrumNets) || !slices.Equal(grids, s.Grids[:len(grids)]) {
		return false
	}
	for i, g := range grids {
		// All components have the same MCUs.
		if min(g.H, g.V, g.Rows) < 1 || max(g.H, g.V) > 4 || g.Cols != grids[0].Cols/grids[0].H*g.H || g.Rows != grids[0].Rows/grids[0].V*g.V {
			return false
		}
		if slices.Min(s.steps[i][:]) == 0 || slices.Max(s.steps[i][:]) > maxFine>>fineShift {
			return false
		}
	}
	return true
}

// soundRow reports whether a row of so many blocks has the records that it counts.
func soundRow(row []byte, cols int) bool {
	if len(row) < cols || slices.Max(row[:cols]) > 63 {
		return false
	}
	size := cols
	for _, count := range row[:cols] {
		size += int(count) * recordBytes
	}
	return len(row) == size
}

// Blocks counts what WriteBlocks writes.
func (s *Scene) Blocks() int {
	n := 2
	for _, shape := range s.pieceShapes() {
		if n++; shape.width == 0 {
			n += shape.height - 1
		}
	}
	return n
}

// WriteBlocks writes all that the scene holds. The writer's error must stick.
func (s *Scene) WriteBlocks(w io.Writer) {
	var digits []byte
	length := func(n int) {
		digits = binary.AppendUvarint(digits[:0], uint64(n))
		_, _ = w.Write(digits)
	}
	for _, b := range s.start() {
		length(len(b))
		_, _ = w.Write(b)
	}
	d := newDesk(Storage{})
	defer d.close()
	for _, p := range d.open(s) {
		if p.Width() > 0 {
			length(p.Height() * p.Width())
		}
		for y := range p.Height() {
			row := p.Row(y)
			if p.Width() == 0 {
				length(len(row))
			}
			_, _ = w.Write(row)
		}
	}
}

// ReadBlocks is the inverse of WriteBlocks, given what Blocks said. A large scene
// goes straight to the shelf, if there is one.
func ReadBlocks(r *bufio.Reader, blocks int, shelf Shelf) (_ *Scene, err error) {
	length := func(most int) int {
		n, readErr := binary.ReadUvarint(r)
		if err == nil && (readErr != nil || n > uint64(most)) {
			err = errors.Join(errImpossible, readErr)
		}
		if err != nil {
			return 0
		}
		return int(n)
	}
	fill := func(b []byte) {
		if err == nil {
			_, err = io.ReadFull(r, b)
		}
	}
	block := func(most int) []byte {
		b := make([]byte, length(most))
		fill(b)
		return b
	}
	s, startErr := fromStart(block(overhead), block(overhead))
	if startErr != nil || err != nil || s.Blocks() != blocks || s.FirstSize(0) > MaxSize {
		return nil, errors.Join(errImpossible, err)
	}
	var least int64
	for _, shape := range s.pieceShapes() {
		least += int64(shape.height) * int64(shape.width+shape.counts)
	}
	if least <= Small {
		shelf = nil
	}
	d := newDesk(Storage{Shelf: shelf})
	defer d.close()
	pieces, finish := d.create(s)
	for i, shape := range s.pieceShapes() {
		if size := shape.height * shape.width; size > 0 && length(size) != size {
			return nil, errors.Join(errImpossible, err)
		}
		for y := 0; y < shape.height && err == nil; y++ {
			if shape.width > 0 {
				pieces[i].Edit(y, fill)
			} else if row := block(shape.counts * 64 * recordBytes); soundRow(row, shape.counts) {
				pieces[i].Set(y, row)
			} else {
				err = errors.Join(errImpossible, err)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	finish()
	return s, nil
}

// Stub returns the blocks that stand for a scene on a shelf: the header, the
// weights, the file's name, the size, and each piece's index. It is nil for a scene in memory.
func (s *Scene) Stub() [][]byte {
	b := s.body.Load()
	if b.shelf == nil {
		return nil
	}
	blocks := append(s.start(), []byte(b.name), binary.LittleEndian.AppendUint64(nil, uint64(b.size)))
	for _, index := range b.indexes {
		data, _ := binary.Append(nil, binary.LittleEndian, []int32(index)) // It has a fixed size.
		blocks = append(blocks, data)
	}
	return blocks
}

// FromStub is the inverse of Stub. It reads nothing from the shelf.
func FromStub(blocks [][]byte, shelf Shelf) (*Scene, error) {
	if shelf == nil || len(blocks) < 4 || len(blocks[2]) == 0 || len(blocks[3]) != 8 {
		return nil, errImpossible
	}
	s, err := fromStart(blocks[0], blocks[1])
	if err != nil || len(blocks) != 4+len(s.pieceShapes()) {
		return nil, errImpossible
	}
	b := &body{shelf: shelf, name: string(blocks[2]), size: int64(binary.LittleEndian.Uint64(blocks[3]))}
	for _, data := range blocks[4:] {
		index := make(spill.Index, len(data)/4)
		if binary.Read(bytes.NewReader(data), binary.LittleEndian, []int32(index)) != nil || len(index) < 2 || slices.Min(index) < 1 {
			return nil, errImpossible
		}
		b.indexes = append(b.indexes, index)
	}
	s.body.Store(b)
	return s, nil
}
