package picture

import (
	"image"
	"image/color"
)

// shrink gives each pixel the mean of the area that it covers, and turns the picture upright.
func shrink(src *source, side int) *image.RGBA {
	fit := func(n int) int { return max(int(int64(n)*int64(side)/int64(max(src.width, src.height, side))), 1) }
	w, h := fit(src.width), fit(src.height)
	small := image.NewRGBA(image.Rectangle{Max: image.Pt(w, h)})
	if transposes(src.orientation) {
		small = image.NewRGBA(image.Rectangle{Max: image.Pt(h, w)})
	}
	area := int64(src.width) * int64(src.height)
	narrow, sums := make([]int64, 3*w+3), make([]int64, 3*w)
	rows := spread{from: src.height, to: h}
	for row := range src.rows {
		clear(narrow)
		columns := spread{from: src.width, to: w}
		for ; len(row) > 0; row = row[3:] {
			x, here, beyond, _ := columns.next()
			for c, level := range row[:3] {
				narrow[3*x+c] += here * int64(level)
				narrow[3*x+c+3] += beyond * int64(level)
			}
		}
		y, here, beyond, full := rows.next()
		for i := range sums {
			sums[i] += here * narrow[i]
		}
		if !full {
			continue
		}
		mean := func(i int) uint8 { return uint8((sums[i] + area/2) / area) }
		for x := range w {
			at := upright(x, y, w, h, src.orientation)
			small.SetRGBA(at.X, at.Y, color.RGBA{mean(3 * x), mean(3*x + 1), mean(3*x + 2), 255})
		}
		for i := range sums {
			sums[i] = beyond * narrow[i]
		}
	}
	return small
}

// A spread shares out each of from pixels among to, which are no more.
type spread struct{ from, to, at, filled int }

// next returns where the next pixel falls, its weight there and in the pixel
// beyond, and whether it fills the first.
func (s *spread) next() (at int, here, beyond int64, full bool) {
	at, room := s.at, s.from-s.filled
	if s.filled += s.to; s.to < room {
		return at, int64(s.to), 0, false
	}
	s.at, s.filled = s.at+1, s.to-room
	return at, int64(room), int64(s.filled), true
}

func transposes(orientation int) bool { return 5 <= orientation && orientation <= 8 }

// upright returns where a pixel is shown under one of TIFF's eight orientations.
func upright(x, y, w, h, orientation int) image.Point {
	if orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8 {
		x = w - 1 - x
	}
	if orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7 {
		y = h - 1 - y
	}
	if transposes(orientation) {
		x, y = y, x
	}
	return image.Pt(x, y)
}
