package codec

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/delta"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
)

// ReferenceOf returns the reference that a stream needs, given its first frame.
func ReferenceOf(first Frame) (ReferenceID, bool) {
	frames := []Frame{first}
	h := readHead(&frameReader{next: func() (f Frame, _ error) {
		if frames == nil {
			return f, io.EOF // The head of thousands of rasters goes on in another frame.
		}
		f, frames = frames[0], nil
		return f, nil
	}})
	if h.citation == nil {
		return ReferenceID{}, false
	}
	return h.citation.id, true
}

// An arrival is a receiver's lesson.
type arrival struct {
	lesson
	learn    bool
	short    bool  // it would learn, if it had the memory
	most     int64 // bytes of the picture's streams
	first    int64 // the memory that has been taken for the scene of a picture that is coded alone
	spectrum *container.Spectrum
}

// newArrival finds the stream's reference, and takes the memory for using it and
// for learning. So many bytes must be left for the work on the file.
func newArrival(h *head, opt DecodeOptions, memory *share, mem *container.Allowance, working int64) (*arrival, error) {
	a := &arrival{lesson: lesson{limits: limitsOf(h.version), memory: memory}, learn: opt.Learn && (h.fidelity == Exact || h.citation != nil || h.mayRefer())}
	if h.citation != nil {
		if a.citation = *h.citation; opt.References != nil {
			a.from = opt.References(a.id)
		}
		if a.from == nil || a.from.id != a.id {
			return nil, fmt.Errorf("%w: %v", ErrUnknownReference, a.id)
		}
		if !a.possible(h) {
			return nil, fmt.Errorf("%w: it does not fit its reference", ErrCorrupt)
		}
		if err := a.takeCited(h, mem, working); err != nil {
			return nil, fmt.Errorf("%w: %v: %w", ErrUnknownReference, a.id, err)
		}
	}
	if kept := mem.Taken(); a.learn && a.way == scene.Alone && a.takeLearning(h, mem, working) != nil {
		a.learn, a.spectrum, a.short = false, nil, true
		mem.Release(kept)
	}
	return a, nil
}

func (a *arrival) takeCited(h *head, mem *container.Allowance, working int64) (err error) {
	if err := takeLeaving(mem, a.from.Resident()+restMemory(h.rest), working); err != nil || a.way == scene.Alone {
		return err
	}
	s := a.cited().scene
	var window int64
	if !s.IsSpectrum() {
		window = int64(s.Streams(a.way)) * s.Shape.Window()
	}
	picture := s.Need(a.way, a.numbers, false).Picture
	if h.fidelity != Exact {
		picture *= 2 // its numbers and its samples
	}
	if err := mem.TakeBulk(picture, window); err != nil {
		return err
	}
	a.most, err = a.takeCoding([]scene.Way{a.way}, h.size, mem, func(band int64) int64 { return max(band, working) })
	return err
}

func (a *arrival) takeLearning(h *head, mem *container.Allowance, working int64) (err error) {
	// The next scene's size shows only at the end. This is enough for most.
	for _, shape := range h.shapes {
		a.first = max(a.first, min((&scene.Layout{Shape: shape}).FirstSize(0), scene.MaxSize))
	}
	if h.route == "jpeg" {
		a.first = max(a.first, min(usualSpectrum(h.size), a.limits.scene))
		a.spectrum, err = a.newSpectrum(h.size, mem)
	}
	if h.fidelity != Exact {
		err = cmp.Or(err, mem.TakeBulk(h.shapes[0].Bytes(), h.shapes[0].Window()))
	}
	return cmp.Or(err, mem.Take(restMemory(h.rest)), a.takeFirst(a.first, mem, working))
}

