package report

import (
	"image"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Axes describes the frame of a plot.
type Axes struct {
	X, Y string // labels
	LogY bool   // every y must then be positive
}

// Series is one named curve or cloud. With no X, the points are numbered from 1.
type Series struct {
	Name string
	X, Y []float64
}

// Len returns the number of points.
func (s Series) Len() int { return len(s.Y) }

// XY returns one point.
func (s Series) XY(i int) (x, y float64) {
	if s.X == nil {
		return float64(i + 1), s.Y[i]
	}
	return s.X[i], s.Y[i]
}

// colour follows Okabe and Ito's palette, which colour-blind readers can tell apart.
func colour(i int) color.Color {
	palette := []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}}
	return palette[i%len(palette)]
}

// Lines plots curves, wide enough for one or two to a row.
func Lines(caption string, axes Axes, series ...Series) Figure {
	return axes.figure(caption, 340, 230, func(p *plot.Plot) error {
		for i, s := range series {
			line, err := plotter.NewLine(s)
			if err != nil {
				return err
			}
			line.Color, line.Width, line.Dashes = colour(i), 1.5, plotutil.Dashes(i)
			p.Add(line)
			if s.Name != "" {
				p.Legend.Add(s.Name, line)
			}
		}
		if len(series) > 1 && !axes.LogY {
			p.Y.Max += 0.12 * float64(len(series)) * (p.Y.Max - p.Y.Min) // room for the legend
		}
		return nil
	})
}

// Scatter plots a cloud of points, small enough for four or five to a row.
func Scatter(caption string, axes Axes, s Series) Figure {
	return axes.figure(caption, 200, 190, func(p *plot.Plot) error {
		dots, err := plotter.NewScatter(s)
		if err != nil {
			return err
		}
		dots.GlyphStyle = draw.GlyphStyle{Color: colour(0), Radius: 0.7, Shape: draw.BoxGlyph{}}
		p.Add(dots)
		return nil
	})
}

// Histogram plots the counts of the values 0, 1, 2 and so on, at the size of a [Scatter].
func Histogram(caption string, axes Axes, counts []float64) Figure {
	return axes.figure(caption, 200, 165, func(p *plot.Plot) error {
		h := &plotter.Histogram{Width: 1, FillColor: colour(0), LineStyle: draw.LineStyle{Color: colour(0), Width: 0.3}}
		for i, count := range counts {
			h.Bins = append(h.Bins, plotter.HistogramBin{Min: float64(i) - 0.5, Max: float64(i) + 0.5, Weight: count})
		}
		p.Add(h)
		return nil
	})
}

func (a Axes) figure(caption string, width, height vg.Length, fill func(*plot.Plot) error) Figure {
	return Figure{Caption: caption, Plot: true, Wide: width > 200, draw: func() (image.Image, error) {
		p := plot.New()
		p.X.Label.Text, p.Y.Label.Text, p.Legend.Top = a.X, a.Y, true
		sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
		for _, f := range []*font.Font{&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font, &p.Legend.TextStyle.Font} {
			*f = sans
		}
		p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = caption, sans, 4
		p.Title.TextStyle.Font.Size = 11
		if err := fill(p); err != nil {
			return nil, err
		}
		if a.LogY && p.Y.Min > 0 && p.Y.Min < p.Y.Max { // the scale panics on anything else
			p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		}
		canvas := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(144))
		p.Draw(draw.Crop(draw.New(canvas), 2, -6, 2, -4))
		return canvas.Image(), nil
	}}
}
