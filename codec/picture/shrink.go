package picture

import (
	"image"
	"image/color"
	"math"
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

// squared repeats rows or columns until oblong pixels, such as a fax's, are square.
// aspect is their height over their width. One that no device has is ignored.
func squared(src *source, aspect float64) *source {
	if off := math.Abs(math.Log2(aspect)); math.IsNaN(off) || off < 0.01 || off > 3 {
		return src
	}
	wide := &source{width: int(float64(src.width)*max(1/aspect, 1) + 0.5), height: int(float64(src.height)*max(aspect, 1) + 0.5), orientation: src.orientation}
	wide.rows = func(yield func([]uint8) bool) {
		long, read, made := make([]uint8, 3*wide.width), int64(0), int64(0)
		for row := range src.rows {
			for x := range wide.width {
				copy(long[3*x:][:3], row[3*(int64(x)*int64(src.width)/int64(wide.width)):])
			}
			for read++; made*int64(src.height) < read*int64(wide.height); made++ {
				if !yield(long) {
					return
				}
			}
		}
	}
	return wide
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
