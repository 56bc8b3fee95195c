package codec

import (
	"context"
	"image"
	"io"
	"math"
)

// DecodeOptions are the receiver's means and limits.
type DecodeOptions struct {
	// Models finds a model other than the embedded one, or returns nil.
	Models func(ModelID) *Model
	Budget *Budget
	// MaxSize is the most bytes that the file may have, or 0 for no limit.
	MaxSize int64
	// Preview, if set, is shown the autoencoder's picture of the first page
	// before the residual is read. Nothing has verified it.
	Preview func(image.Image)
}

// Decode rebuilds a file into w. It calls next once for each frame of the
// stream and never beyond. The caller closes the result.
func Decode(ctx context.Context, w io.Writer, next func() (Frame, error), opt DecodeOptions) (*Result, error) {
	r := &frameReader{next: next}
	if r.number(KindHead, 255) != streamVersion {
		r.corrupt("unknown version")
	}
	size := r.number(KindHead, math.MaxInt64)
	if opt.MaxSize > 0 && size > opt.MaxSize {
		return nil, ErrTooLarge
	}
	if err := readBytes(ctx, w, r, size); err != nil {
		return nil, err
	}
	if err := r.end(); err != nil {
		return nil, err
	}
	return &Result{Route: RouteBytes}, nil
}
