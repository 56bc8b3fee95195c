package codec

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/edged/edged/codec/container"
)

// EncodeOptions are the sender's choices. The zero value codes exactly.
type EncodeOptions struct {
	Quality
	Model   *Model // nil for the embedded model
	AsBytes bool   // do not split the file
	Raw     bool   // neither split nor compress it
	Version int    // the newest stream version that the receiver reads; 0 for Version
	Budget  *Budget
	Disk    Disk
	// Reference, if set, is what an image is coded against, if there is the memory.
	// That takes a receiver of version 2, or of version 3 for lossy samples.
	Reference *Reference
	Learn     bool // asks for Result.Next
	// Starting, if set, is called once, when the call has come to hold more than
	// LargeImage bytes and before it uses them. Its error ends the call.
	Starting func(need int64) error
}

// A NotImageError says why a file should travel as its own bytes.
type NotImageError struct{ Reason error }

func (e *NotImageError) Error() string { return e.Reason.Error() }
func (e *NotImageError) Unwrap() error { return e.Reason }

// ShortOfMemory reports whether the file would have been coded with more memory.
func (e *NotImageError) ShortOfMemory() bool {
	return container.IsTooLarge(e.Reason) || errors.Is(e.Reason, ErrNoScratch)
}

var errNoGain = &NotImageError{errors.New("coding it as an image would not make it smaller")}

// Encode codes file and gives each frame to emit, in order, from the calling
// goroutine. emit owns the frame. The same file and options give the same
// frames on every machine. The caller closes the result.
//
// It is EncodeImage, and then EncodeBytes if that returns a *NotImageError.
func Encode(ctx context.Context, file *io.SectionReader, opt EncodeOptions, emit func(Frame) error) (*Result, error) {
	result, err := EncodeImage(ctx, file, opt, emit)
	if why, ok := errors.AsType[*NotImageError](err); ok {
		if result, err = EncodeBytes(ctx, file, !opt.Raw, emit); err == nil {
			result.Reason, result.ShortOfMemory = why.Error(), why.ShortOfMemory()
		}
	}
	return result, err
}

// EncodeImage codes file as an image, or returns a *NotImageError before any
// frame. The call holds its memory meanwhile, so emit should not wait for long.
func EncodeImage(ctx context.Context, file *io.SectionReader, opt EncodeOptions, emit func(Frame) error) (*Result, error) {
	if err := opt.Check(); err != nil {
		return nil, err
	}
	switch {
	case opt.Raw:
		return nil, &NotImageError{errors.New("coding is off for this peer")}
	case opt.AsBytes:
		return nil, &NotImageError{errors.New("the receiver could not rebuild it as an image")}
	}
	memory := newShare(opt.Budget)
	memory.starting, memory.disk = opt.Starting, opt.Disk
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	memory.time = &timeLimit{stop: stop}
	memory.time.allow(1, leastTime)
	memory.time.allow(file.Size(), timePerByte)
	emitted := false
	result, err := encodeImage(ctx, untilDone(ctx, file), opt, memory, func(f Frame) error {
		emitted = true
		return emit(f)
	})
	if err == nil {
		return result, nil
	}
	memory.close()
	if errors.Is(context.Cause(ctx), ErrOverrun) {
		err = ErrOverrun
	}
	if (errors.Is(err, ErrInternal) || errors.Is(err, ErrOverrun) || errors.Is(err, ErrNoScratch)) && !emitted {
		err = &NotImageError{err}
	}
	return nil, err
}

// EncodeBytes codes file as its own bytes. It needs no Budget, and emit may wait
// for as long as it likes: meanwhile the call holds one frame, and one chunk in
// its compressed form.
func EncodeBytes(ctx context.Context, file *io.SectionReader, compress bool, emit func(Frame) error) (*Result, error) {
	w := &frameWriter{emit: emit}
	(&head{version: 1, size: file.Size(), route: RouteBytes}).write(w)
	if err := writeBytes(ctx, w, file, compress); err != nil {
		return nil, err
	}
	if w.flush(); w.err != nil {
		return nil, w.err
	}
	return &Result{Route: RouteBytes, sender: true}, nil
}

func encodeImage(ctx context.Context, file *io.SectionReader, opt EncodeOptions, memory *share, emit func(Frame) error) (_ *Result, err error) {
	defer survive(&err)
	asBytes := sync.OnceValue(func() int64 { return estimateBytes(file) })
	img, err := prepare(ctx, file, opt, memory, asBytes)
	if err != nil {
		return nil, err
	}
	kept, worker := memory.held-img.worker, img.worker
	workers := memory.workers(memory.held, worker)
	var estimate int64
	memory.compute(func() {
		estimate, err = img.analyse(ctx, workers)
		asBytes()
	})
	if err != nil {
		return nil, err
	}

	// A frame cannot be taken back, so unless the gain is plain the frames wait
	// until they are known to be the shorter way.
	if file.Size() > chunkSize && estimate < asBytes()/10*9 {
		err = img.write(ctx, workers, emit)
	} else {
		err = img.writeIfShorter(ctx, workers, file, asBytes(), emit)
	}
	if memory.shrink(kept); err == nil {
		img.finish()
	}
	return img.result, err
}

// maxHeld is the most bytes of frames that wait. A trial decides on a longer stream.
const maxHeld = 4 << 20

func (img *outgoing) writeIfShorter(ctx context.Context, workers int, file *io.SectionReader, asBytes int64, emit func(Frame) error) error {
	var frames []Frame
	size := min(img.savedByCiting(ctx), maxHeld)
	release := func() (err error) {
		for ; len(frames) > 0 && err == nil; frames = frames[1:] {
			err = emit(frames[0])
		}
		frames = nil
		return err
	}
	err := img.write(ctx, workers, func(f Frame) error {
		if size > maxHeld {
			return emit(f)
		}
		if frames, size = append(frames, f), size+frameCost(f); size > file.Size() {
			return errNoGain
		} else if size <= maxHeld {
			return nil
		}
		samples, err := project(ctx, img.parts.Rasters, img.settings)
		if err == nil && samples+img.head.coded+estimateBytes(container.InMemory(img.parts.Rest)) > asBytes {
			err = errNoGain
		}
		if err != nil {
			return err
		}
		return release()
	})
	// The guess at asBytes misses what repeats across a file, such as whole frames.
	unsure := file.Size() <= chunkSize && (img.head.fidelity != Exact || img.head.version > 1) && !img.asIfExact
	if err == nil && size <= maxHeld && (unsure || size > asBytes/10*9) {
		err = beatBytes(ctx, file, size)
	}
	if err != nil {
		return err
	}
	return release()
}

// beatBytes returns errNoGain unless the bytes route takes more than size.
func beatBytes(ctx context.Context, file *io.SectionReader, size int64) error {
	errBeaten := errors.New("beaten")
	_, err := EncodeBytes(ctx, file, true, func(f Frame) error {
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
