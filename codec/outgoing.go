package codec

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/page"
	"github.com/edged/edged/codec/internal/panics"
)

// outgoing is a file that has been split, and is to be sent as an image.
type outgoing struct {
	head     head
	parts    *container.Parts
	settings page.Settings
	worker   int64 // the memory of one goroutine
	// asIfExact marks a lossy file whose samples stay the same, as a drawn picture's do. It must be
	// an image whenever the exact one is, or no reference would follow from it.
	asIfExact bool
	result    *Result
	referral  *referral // nil unless it uses a reference or makes one
}

// takeApart splits file, and leaves memory holding what it takes to code it
// with one goroutine. ref may be nil.
func takeApart(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, asBytes func() int64, ref *referral) (*outgoing, error) {
	format, err := formatOf(file)
	if err != nil {
		return nil, &NotImageError{err}
	}
	if opt.Model == nil {
		opt.Model = Embedded()
	}
	// The need shows only as the file is read. If others hold the memory by
	// then, the work is dropped and begun again once there is enough. Starting
	// small lets an image that can never fit say so without waiting.
	const start = 1 << 20
	expected := min(4*file.Size(), memory.limit)
	memory.change(func() { memory.expected = expected })
	for need := min(expected, start); ; {
		if err := memory.await(ctx, need); err != nil {
			return nil, err
		}
		mem := memory.allowance(file.Size())
		var refused int64 // what the budget could not spare just then
		mem.Grow = func(total int64) bool {
			if total > memory.held && !memory.grow(max(total, expected)) {
				refused = total
			}
			return total <= memory.held
		}
		var img *outgoing
		memory.compute(func() { img, err = splitWithin(ctx, format, file, opt, mem, asBytes, ref) })
		if err := cmp.Or(memory.err, ctx.Err()); err != nil {
			return nil, err
		}
		if err == nil {
			memory.shrink(mem.Held())
			memory.time.allow(sampleBytes(img.parts.Rasters), timePerSample)
			img.result.memory = memory
			return img, nil
		}
		// Each try waits for half as much again as the last was refused, so there
		// are few. No other want of memory is cured by waiting.
		if short, ok := errors.AsType[*container.TooLargeError](err); !ok || short.Need > memory.limit || refused == 0 {
			return nil, &NotImageError{err}
		}
		need = max(refused+refused/2, expected)
	}
}

func splitWithin(ctx context.Context, format container.Format, file *io.SectionReader, opt EncodeOptions, mem *container.Allowance, asBytes func() int64, ref *referral) (*outgoing, error) {
	// What coding will add to each raster is set aside at once, so that a long
	// split is not done for nothing.
	var pages, worker int64
	mem.Beside = func(s container.Shape) int64 {
		resident, _ := page.Memory(s, false)
		pages, worker = pages+resident, max(worker, page.TileMemory(s))
		return pages + worker
	}
	var tried int64
	asked := container.Options{Lossy: opt.Fidelity != Exact, Version: opt.Version, Spill: true, Trial: func(rasters []*container.Raster) error {
		tried = sampleBytes(rasters)
		return worthwhile(ctx, rasters, new(head).settings(opt.Model), asBytes)
	}}
	route := format.Name()
	var err error
	if asked.Spectrum, err = ref.spectrum(format, file.Size(), mem); err != nil {
		return nil, err
	}
	aside := mem.Taken()
	parts, err := split(format, file, asked, mem)
	if err != nil {
		return nil, err
	}
	img := &outgoing{parts: parts, result: &Result{Route: route, sender: true}}
	h := &img.head
	*h = head{version: max(parts.Version, 1), size: file.Size(), route: route, model: opt.Model.id, rest: int64(len(parts.Rest)), coded: parts.CodedBytes().Size()}
	h.plainVersion = h.version
	for _, r := range parts.Rasters {
		h.shapes = append(h.shapes, r.Shape)
	}
	samples := sampleBytes(parts.Rasters)
	h.joinMemory = max(mem.Taken()-aside-samples, 0)
	if worker = h.workerMemory(); parts.Lossy {
		h.fidelity, img.result.rest = opt.Fidelity, parts.Rest
		if opt.Fidelity != Latent {
			h.maxError = opt.MaxError
		}
	} else if opt.Fidelity != Exact {
		img.result.Reason = "this kind of " + route + " file is always sent exact"
	}
	if err := img.takeMemory(mem, worker); err != nil {
		return nil, err
	}
	if tried != samples && !parts.Lossy {
		if err := asked.Trial(parts.Rasters); err != nil {
			return nil, err
		}
	}
	img.worker, img.settings = worker, h.settings(opt.Model)
	img.settings.Version = opt.Version
	img.result.Fidelity, img.result.originals = h.fidelity, slices.Clone(parts.Rasters)
	for _, r := range parts.Rasters {
		if parts.Lossy {
			r = r.Clone()
		}
		img.result.pages = append(img.result.pages, page.New(r, img.settings))
	}
	if ref == nil || parts.Lossy && (!asked.Allows(largeVersion) || !h.mayRefer()) {
		return img, nil
	}
	if ref.page = nil; parts.Lossy {
		if err := ref.round(ctx, img, mem); err != nil {
			return nil, err
		}
	}
	return img, ref.plan(img, asked.Spectrum, mem)
}

