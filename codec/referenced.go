package codec

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/delta"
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
	learn bool
	// memory is what it takes, with one goroutine of band bytes.
	memory, band int64
	spectrum     *container.Spectrum
}

// newArrival finds the stream's reference, and works out the memory for using it
// and for learning. room is how much there can be.
func newArrival(h *head, opt DecodeOptions, room int64) (*arrival, error) {
	a := &arrival{learn: opt.Learn && h.fidelity == Exact}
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
		if a.way != scene.Alone {
			a.memory, a.band = a.cited().scene.Memory(a.way, a.numbers)
		}
		if a.memory += a.from.Size() + restMemory(h.rest) + a.band; a.memory > room {
			return nil, fmt.Errorf("%w: there is not the memory to use %v", ErrUnknownReference, a.id)
		}
	}
	if a.learn && a.way == scene.Alone {
		// The next scene's size shows only at the end. This is enough for most.
		more := restMemory(h.rest)
		for _, shape := range h.shapes {
			more = max(more, restMemory(h.rest)+min(shape.Bytes(), scene.MaxSize))
		}
		if h.route == "jpeg" {
			a.spectrum, more = &container.Spectrum{Memory: container.NewAllowance(spectrumMemory(h.size))}, more+2*spectrumMemory(h.size)
		}
		if a.learn = a.memory+more <= room; a.learn {
			a.memory += more
		} else {
			a.spectrum = nil
		}
	}
	return a, nil
}

func (a *arrival) possible(h *head) bool {
	if a.view >= len(a.from.views) || h.fidelity != Exact {
		return false
	}
	s := a.cited().scene
	return a.way == scene.Alone || s != nil && s.Allows(a.way) && a.numbers <= s.MaxNumbers() && a.raster <= len(h.shapes)
}

// read adds Rest, and any picture that was coded against the reference, to parts.
func (a *arrival) read(ctx context.Context, r *frameReader, h *head, parts *container.Parts, memory *share) error {
	if parts.Spectrum = a.spectrum; a.way != scene.Alone {
		if err := a.readPicture(r, h, parts, memory); err != nil {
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
		memory.compute(func() { parts.Rest, err = delta.Decode(stream, parts.Rest, a.cited().rest, int(h.rest), a.terms) })
		if err != nil {
			r.corrupt("%v", err)
			return r.err
		}
	}
	return err
}

func (a *arrival) readPicture(r *frameReader, h *head, parts *container.Parts, memory *share) error {
	s := a.cited().scene
	// An encoder codes the picture alone rather than send more.
	streams, left := make([][]byte, s.Streams(a.way)), min(h.size, a.memory)
	for i := range streams {
		streams[i] = r.block(KindBytes, left)
		left -= int64(len(streams[i]))
	}
	if r.err != nil {
		return r.err
	}
	var err error
	memory.inBands(a.band, func(each scene.Each) { a.picture, a.next, err = s.Decode(streams, a.way, a.numbers, each) })
	switch {
	case err != nil:
		r.corrupt("%v", err)
	case s.IsSpectrum():
		parts.Spectrum = &container.Spectrum{Apart: true, Components: a.picture.Spectrum}
	default:
		parts.Rasters = slices.Insert(parts.Rasters, a.raster, a.picture.Raster)
	}
	return r.err
}

// finish completes the result of a file that has been joined.
func (a *arrival) finish(h *head, parts *container.Parts, result *Result) {
	if result.Referenced = a.from != nil; result.Referenced {
		result.pages = nil
	}
	if !a.learn {
		return
	}
	memory := result.memory
	if a.way == scene.Alone {
		a.picture, _ = mainPicture(parts, a.spectrum)
		if a.spectrum != nil && !memory.grow(memory.held+a.spectrum.Memory.Taken()+a.firstSize()-2*spectrumMemory(h.size)-h.joinMemory) {
			return
		}
	}
	memory.compute(func() { result.Next = a.follow(parts.Rest) })
}
