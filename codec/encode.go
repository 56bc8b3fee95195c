package codec

import (
	"cmp"
	"context"
	"errors"
	"io"
)

// EncodeOptions are the sender's choices. The zero value codes exactly.
type EncodeOptions struct {
	Quality
	Model   *Model // nil for the embedded model
	AsBytes bool   // do not split the file
	Raw     bool   // neither split nor compress it
	Version int    // the newest stream version that the receiver reads; 0 for Version
	Budget  *Budget
}

// A detour is why a file travels as its own bytes. It comes before any frame.
type detour struct{ error }

var errNoGain = detour{errors.New("coding it as an image would not make it smaller")}

// Encode codes file and gives each frame to emit, in order, from the calling
// goroutine. emit owns the frame. The same file and options give the same
// frames on every machine. The caller closes the result.
func Encode(ctx context.Context, file *io.SectionReader, opt EncodeOptions, emit func(Frame) error) (*Result, error) {
	if err := opt.Check(); err != nil {
		return nil, err
	}
	memory := newShare(opt.Budget)
	var err error
	switch {
	case opt.Raw:
		err = detour{errors.New("coding is off for this peer")}
	case opt.AsBytes:
		err = detour{errors.New("the receiver could not rebuild it as an image")}
	default:
		var result *Result
		if result, err = encodeImage(ctx, file, opt, memory, emit); err == nil {
			return result, nil
		}
	}
	defer memory.shrink(0)
	why, ok := errors.AsType[detour](err)
	if !ok {
		return nil, err
	}
	if err := memory.await(ctx, bytesMemory(file.Size())); err != nil {
		return nil, err
	}
	if err := encodeBytes(ctx, file, !opt.Raw, emit); err != nil {
		return nil, err
	}
	return &Result{Route: RouteBytes, Reason: why.Error(), sender: true}, nil
}

func encodeBytes(ctx context.Context, file *io.SectionReader, compress bool, emit func(Frame) error) error {
	w := &frameWriter{emit: emit}
	(&head{version: 1, size: file.Size(), route: RouteBytes}).write(w)
	if err := writeBytes(ctx, w, whole(file), file.Size(), compress); err != nil {
		return err
	}
	w.flush()
	return w.err
}

func encodeImage(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, emit func(Frame) error) (*Result, error) {
	img, err := takeApart(ctx, file, opt, memory)
	if err != nil {
		return nil, err
	}
	kept, worker := memory.held-img.worker, img.worker
	workers := memory.workers(worker)
	var estimate, rival int64
	memory.compute(func() {
		estimate, err = img.analyse(ctx, workers)
		rival = estimateBytes(file)
	})
	if err != nil {
		return nil, err
	}

	// A frame cannot be taken back, so unless the gain is plain the frames wait
	// until they are known to be the shorter way.
	if file.Size() > chunkSize && estimate < rival/10*9 {
		err = img.write(ctx, workers, emit)
	} else {
		err = img.writeIfShorter(ctx, workers, file, rival, emit)
	}
	memory.shrink(kept)
	return img.result, err
}

func (img *outgoing) writeIfShorter(ctx context.Context, workers int, file *io.SectionReader, rival int64, emit func(Frame) error) error {
	var frames []Frame
	var size int64
	err := img.write(ctx, workers, func(f Frame) error {
		if frames, size = append(frames, f), size+frameCost(f); size > file.Size() {
			return errNoGain
		}
		return nil
	})
	if err == nil && size > rival/10*9 {
		err = beatBytes(ctx, file, size)
	}
	for i := 0; i < len(frames) && err == nil; i++ {
		err = emit(frames[i])
	}
	return err
}

// beatBytes returns errNoGain unless the bytes route takes more than size.
func beatBytes(ctx context.Context, file *io.SectionReader, size int64) error {
	errBeaten := errors.New("beaten")
	err := encodeBytes(ctx, file, true, func(f Frame) error {
		if size -= frameCost(f); size < 0 {
			return errBeaten
		}
		return nil
	})
	if errors.Is(err, errBeaten) {
		return nil
	}
	return cmp.Or(err, error(errNoGain))
}

// frameCost is about what a frame takes on the wire, with its tag and headers.
func frameCost(f Frame) int64 { return int64(len(f.Data)) + 32 }
