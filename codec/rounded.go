package codec

import (
	"context"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
)

// The sender must be able to audit a receipt after the reference has gone, so what
// arrives may not depend on it. A lossy picture that a scene codes is therefore
// first rounded to its page's lattice, and the scene holds the numbers of the
// multiples. One that is coded alone teaches those of the picture that arrives.

// mayRefer reports whether a lossy file can use a reference and give one.
func (h *head) mayRefer() bool {
	return h.fidelity != Latent && len(h.shapes) == 1 && scene.Picture{Raster: &container.Raster{Shape: h.shapes[0]}}.Codable(0)
}

// round makes the picture of a lossy file the numbers of its rounded samples.
func (r *referral) round(ctx context.Context, img *outgoing, mem *container.Allowance) error {
	original := img.parts.Rasters[0]
	// A trial needs a copy too.
	if err := mem.TakeIn(original.Space(), 2*original.Bytes(), 2*original.Window()); err != nil {
		return err
	}
	r.page = img.result.pages[0]
	if _, err := r.page.Analyse(ctx, 1); err != nil {
		return err
	}
	r.lattice, r.picture.Raster = r.page.Lattice(), container.RasterIn(original.Space(), original.Shape)
	r.lattice.Number(r.picture.Raster, original)
	if r.from != nil {
		r.limits = limitsOf(largeVersion)
	}
	return nil
}

// invests reports whether to code the picture by its scene even if that is dearer
// this once. A scene that has learnt the errors of a picture that was coded alone
// says little of how well it can do, unless the picture has hardly changed.
func (r *referral) invests(maxError int) bool {
	distance := 2 * maxError
	if r.lattice.Step > 0 {
		distance = 1
	}
	v := r.cited()
	return r.page != nil && v.Seen%trialPeriod == 1 && (v.Alone || v.Seen == 1) && v.scene.Resembles(r.picture, distance)
}

// savedByCiting is how much longer the stream of a lossy picture that goes alone
// would be without its reference. The audit codes it again that way, and must
// come to the same choice between an image and the file's bytes.
func (img *outgoing) savedByCiting(ctx context.Context) int64 {
	if !img.parts.Lossy || img.head.citation == nil || img.referral.way != scene.Alone {
		return 0
	}
	size := func(img outgoing) (n int64) {
		w := &frameWriter{emit: func(f Frame) error { n += frameCost(f); return nil }}
		img.head.write(w)
		_ = img.writeRest(ctx, w) // It fails again when it is written in earnest.
		w.flush()
		return n
	}
	plain := *img
	plain.head.citation = nil
	return size(plain) - size(*img)
}

// finishRounded gives the result the picture that has arrived, if a scene has coded
// it. Otherwise it makes that picture the one to learn.
func (r *referral) finishRounded(result *Result) {
	if r.way == scene.Alone {
		r.lattice.Number(r.picture.Raster, r.page.Raster)
		return
	}
	r.lattice.Restore(r.page.Raster, r.picture.Raster)
	result.pages, result.version = []*page.Page{page.New(r.page.Raster, r.page.Settings)}, largeVersion
}

// AsReferenced returns what the audit needs of a file whose Result said Referenced,
// without the reference. opt is as it was then. The caller closes the result.
func AsReferenced(ctx context.Context, file *io.SectionReader, opt EncodeOptions) (result *Result, err error) {
	format, err := formatOf(file)
	if err != nil {
		return nil, err
	}
	exact := &Result{Route: format.Name(), Referenced: true, sender: true}
	if opt.Fidelity == Exact || !MayChange(file) {
		return exact, nil
	}
	memory := newShare(opt.Budget)
	memory.starting, memory.disk = opt.Starting, opt.Disk
	defer func() {
		if result == nil || result == exact {
			memory.close()
		}
	}()
	defer survive(&err)
	r := &referral{lesson: lesson{limits: opt.limits(), memory: memory}}
	// No gain is too small now, which a cost of 0 as bytes ensures.
	img, err := takeApart(ctx, file, opt, memory, func() int64 { return 0 }, r)
	if err != nil {
		return nil, err
	}
	if r.page == nil {
		return exact, nil
	}
	r.way, img.result.Referenced = scene.Predicted, true
	memory.compute(func() { r.finishRounded(img.result) })
	return img.result, nil
}
