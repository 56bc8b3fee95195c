package codec

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
)

// DecodeOptions are the receiver's means and limits.
type DecodeOptions struct {
	// Models finds a model other than the embedded one, or returns nil.
	Models func(ModelID) *Model
	// References finds the reference that a stream names, or returns nil.
	References func(ReferenceID) *Reference
	Learn      bool // asks for Result.Next
	Budget     *Budget
	// Starting is as in EncodeOptions.
	Starting func(need int64) error
	// MaxSize is the most bytes that the file may have, or 0 for no limit.
	MaxSize int64
}

func (opt DecodeOptions) model(id ModelID) (*Model, error) {
	model := Embedded()
	if id != model.id && opt.Models != nil {
		model = opt.Models(id)
	}
	if model == nil || id != model.id {
		return nil, fmt.Errorf("%w: %v", ErrUnknownModel, id)
	}
	return model, nil
}

// maxSketch is the most bytes that a page's sketch can have.
func maxSketch(s container.Shape) int64 { return 4*page.Memory(s) + 2<<s.Depth*4 }

// Decode rebuilds a file into w. It calls next once for each frame of the
// stream and never beyond. The caller closes the result.
func Decode(ctx context.Context, w io.Writer, next func() (Frame, error), opt DecodeOptions) (*Result, error) {
	r := &frameReader{next: next}
	h := readHead(r)
	if r.err != nil {
		return nil, r.err
	}
	if opt.MaxSize > 0 && h.size > opt.MaxSize {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, h.size, opt.MaxSize)
	}
	result := &Result{Route: h.route, Fidelity: h.fidelity, version: h.version, memory: newShare(opt.Budget)}
	result.memory.starting = opt.Starting
	var err error
	if h.route != RouteBytes {
		err = decodeImage(ctx, w, r, h, opt, result)
	} else if err = result.memory.await(ctx, bytesMemory(h.size)); err == nil {
		err = readBytes(ctx, w, r, h.size)
		result.memory.shrink(0)
	}
	if err == nil {
		err = r.end()
	}
	if err != nil {
		result.Close()
		return nil, err
	}
	return result, nil
}

func decodeImage(ctx context.Context, w io.Writer, r *frameReader, h *head, opt DecodeOptions, result *Result) (err error) {
	defer func() {
		if errors.Is(err, ErrInternal) && !errors.Is(err, ErrCorrupt) {
			err = fmt.Errorf("%w: %w", ErrCorrupt, err)
		}
	}()
	defer survive(&err)
	format, memory := formatNamed(h.route), result.memory
	if format == nil {
		return fmt.Errorf("%w: this edged has no container %q", ErrCorrupt, h.route)
	}
	model, err := opt.model(h.model)
	if err != nil {
		return err
	}
	need, worker := h.memory()
	if need+worker > memory.limit {
		return fmt.Errorf("%w: %w", ErrTooLarge, &container.TooLargeError{Need: need + worker, Limit: memory.limit})
	}
	lesson, err := newArrival(h, opt, memory.limit-need-worker)
	if err != nil {
		return err
	}
	if err := memory.await(ctx, need+worker+lesson.memory); err != nil {
		return err
	}

	parts := &container.Parts{Lossy: h.fidelity != Exact}
	for _, shape := range h.shapes {
		raster := must(container.NewRaster(shape, container.NewAllowance(need)))
		p := page.New(raster, h.settings(model))
		if err := p.ReadSketch(r.block(KindLatent, maxSketch(shape))); err != nil {
			r.corrupt("%v", err)
		}
		if r.err != nil {
			return r.err
		}
		parts.Rasters, result.pages = append(parts.Rasters, raster), append(result.pages, p)
	}
	if err := readTiles(ctx, r, result, memory.workers(worker)); err != nil {
		return err
	}
	memory.shrink(need + lesson.memory)

	if err := lesson.read(ctx, r, h, parts, memory); err != nil {
		return err
	}
	parts.Coded = r.read(KindBytes, make([]byte, 0, h.coded), h.coded)
	if r.err != nil {
		return r.err
	}
	out := &boundedWriter{w: w, left: h.size}
	if parts.Lossy {
		// Changed samples may compress worse than the original's did.
		result.rest, out.left = parts.Rest, h.size+2*need
		if opt.MaxSize > 0 {
			out.left = min(out.left, opt.MaxSize)
		}
	}
	memory.compute(func() { err = join(format, out, parts, container.NewAllowance(h.joinMemory)) })
	if err != nil && out.err == nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if out.err == nil {
		lesson.finish(h, parts, result)
	}
	return out.err
}

// readTiles decodes tiles on several goroutines while later ones are read.
func readTiles(ctx context.Context, r *frameReader, result *Result, workers int) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	defer group.Wait() //nolint:errcheck // This is for a panic.
	for _, p := range result.pages {
		for _, area := range p.Tiles() {
			if r.err != nil || failed.Err() != nil {
				break
			}
			// No sample takes more than a token of 15 bits and 13 plain ones.
			data := r.block(KindResidual, int64(4*area.Dx()*area.Dy()*p.Raster.Channels+1024))
			if r.err == nil {
				group.Go(func() (err error) {
					defer survive(&err)
					result.memory.compute(func() { err = p.DecodeTile(area, data) })
					return err
				})
			}
		}
	}
	if err := group.Wait(); err != nil {
		r.corrupt("%v", err)
	}
	if r.err != nil {
		return r.err
	}
	return ctx.Err()
}

// A boundedWriter keeps a forged image from filling the disk, and tells the
// disk's errors from the container's.
type boundedWriter struct {
	w    io.Writer
	left int64
	err  error
}

func (b *boundedWriter) Write(p []byte) (n int, err error) {
	if b.left -= int64(len(p)); b.left < 0 {
		b.err = fmt.Errorf("%w: it grows past the size allowed", ErrTooLarge)
	} else if n, err = b.w.Write(p); err != nil {
		b.err = fmt.Errorf("writing the file: %w", err)
	}
	return n, b.err
}
