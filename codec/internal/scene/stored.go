package scene

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/codec/recall"
)

// A header is the first block of a stored scene, in little-endian order.
type header struct {
	Form, Age uint8
	Shape     [4]uint32
	Grids     [4][4]uint16
	Steps     [4][64]uint16
}

// Blocks returns the scene as runs of bytes, which must not be changed: a
// header, the weights and the pieces.
func (s *Scene) Blocks() [][]byte {
	h := header{Form: uint8(s.form), Age: uint8(s.age), Steps: s.steps}
	h.Shape = [4]uint32{uint32(s.Shape.Width), uint32(s.Shape.Height), uint32(s.Shape.Channels), uint32(s.Shape.Depth)}
	for i, g := range s.Grids {
		h.Grids[i] = [4]uint16{uint16(g.Cols), uint16(g.Rows), uint16(g.H), uint16(g.V)}
	}
	// Append fails only for types of no fixed size.
	head, _ := binary.Append(nil, binary.LittleEndian, &h)
	weights, _ := binary.Append(nil, binary.LittleEndian, s.weights)
	return append([][]byte{head, weights}, s.pieces...)
}

var errImpossible = errors.New("a scene has an impossible shape")

// FromBlocks is the inverse of Blocks. It checks all that coding relies on.
func FromBlocks(blocks [][]byte) (*Scene, error) {
	var h header
	if len(blocks) < 3 || len(blocks[0]) != binary.Size(h) || len(blocks[1])%2 != 0 {
		return nil, errImpossible
	}
	s := &Scene{weights: make([]int16, len(blocks[1])/2), pieces: blocks[2:]}
	// The lengths are checked above.
	_, _ = binary.Decode(blocks[0], binary.LittleEndian, &h)
	_, _ = binary.Decode(blocks[1], binary.LittleEndian, s.weights)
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
	weights, pieces, size := 0, 1, s.Shape.Bytes()
	switch s.form {
	case Predicted:
		weights, pieces, size = weightCount(rasterNets), s.Shape.Channels, int64(s.Shape.Width*s.Shape.Height*recordBytes)
	case Drawn:
		weights, pieces = len(entropy.Terms{}), recall.Layers
	}
	return len(s.weights) == weights && len(s.pieces) == pieces && !slices.ContainsFunc(s.pieces, func(p []byte) bool { return int64(len(p)) != size })
}

func (s *Scene) soundSpectrum() bool {
	grids, pieces := s.grids(), s.pieces
	if s.form != Predicted || s.Shape != (container.Shape{}) || len(s.weights) != weightCount(spectrumNets) || !slices.Equal(grids, s.Grids[:len(grids)]) {
		return false
	}
	for i, g := range grids {
		// All components have the same MCUs.
		if min(g.H, g.V, g.Rows) < 1 || max(g.H, g.V) > 4 || g.Cols != grids[0].Cols/grids[0].H*g.H || g.Rows != grids[0].Rows/grids[0].V*g.V {
			return false
		}
		if slices.Min(s.steps[i][:]) == 0 || slices.Max(s.steps[i][:]) > maxFine>>fineShift || len(pieces) < 1+g.Rows || int64(len(pieces[0])) != int64(g.Cols)*int64(g.Rows)*recordBytes {
			return false
		}
		for _, row := range pieces[1 : 1+g.Rows] {
			if len(row) < g.Cols || slices.Max(row[:g.Cols]) > 63 {
				return false
			}
			size := g.Cols
			for _, count := range row[:g.Cols] {
				size += int(count) * recordBytes
			}
			if len(row) != size {
				return false
			}
		}
		pieces = pieces[1+g.Rows:]
	}
	return len(pieces) == 0
}
