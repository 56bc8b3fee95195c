package scene

import (
	"encoding/binary"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
	"github.com/edged/edged/codec/recall"
)

// A raster's scene has a form for each way. For Alone, its one piece is the last
// picture's samples. For Drawn, its pieces are a history of such, and its
// weights are that coder's terms.

// bytesOf returns a raster's samples as recall.Format describes them. They may be the raster's own.
func bytesOf(r *container.Raster) []byte {
	if r.Depth <= 8 {
		return r.Pix8
	}
	data := make([]byte, 0, r.Bytes())
	for _, v := range r.Pix16 {
		data = binary.LittleEndian.AppendUint16(data, v)
	}
	return data
}

func newRaster(s container.Shape) *container.Raster {
	if s.Depth <= 8 {
		return &container.Raster{Shape: s, Pix8: make([]uint8, s.Samples())}
	}
	return &container.Raster{Shape: s, Pix16: make([]uint16, s.Samples())}
}

// rasterOf is the inverse of bytesOf. It cuts off bits that a damaged scene has too many.
func rasterOf(s container.Shape, data []byte) *container.Raster {
	r, mask := newRaster(s), uint16(s.Max())
	for i := range r.Pix8 {
		r.Pix8[i] = data[i] & uint8(mask)
	}
	for i := range r.Pix16 {
		r.Pix16[i] = binary.LittleEndian.Uint16(data[2*i:]) & mask
	}
	return r
}

// last returns the samples of a raster scene's last picture.
func (s *Scene) last() []byte {
	if s.form != Predicted {
		return s.pieces[0]
	}
	r, row := newRaster(s.Shape), make([]int16, s.Shape.Width)
	for i, p := range planesOf(r, 0, true) {
		for y := range r.Height {
			for x := range row {
				row[x] = int16(min(max(readRecord(s.pieces[i][(y*r.Width+x)*recordBytes:]).last/p.step, p.least), p.most))
			}
			p.store(0, y, row)
		}
	}
	return bytesOf(r)
}

// in returns the scene in the form for a way. Another form starts again from the last picture.
func (s *Scene) in(way Way) *Scene {
	if s.form == way {
		return s
	}
	other := &Scene{Layout: s.Layout, form: way, age: 1}
	if way == Predicted {
		other.weights, other.pieces = s.priorsIn(priors()), firstRaster(rasterOf(s.Shape, s.last()))
	} else {
		other.weights, other.pieces = make([]int16, len(entropy.Terms{})), slices.Repeat([][]byte{s.last()}, recall.Layers)
	}
	return other
}

// Suggest returns the ways that may suit p, which has the scene's layout, the
// likeliest first. Unless afresh is set, it is one way, and a scene that is being
// predicted stays so.
func (s *Scene) Suggest(p Picture, afresh bool) []Way {
	if p.Raster == nil || !afresh && s.form == Predicted {
		return []Way{Predicted}
	}
	switch maybe, surely := recall.Format(s.Shape).Suits(bytesOf(p.Raster), s.last()); {
	case !maybe:
		return []Way{Predicted}
	case surely || !afresh:
		return []Way{Drawn}
	}
	return []Way{Drawn, Predicted}
}

// draw writes the samples of a picture, or reads them if they are nil, and returns the next scene.
func (s *Scene) draw(c entropy.Coder, samples []byte) *Scene {
	next := &Scene{Layout: s.Layout, form: Drawn, age: 1, weights: slices.Clone(s.weights)}
	next.pieces = recall.Format(s.Shape).Sequel(c, (*entropy.Terms)(next.weights), s.pieces, samples)
	return next
}
