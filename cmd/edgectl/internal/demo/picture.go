package demo

import (
	"context"
	"fmt"
	"image"
	"image/color"
	"io"
	"math"

	"github.com/dustin/go-humanize"
	"golang.org/x/image/draw"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/sim"
	"github.com/edged/edged/sim/pages"
)

const panelWidth, panelHeight = 288, 192

var columns = []string{"Original", "Text mask", "Preview", "Sealed bytes", "What arrived"}

// A panel shows one stage of one delivery.
type panel struct {
	picture image.Image // at most panelWidth by panelHeight; nil if the file has no such stage
	caption string
}

// drawPanels takes all but the text mask from what crossed the link, and from the archive's disk.
func drawPanels(ctx context.Context, p sim.Parcel, r recording, arrived []byte) ([]panel, error) {
	sent, err := codec.Encode(ctx, container.InMemory(p.Data), codec.EncodeOptions{Quality: p.Quality}, func(codec.Frame) error { return nil })
	if err != nil {
		return nil, err
	}
	defer sent.Close()
	mask, preview := panel{caption: "none: it went as its own bytes"}, panel{caption: "none"}
	if m := sent.TextMask(); m != nil {
		mask = panel{fit(m), fmt.Sprintf("%.0f%% is marked as text", 100*measure.Histogram(m.Pix)[255]/float64(len(m.Pix)))}
	}
	var sketch, all int
	for _, f := range r.frames {
		if all += len(f.Data); f.Kind <= codec.KindLatent {
			sketch += len(f.Data)
		}
	}
	// A stream that was recorded twice or in part still gives what preview it has.
	unread := r.frames
	if m, err := codec.Preview(ctx, func() (f codec.Frame, _ error) {
		if len(unread) == 0 {
			return f, io.ErrUnexpectedEOF
		}
		f, unread = unread[0], unread[1:]
		return f, nil
	}, codec.DecodeOptions{}); err == nil {
		preview = panel{fit(m), fmt.Sprintf("after the first %.1f%% of the bytes", 100*float64(sketch)/float64(all))}
	}

	a, b := pages.Pixels(p.Data), pages.Pixels(arrived)
	original, copied := panel{caption: size(len(p.Data))}, panel{caption: "the same bytes"}
	if a != nil && b != nil {
		original.picture, copied.picture = fit(a.Std()), fit(b.Std())
		original.caption = fmt.Sprintf("%d×%d, %s", a.Width, a.Height, original.caption)
	}
	if string(arrived) != string(p.Data) {
		copied.caption = fmt.Sprintf("every sample within %d", p.MaxError)
		if a != nil && b != nil && len(a.Pix) == len(b.Pix) {
			copied.caption += fmt.Sprintf(", %.1f dB", measure.PSNR(a.Pix, b.Pix))
		}
	}
	return []panel{original, mask, preview, {asGreys(r.sealed), size(len(r.sealed)) + ", of which these are the first"}, copied}, nil
}

func size(bytes int) string { return humanize.Bytes(uint64(bytes)) }

// fit scales m to fill a panel in one direction.
func fit(m image.Image) image.Image {
	w, h := float64(m.Bounds().Dx()), float64(m.Bounds().Dy())
	scale := min(panelWidth/w, panelHeight/h)
	small := image.NewRGBA(image.Rect(0, 0, int(math.Ceil(w*scale-0.5)), int(math.Ceil(h*scale-0.5))))
	draw.BiLinear.Scale(small, small.Rect, m, m.Bounds(), draw.Src, nil)
	return small
}

// asGreys shows the first bytes, each as a square.
func asGreys(data []byte) image.Image {
	const side = 3
	const width = panelWidth / side
	height := min(len(data)/width, panelHeight/side)
	bytes := &image.Gray{Pix: data, Stride: width, Rect: image.Rect(0, 0, width, height)}
	m := image.NewRGBA(image.Rect(0, 0, panelWidth, side*height))
	draw.NearestNeighbor.Scale(m, m.Rect, bytes, bytes.Rect, draw.Src, nil)
	return m
}

// Picture has a row for each delivery, and a column for each stage on its way.
func (r *Result) Picture() image.Image {
	const gap, header, title, caption = 16, 36, 30, 26
	const rowHeight = title + panelHeight + caption + gap/2
	m := image.NewRGBA(image.Rect(0, 0, gap+len(columns)*(panelWidth+gap), header+len(r.Deliveries)*rowHeight+gap/2))
	fill := func(area image.Rectangle, c color.Color) {
		draw.Draw(m, area, image.NewUniform(c), image.Point{}, draw.Src)
	}
	fill(m.Rect, color.White)
	large, bold, small := pages.Bold(20), pages.Bold(15), pages.Regular(15)
	black, grey := color.Gray{24}, color.Gray{88}
	for i, name := range columns {
		pages.Write(m, large, black, image.Pt(gap+i*(panelWidth+gap), header-6), name)
	}
	for row, d := range r.Deliveries {
		top := header + row*rowHeight + title
		pages.Write(m, bold, grey, image.Pt(gap, top-8), fmt.Sprintf("%s, fidelity %s", d.File, d.Fidelity))
		for i, p := range d.panels {
			area := image.Rect(0, 0, panelWidth, panelHeight).Add(image.Pt(gap+i*(panelWidth+gap), top))
			fill(area, color.Gray{240})
			if p.picture != nil {
				margin := area.Size().Sub(p.picture.Bounds().Size()).Div(2)
				draw.Draw(m, p.picture.Bounds().Add(area.Min.Add(margin)), p.picture, image.Point{}, draw.Over)
			}
			pages.Write(m, small, grey, image.Pt(area.Min.X, area.Max.Y+19), p.caption)
		}
	}
	return m
}