func (a *arrival) possible(h *head) bool {
	if a.view >= len(a.from.views) {
		return false
	}
	s := a.cited().scene
	if h.fidelity != Exact {
		rounded := h.fidelity != Latent && len(h.shapes) == 0 && s != nil && !s.IsSpectrum()
		if h.version < largeVersion || a.way == scene.Alone && !h.mayRefer() || a.way != scene.Alone && !rounded {
			return false
		}
	}
	return a.way == scene.Alone || s != nil && s.Allows(a.way) && a.numbers <= s.MaxNumbers() && a.raster <= len(h.shapes)
}

// read adds Rest, and any picture that was coded against the reference, to parts.
func (a *arrival) read(ctx context.Context, r *frameReader, h *head, parts *container.Parts, mem *container.Allowance) error {
	if parts.Spectrum = a.spectrum; a.way != scene.Alone {
		if err := a.readPicture(r, parts, mem); err != nil {
			return err
		}
	}
	size, coded := h.rest, a.from != nil && h.rest <= delta.MaxSize
	var stream []byte
	if a.from != nil {
		a.newTerms()
	}
	if coded {
		stream = r.block(KindBytes, int64(delta.MaxStream(int(h.rest))))
		size = r.number(KindBytes, h.rest)
	}
	bulk := bytes.NewBuffer(make([]byte, 0, size))
	err := readBytes(ctx, bulk, r, size)
	if parts.Rest = bulk.Bytes(); err == nil && coded {
		a.memory.compute(func() { parts.Rest, err = delta.Decode(stream, parts.Rest, a.cited().rest, int(h.rest), a.terms) })
		if err != nil {
			r.corrupt("%v", err)
			return r.err
		}
	}
	return err
}

func (a *arrival) readPicture(r *frameReader, parts *container.Parts, mem *container.Allowance) error {
	s := a.cited().scene
	streams, left := make([]*io.SectionReader, s.Streams(a.way)), a.most
	for i := range streams {
		streams[i] = r.buffer(KindBytes, a.to.Space, r.number(KindBytes, left))
		left -= streams[i].Size()
	}
	if r.err != nil {
		return r.err
	}
	var err error
	a.memory.inBands(mem.Held(), a.band, func(each scene.Each) { a.picture, a.next, err = s.Decode(streams, a.way, a.numbers, each, a.to) })
	switch {
	case err != nil:
		r.corrupt("%v", err)
	case s.IsSpectrum():
		parts.Spectrum = &container.Spectrum{Apart: true, Components: a.picture.Spectrum}
	case parts.Lossy:
		parts.Rasters = []*container.Raster{container.RasterIn(a.to.Space, s.Shape)}
		a.memory.compute(func() { a.lattice.Restore(parts.Rasters[0], a.picture.Raster) })
	default:
		parts.Rasters = slices.Insert(parts.Rasters, a.raster, a.picture.Raster)
	}
	return r.err
}

// finish completes the result of a file that has been joined.
func (a *arrival) finish(h *head, parts *container.Parts, mem *container.Allowance, result *Result) {
	if result.Referenced = a.from != nil && (!parts.Lossy || a.way != scene.Alone); result.Referenced {
		if result.pages = nil; parts.Lossy {
			result.pages = []*page.Page{page.New(parts.Rasters[0], page.Settings{})}
		}
	}
	if result.ShortOfMemory = a.short; !a.learn {
		return
	}
	if a.way == scene.Alone {
		if a.picture, _ = a.mainPicture(parts, a.spectrum); parts.Lossy {
			a.picture = scene.Picture{Raster: container.RasterIn(mem.Space(), h.shapes[0])}
			a.memory.compute(func() { result.pages[0].Lattice().Number(a.picture.Raster, parts.Rasters[0]) })
		}
		if more := a.firstSize() - a.first; more > 0 && a.to.Shelf == nil && (!a.mayHold(a.firstSize()) || mem.Take(more) != nil) {
			if a.to.Shelf = a.memory.disk.Shelf; a.to.Shelf == nil {
				return
			}
		}
	}
	result.Next, result.Unlearnt = a.learnFrom(parts.Rest)
}
