package codec

import (
	"context"
	"io"
)

// EncodeOptions are the sender's choices. The zero value codes exactly.
type EncodeOptions struct {
	Fidelity Fidelity
	MaxError int    // for Text and Bounded, in sample values
	Model    *Model // nil for the embedded model
	AsBytes  bool   // do not split the file
	Raw      bool   // neither split nor compress it
	Budget   *Budget
}

// Encode codes file and gives each frame to emit, in order, from the calling
// goroutine. emit owns the frame. The same file and options give the same
// frames on every machine. The caller closes the result.
func Encode(ctx context.Context, file *io.SectionReader, opt EncodeOptions, emit func(Frame) error) (*Result, error) {
	release, err := opt.Budget.orDefault().reserve(ctx, 2*min(file.Size(), chunkSize))
	if err != nil {
		return nil, err
	}
	defer release()
	w := &frameWriter{emit: emit}
	w.number(KindHead, streamVersion)
	w.number(KindHead, file.Size())
	if err := writeBytes(ctx, w, io.NewSectionReader(file, 0, file.Size()), file.Size(), !opt.Raw); err != nil {
		return nil, err
	}
	if w.flush(); w.err != nil {
		return nil, w.err
	}
	return &Result{Route: RouteBytes}, nil
}
