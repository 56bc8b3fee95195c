package report

import (
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
)

// Dots plots up to three clouds of positive points, as discs, crosses and
// rings, at a size for three to a row. Both axes start at zero.
func Dots(caption string, axes Axes, series ...Series) Figure {
	shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.CrossGlyph{}, draw.RingGlyph{}}
	return axes.figure(caption, 280, 200, func(p *plot.Plot) error {
		for i, s := range series {
			if s.Len() == 0 {
				continue
			}
			dots, err := plotter.NewScatter(s)
			if err != nil {
				return err
			}
			dots.GlyphStyle = draw.GlyphStyle{Color: colour(i), Radius: 3.2, Shape: shapes[i]}
			if i == 0 {
				dots.Radius = 1.8
			}
			p.Add(dots)
			p.Legend.Add(s.Name, dots)
		}
		p.X.Min, p.X.Max = 0, max(p.X.Max, 0.1)
		p.Y.Min, p.Y.Max = 0, 1.4*max(p.Y.Max, 1) // with room for the legend
		return nil
	})
}
