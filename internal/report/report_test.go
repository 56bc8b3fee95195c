package report

import (
	"image"
	"io"
	"math"
	"strings"
	"testing"
)

func TestPageHoldsItsPicturesAndEscapesItsText(t *testing.T) {
	const hostile = `"><script>alert(1)</script>`
	p := New(hostile, hostile)
	p.Define(hostile, hostile)
	p.Heading(hostile)
	p.Text(hostile)
	p.Table(hostile, "b").Row(hostile, Judged("7.9", false))
	p.Figures(
		Image(hostile, image.NewGray(image.Rect(0, 0, 2, 2))),
		Lines("lines", Axes{LogY: true}, Series{Name: hostile, Y: []float64{1, 0}}),
		Scatter("scatter", Axes{}, Series{X: []float64{1}, Y: []float64{2}}),
		Histogram("histogram", Axes{}, []float64{0, 3}),
		Figure{Caption: "a gap"},
	)
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"<script": 0, `src="data:image/png;base64,`: 4, "src=": 4, `<td data-column="b" class="bad">7.9<`: 1} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%s occurs %d times, want %d", text, got, want)
		}
	}
}

func TestFigureThatCannotBeDrawnIsNamed(t *testing.T) {
	p := New("title", "finding")
	p.Figures(Lines("the loss", Axes{}, Series{Y: []float64{math.NaN()}}))
	if err := p.Write(io.Discard); err == nil || !strings.Contains(err.Error(), "the loss") {
		t.Errorf("error = %v", err)
	}
}
