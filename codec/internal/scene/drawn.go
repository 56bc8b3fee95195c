package scene

import (
	"encoding/binary"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/recall"
	"github.com/edged/edged/codec/internal/spill"
)

// A raster's scene has a form for each way. For Alone, its one piece is the last
// picture's samples. For Drawn, its pieces are a history of such, and its
// weights are that coder's terms.

func rowBytes(s container.Shape) int { return s.Width * s.Channels * ((s.Depth + 7) / 8) }

// appendRow adds samples as recall.Format describes them.
func appendRow(data []byte, row container.Row) []byte {
	for _, v := range row.Pix16 {
		data = binary.LittleEndian.AppendUint16(data, v)
	}
	return append(data, row.Pix8...)
}

// bytesOf returns all rows as appendRow does. They may be the raster's own.
func bytesOf(r *container.Raster) []byte {
	if r.Pix8 != nil {
		return r.Pix8
	}
	data := make([]byte, 0, r.Bytes())
	for y := range r.Height {
		data = appendRow(data, r.Row(y))
	}
	return data
}

// readRow is the inverse of appendRow. It cuts off bits that a damaged scene has too many.
func readRow(row container.Row, data []byte, mask uint16) {
	for i := range row.Pix8 {
		row.Pix8[i] = data[i] & uint8(mask)
	}
	for i := range row.Pix16 {
		row.Pix16[i] = binary.LittleEndian.Uint16(data[2*i:]) & mask
	}
}

// oneRow returns a raster for any row of a shape.
func oneRow(s container.Shape) *container.Raster {
	s.Height = 1
	return container.RasterIn(nil, s)
}

// last returns a function that puts a row of a raster scene's last picture into r, which is oneRow's.
func (d *desk) last(s *Scene) (r *container.Raster, read func(y int)) {
	r, pieces := oneRow(s.Shape), d.open(s)
	planes, values := planesOf(r, 0, true), make([]int16, s.Shape.Width)
	return r, func(y int) {
		if s.form != Predicted {
			readRow(r.Row(0), pieces[0].Row(y), uint16(s.Shape.Max()))
			return
		}
		for i, p := range planes {
			records := pieces[i].Row(y)
			for x := range values {
				values[x] = int16(min(max(readRecord(records[x*recordBytes:]).last/p.step, p.least), p.most))
			}
			p.store(0, 0, values)
		}
	}
}

// in returns the scene in the form for a way. Another form starts again from the last picture.
func (d *desk) in(s *Scene, way Way) *Scene {
	if s.form == way {
		return s
	}
	other := &Scene{Layout: s.Layout, form: way, age: 1}
	r, read := d.last(s)
	if way == Predicted {
		other.weights = s.priorsIn(priors())
		pieces, finish := d.create(other)
		firstRecords(pieces, r, read)
		finish()
		return other
	}
	samples := make([]byte, 0, s.Shape.Bytes())
	for y := range s.Shape.Height {
		read(y)
		samples = appendRow(samples, r.Row(0))
	}
	other.weights = make([]int16, len(entropy.Terms{}))
	other.setHistory(slices.Repeat([][]byte{samples}, recall.Layers))
	return other
}

func (s *Scene) setHistory(layers [][]byte) {
	b := new(body)
	for _, layer := range layers {
		b.pieces = append(b.pieces, spill.Wrap(layer, rowBytes(s.Shape)))
	}
	b.size = sizeOf(b.pieces)
	s.body.Store(b)
}

// Suggest returns the ways that may suit p, which has the scene's layout, the
// likeliest first. Unless afresh is set, it is one way, and a scene that is being
// predicted stays so.
func (s *Scene) Suggest(p Picture, afresh bool) []Way {
	if p.Raster == nil || !afresh && s.form == Predicted {
		return []Way{Predicted}
	}
	// A large picture is judged by some of its rows of blocks.
	const most, blockRows = 4 << 20, 16
	every, format := int((s.Shape.Bytes()-1)/most+1), recall.Format(s.Shape)
	d := newDesk(Storage{})
	defer d.close()
	r, read := d.last(s)
	size := (s.Shape.Height/every + blockRows) * rowBytes(s.Shape)
	now, before := make([]byte, 0, size), make([]byte, 0, size)
	for y := range s.Shape.Height {
		if y/blockRows%every == 0 {
			read(y)
			now, before = appendRow(now, p.Raster.Row(y)), appendRow(before, r.Row(0))
		}
	}
	format.Height = len(now) / rowBytes(s.Shape)
	switch maybe, surely := format.Suits(now, before); {
	case !maybe:
		return []Way{Predicted}
	case surely || !afresh:
		return []Way{Drawn}
	}
	return []Way{Drawn, Predicted}
}

// Resembles reports whether nearly all samples of a raster of the scene's layout
// are within some distance of the last picture's.
func (s *Scene) Resembles(p Picture, distance int) bool {
	d := newDesk(Storage{})
	defer d.close()
	r, read := d.last(s)
	var all, far int
	for y := 0; y < s.Shape.Height; y += 7 {
		read(y)
		now, before := p.Raster.Row(y), r.Row(0)
		for i := range r.Width * r.Channels {
			all, far = all+1, far+int(oneIf(int(abs(int32(now.At(i))-int32(before.At(i)))) > distance))
		}
	}
	return far <= all/50
}

// draw writes the samples of a picture, or reads them if they are nil. It returns them, and the next scene.
func (d *desk) draw(s *Scene, c entropy.Coder, samples []byte) ([]byte, *Scene) {
	var history [][]byte
	for _, p := range d.open(s) {
		history = append(history, p.Flat())
	}
	next := &Scene{Layout: s.Layout, form: Drawn, age: 1, weights: slices.Clone(s.weights)}
	history = recall.Format(s.Shape).Sequel(c, (*entropy.Terms)(next.weights), history, samples)
	if next.setHistory(history); d.Shelf != nil {
		next.Shelve(d.Shelf)
	}
	return history[0], next
}
