package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/internal/spill"
)

// MaxFrame is the most data that a frame holds.
const MaxFrame = 64 << 10

// Kind says which part of the stream a frame belongs to.
type Kind uint8

// The parts of a stream, in the order in which they are sent.
const (
	KindHead     Kind = iota // route, shapes and settings
	KindLatent               // the autoencoder's latents
	KindResidual             // the tiles of the residual
	KindBytes                // all that is not samples
)

// A Frame is a piece of a stream.
type Frame struct {
	Kind Kind
	Data []byte
}

// A frameWriter packs a stream into as few frames as it can, since each costs
// a tag and several headers on the wire. Its first error sticks.
type frameWriter struct {
	emit func(Frame) error
	open Frame
	err  error
}

func (w *frameWriter) write(kind Kind, p []byte) { w.copy(kind, bytes.NewReader(p), len(p)) }

// copy reads n bytes from src straight into frames.
func (w *frameWriter) copy(kind Kind, src io.Reader, n int) {
	for n > 0 && w.err == nil {
		if w.open.Kind != kind {
			w.flush()
			w.open.Kind = kind
			continue
		}
		had := len(w.open.Data)
		more := min(n, MaxFrame-had)
		w.open.Data, n = slices.Grow(w.open.Data, more)[:had+more], n-more
		if _, err := io.ReadFull(src, w.open.Data[had:]); err != nil {
			w.err = fmt.Errorf("reading the file: %w", err)
		} else if len(w.open.Data) == MaxFrame {
			w.flush()
		}
	}
}

func (w *frameWriter) number(kind Kind, n int64) {
	w.write(kind, binary.AppendUvarint(nil, uint64(n)))
}

// block writes p behind its length.
func (w *frameWriter) block(kind Kind, p []byte) {
	w.number(kind, int64(len(p)))
	w.write(kind, p)
}

func (w *frameWriter) flush() {
	if len(w.open.Data) > 0 && w.err == nil {
		w.err = w.emit(w.open)
	}
	w.open.Data = nil
}

// A frameReader reads what a frameWriter wrote, and asks for a frame only when
// it needs a byte of it. After its first error it returns zeros.
type frameReader struct {
	next func() (Frame, error)
	open Frame
	err  error
}

func (r *frameReader) corrupt(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
	}
}

// some returns between 1 and most bytes, or none after an error.
func (r *frameReader) some(kind Kind, most int) []byte {
	if r.err == nil && len(r.open.Data) == 0 {
		var err error
		if r.open, err = r.next(); err != nil {
			r.err = fmt.Errorf("reading the next frame: %w", err)
		}
	}
	if r.open.Kind != kind || len(r.open.Data) == 0 {
		r.corrupt("a frame is empty or out of place")
	}
	if r.err != nil {
		return nil
	}
	p := r.open.Data[:min(most, len(r.open.Data))]
	r.open.Data = r.open.Data[len(p):]
	return p
}

// number reads a number from 0 to most.
func (r *frameReader) number(kind Kind, most int64) int64 {
	var digits []byte
	for len(digits) < binary.MaxVarintLen64 {
		p := r.some(kind, 1)
		if p == nil {
			return 0
		}
		if digits = append(digits, p[0]); p[0] < 0x80 {
			break
		}
	}
	n, size := binary.Uvarint(digits)
	if size <= 0 || n > uint64(most) {
		r.corrupt("a number is out of range")
		return 0
	}
	return int64(n)
}

// read appends n bytes to dst, which grows only as data really arrives.
func (r *frameReader) read(kind Kind, dst []byte, n int64) []byte {
	for n > 0 && r.err == nil {
		p := r.some(kind, int(min(n, MaxFrame)))
		dst, n = append(dst, p...), n-int64(len(p))
	}
	return dst
}

// buffer reads n bytes into a space, which may be nil.
func (r *frameReader) buffer(kind Kind, space *spill.Space, n int64) *io.SectionReader {
	b := spill.NewBuffer(space)
	for b.Size() < n && r.err == nil {
		_, _ = b.Write(r.some(kind, int(min(n-b.Size(), MaxFrame)))) // A Buffer returns no error.
	}
	return spill.Reader(b)
}

// skip passes over n bytes.
func (r *frameReader) skip(kind Kind, n int64) {
	for n > 0 && r.err == nil {
		n -= int64(len(r.some(kind, int(min(n, MaxFrame)))))
	}
}

// block reads what frameWriter.block wrote, if it has at most most bytes.
func (r *frameReader) block(kind Kind, most int64) []byte {
	return r.read(kind, nil, r.number(kind, most))
}

// end checks that the last frame held nothing more.
func (r *frameReader) end() error {
	if len(r.open.Data) > 0 {
		r.corrupt("data follows its end")
	}
	return r.err
}
