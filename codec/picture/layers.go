package picture

import (
	"errors"
	"image"
	"image/color"
	"math"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"

	"github.com/edged/edged/codec/container"
)

// A page's layers may cover it maxCoats times, and decode to maxLayerPixels in all.
// That bounds the time that a forged file takes.
const maxCoats, maxLayerPixels = 12, 1 << 29

var errTooManyLayers = errors.New("the page has too many images")

// A sheet is a page that is being painted.
type sheet struct {
	*image.RGBA
	mem             *container.Allowance
	painted, pixels int64
}

// fromLayers paints a page. It leaves most of the memory for one layer and its mask.
func fromLayers(v *container.View, side int, mem *container.Allowance) (*source, error) {
	width, height := v.Size[0], v.Size[1]
	scale := float64(min(side, largestSide(width, height, mem.Left()/3))) / float64(max(width, height))
	width, height = max(int(float64(width)*scale+0.5), 1), max(int(float64(height)*scale+0.5), 1)
	if err := mem.Take(4 * int64(width) * int64(height)); err != nil {
		return nil, err
	}
	s, held := sheet{RGBA: image.NewRGBA(image.Rect(0, 0, width, height)), mem: mem}, mem.Taken()
	draw.Draw(s.RGBA, s.Rect, image.White, image.Point{}, draw.Src)
	for _, layer := range v.Layers {
		if err := s.paint(layer); err != nil {
			return nil, err
		}
		mem.Release(held)
	}
	src := fromImage(s.RGBA)
	src.orientation = v.Orientation
	return src, nil
}

func (s *sheet) paint(layer container.Layer) error {
	m := layer.Place
	for i := range 3 {
		m[i], m[3+i] = m[i]*float64(s.Rect.Dx()), m[3+i]*float64(s.Rect.Dy())
	}
	area := s.covered(m)
	if s.painted += int64(area.Dx()) * int64(area.Dy()); s.painted > maxCoats*int64(len(s.Pix)/4) {
		return errTooManyLayers
	}
	if area.Empty() {
		return nil
	}
	if layer.Mask == nil {
		return s.place(s.RGBA, layer.Paint, m)
	}
	if err := s.mem.Take(4 * int64(area.Dx()) * int64(area.Dy())); err != nil {
		return err
	}
	coat := image.NewRGBA(area)
	if err := s.place(coat, layer.Mask, m); err != nil {
		return err
	}
	mask := image.NewAlpha(area)
	for i := range mask.Pix {
		mask.Pix[i] = coat.Pix[4*i]
	}
	if layer.Paint == nil {
		draw.Draw(coat, area, image.NewUniform(color.RGBA{layer.Fill[0], layer.Fill[1], layer.Fill[2], 255}), image.Point{}, draw.Src)
	} else if err := s.place(coat, layer.Paint, m); err != nil {
		return err
	}
	draw.DrawMask(s.RGBA, area, coat, area.Min, mask, area.Min, draw.Over)
	return nil
}

// covered returns the part of the sheet that m maps the unit square into.
func (s *sheet) covered(m f64.Aff3) image.Rectangle {
	ends := func(row []float64, most int) (low, high int) {
		within := func(v float64) int { return int(min(max(v, 0), float64(most))) }
		return within(row[2] + min(row[0], 0) + min(row[1], 0)), within(math.Ceil(row[2] + max(row[0], 0) + max(row[1], 0)))
	}
	left, right := ends(m[:3], s.Rect.Dx())
	top, bottom := ends(m[3:], s.Rect.Dy())
	return image.Rect(left, top, right, bottom)
}

// place decodes a picture at about the size that m gives it, and draws it there.
func (s *sheet) place(on *image.RGBA, view func(*container.Allowance) (*container.View, error), m f64.Aff3) error {
	defer s.mem.Release(s.mem.Taken())
	v, err := view(s.mem)
	if err != nil {
		return err
	}
	side := int(min(math.Round(max(math.Hypot(m[0], m[3]), math.Hypot(m[1], m[4]), 1)), container.MaxSide))
	src, err := fromView(v, side, s.mem)
	if err != nil {
		return err
	}
	if s.pixels += int64(src.width) * int64(src.height); s.pixels > maxLayerPixels {
		return errTooManyLayers
	}
	small, err := fit(src, side, s.mem)
	if err != nil {
		return err
	}
	w, h := float64(small.Rect.Dx()), float64(small.Rect.Dy())
	draw.ApproxBiLinear.Transform(on, f64.Aff3{m[0] / w, m[1] / h, m[2], m[3] / w, m[4] / h, m[5]}, small, small.Rect, draw.Src, nil)
	return nil
}
