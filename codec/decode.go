package codec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/scene"
	"github.com/edged/edged/codec/internal/spill"
)

// DecodeOptions are the receiver's means and limits.
type DecodeOptions struct {
	// Models finds a model other than the embedded one, or returns nil.
	Models func(ModelID) *Model
	// References finds the reference that a stream names, or returns nil.
	References func(ReferenceID) *Reference
	Learn      bool // asks for Result.Next
	Budget     *Budget
	Disk       Disk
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
func maxSketch(s container.Shape) int64 {
	resident, bulk := page.Memory(s, true)
	return 4*(resident+bulk) + 2<<s.Depth*4
}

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
	result := &Result{Route: h.route, Fidelity: h.fidelity, version: h.plainVersion, memory: newShare(opt.Budget)}
	result.memory.starting, result.memory.disk = opt.Starting, opt.Disk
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
		switch {
		case errors.Is(err, ErrCorrupt), errors.Is(err, ErrUnknownReference):
		case errors.Is(err, ErrInternal):
			err = fmt.Errorf("%w: %w", ErrCorrupt, err)
		case errors.Is(err, scene.ErrLost), errors.Is(err, ErrNotStored):
			err = fmt.Errorf("%w: %w", ErrUnknownReference, err)
		case container.IsTooLarge(err), errors.Is(err, ErrNoScratch):
			err = fmt.Errorf("%w: %w", ErrTooLarge, err)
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
	mem := memory.allowance(h.size)
	spaces, err := h.takeParts(mem)
	if err != nil {
		return err
	}
	// Tiles, bands and joining come one after the other, and use the same memory.
	worker := h.workerMemory()
	working := max(worker, h.leastJoinMemory())
	if !mem.Fits(working) {
		return &container.TooLargeError{Need: mem.Held() + working, Limit: memory.limit}
	}
	lesson, err := newArrival(h, opt, memory, mem, working)
	if err != nil {
		return err
	}
	if err := memory.await(ctx, mem.Most()+max(worker, lesson.band, h.joinMemory+joinSlack)); err != nil {
		return err
	}
	mem.Grow = memory.grow
	kept := mem.Taken()
	if err := mem.Take(max(worker, lesson.band)); err != nil {
		return err
	}

	parts := &container.Parts{Lossy: h.fidelity != Exact}
	for i, shape := range h.shapes {
		raster := container.RasterIn(spaces[i], shape)
		p := page.New(raster, h.settings(model))
		if err := p.ReadSketch(r.block(KindLatent, maxSketch(shape))); err != nil {
			r.corrupt("%v", err)
		}
		if r.err != nil {
			return r.err
		}
		parts.Rasters, result.pages = append(parts.Rasters, raster), append(result.pages, p)
	}
	held := memory.held
	if err := readTiles(ctx, r, result, memory.workers(mem.Held(), worker)); err != nil {
		return err
	}
	memory.shrink(held)

	if err := lesson.read(ctx, r, h, parts, mem); err != nil {
		return err
	}
	if mem.Release(kept); h.spillsCoded(mem) {
		parts.Spilled = r.buffer(KindBytes, mem.Space(), h.coded)
	} else {
		parts.Coded = r.read(KindBytes, make([]byte, 0, h.coded), h.coded)
	}
	if r.err != nil {
		return r.err
	}
	out := &boundedWriter{w: w, left: h.size}
	if parts.Lossy {
		// Changed samples may compress worse than the original's did.
		result.rest, out.left = parts.Rest, h.size+2*(sampleBytes(parts.Rasters)+h.joinMemory+h.rest)+1<<20
		if opt.MaxSize > 0 {
			out.left = min(out.left, opt.MaxSize)
		}
	}
	memory.compute(func() { err = join(format, out, parts, mem) })
	switch {
	case out.err != nil:
		return out.err
	case container.IsTooLarge(err) && lesson.way != scene.Alone:
		return fmt.Errorf("%w: %w", ErrUnknownReference, err)
	case container.IsTooLarge(err), errors.Is(err, ErrNoScratch):
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	mem.Release(kept)
	lesson.finish(h, parts, mem, result)
	return nil
}

// joinSlack is for the cache of what a container keeps in a scratch file.
const joinSlack = 2 * spill.ChunkSize

// leastJoinMemory leaves out of the head's figure the copies of the file that older receivers make.
func (h *head) leastJoinMemory() int64 { return max(h.joinMemory-4*min(h.size, mostMemory), 0) }

func (h *head) spillsCoded(mem *container.Allowance) bool {
	return h.route == "jpeg" && mem.Space() != nil
}

// takeParts takes the memory for the parts and their pages, and returns where each raster is to lie.
func (h *head) takeParts(mem *container.Allowance) (spaces []*spill.Space, err error) {
	if h.spillsCoded(mem) {
		err = cmp.Or(mem.Take(h.rest), mem.TakeBulk(h.coded, 0))
	} else {
		err = mem.Take(h.rest + h.coded)
	}
	for i := 0; i < len(h.shapes) && err == nil; i++ {
		var space *spill.Space
		if space, err = mem.TakeRaster(h.shapes[i]); err == nil {
			spaces, err = append(spaces, space), h.takePage(mem, h.shapes[i], space)
		}
	}
	return spaces, err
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
	if err := group.Wait(); errors.Is(err, ErrNoScratch) {
		return err
	} else if err != nil {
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
