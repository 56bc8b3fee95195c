package codec

import (
	"context"
	"errors"
	"image"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
)

// The ways in which Preview declines a sound stream.
var (
	// ErrNoPreview says that the stream has no latents.
	ErrNoPreview = errors.New("the file has no preview")
	// ErrBusy says that the Budget cannot spare the memory just now.
	ErrBusy = errors.New("there is no free memory for a preview")
)

// previewMemory is what drawing takes, apart from the rows of a wide page.
const previewMemory = 9 << 20

// Preview draws the autoencoder's picture of a stream's largest page, at most 512
// pixels wide and high. It reads only the head and the latents, and never waits
// for memory. Nothing has verified the picture.
func Preview(ctx context.Context, next func() (Frame, error), opt DecodeOptions) (_ image.Image, err error) {
	defer survive(&err)
	r := &frameReader{next: next}
	h := readHead(r)
	if r.err != nil {
		return nil, r.err
	}
	if len(h.shapes) == 0 || h.citation != nil && h.citation.way != scene.Alone {
		return nil, ErrNoPreview
	}
	model, err := opt.model(h.model)
	if err != nil {
		return nil, err
	}
	main, pixels := 0, func(i int) int64 { return int64(h.shapes[i].Width) * int64(h.shapes[i].Height) }
	for i := range h.shapes {
		if pixels(i) > pixels(main) {
			main = i
		}
	}
	for _, shape := range h.shapes[:main] {
		r.skip(KindLatent, r.number(KindLatent, maxSketch(shape)))
	}
	shape := h.shapes[main]
	size := r.number(KindLatent, maxSketch(shape))
	memory := newShare(opt.Budget)
	resident, bulk := page.Memory(shape, h.fidelity == Latent)
	if !memory.grow(size + resident + bulk + min(previewMemory, 32*pixels(main)+1<<20) + 128*int64(shape.Width)) {
		return nil, ErrBusy
	}
	defer memory.shrink(0)

	p := page.New(&container.Raster{Shape: shape}, h.settings(model))
	if sketch := r.read(KindLatent, make([]byte, 0, size), size); r.err == nil {
		if err := p.ReadSketch(sketch); err != nil {
			r.corrupt("%v", err)
		}
	}
	if err := errors.Join(r.err, ctx.Err()); err != nil {
		return nil, err
	}
	return p.Preview(h.showsRGB()), nil
}