// takeMemory leaves mem holding the parts, and what coding them takes with one goroutine.
func (img *outgoing) takeMemory(mem *container.Allowance, worker int64) error {
	resident := int64(len(img.parts.Rest)+len(img.parts.Coded)) + worker + min(img.head.size, maxHeld)
	for _, r := range img.parts.Rasters {
		if r.Space() == nil {
			resident += r.Bytes()
		}
	}
	err := mem.Restart(resident)
	for _, r := range img.parts.Rasters {
		if img.parts.Lossy && err == nil {
			// The audit needs the original beside what the receiver will have.
			err = mem.TakeIn(r.Space(), r.Bytes(), r.Window())
		}
		if err == nil {
			err = img.head.takePage(mem, r.Shape, r.Space())
		}
	}
	return err
}

// analyse returns about how many bytes the stream will take.
func (img *outgoing) analyse(ctx context.Context, workers int) (estimate int64, err error) {
	if estimate = img.head.rest + img.head.coded; img.referral != nil {
		estimate += totalSize(img.referral.streams)
	}
	for i := 0; i < len(img.result.pages) && err == nil; i++ {
		var n int64
		n, err = img.result.pages[i].Analyse(ctx, workers)
		estimate += n
		img.head.plainVersion = max(img.head.plainVersion, img.result.pages[i].NeedsVersion())
	}
	img.head.version = max(img.head.version, img.head.plainVersion)
	img.asIfExact = img.parts.Lossy && img.head.mayRefer() && img.result.pages[0].Exact() && container.Options{Version: img.settings.Version}.Allows(largeVersion)
	return estimate, err
}

func (img *outgoing) write(ctx context.Context, workers int, emit func(Frame) error) error {
	w := &frameWriter{emit: emit}
	img.result.version = img.head.plainVersion
	img.head.write(w)
	for _, p := range img.result.pages {
		w.block(KindLatent, p.Sketch())
	}
	if err := writeTiles(ctx, w, img.result, workers); err != nil {
		return err
	}
	if err := img.writeRest(ctx, w); err != nil {
		return err
	}
	w.copy(KindBytes, img.parts.CodedBytes(), int(img.head.coded))
	w.flush()
	return w.err
}

func (img *outgoing) writeRest(ctx context.Context, w *frameWriter) error {
	if img.head.citation != nil {
		return img.writeReferenced(ctx, w)
	}
	return writeBytes(ctx, w, container.InMemory(img.parts.Rest), true)
}

// writeTiles codes tiles on several goroutines while earlier ones are written.
func writeTiles(ctx context.Context, w *frameWriter, result *Result, workers int) error {
	var running sync.WaitGroup
	defer running.Wait()
	var relay panics.Relay
	var queue []chan []byte
	cores := make(chan struct{}, workers)
	// A few tiles ahead keep the workers busy while the oldest is slow, or being sent.
	drain := func(leave int) {
		for ; len(queue) > leave && w.err == nil; queue = queue[1:] {
			tile := <-queue[0]
			relay.Raise()
			w.block(KindResidual, tile)
		}
	}
	for _, p := range result.pages {
		for _, area := range p.Tiles() {
			if drain(3 * workers); w.err != nil || ctx.Err() != nil {
				return errors.Join(w.err, ctx.Err())
			}
			coded := make(chan []byte, 1)
			queue = append(queue, coded)
			cores <- struct{}{}
			running.Go(func() {
				relay.Do(func() { result.memory.compute(func() { coded <- p.EncodeTile(area) }) })
				close(coded)
				<-cores
			})
		}
	}
	drain(0)
	return w.err
}
