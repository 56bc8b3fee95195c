// Package rest writes and reads the Rest of a split file: a layout byte, then
// numbers and byte strings in an order that each format fixes.
package rest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
)

// The layouts, one of which is a Rest's first byte.
const (
	Version1 = 1 // a format's own, as of stream version 1
	Version2 = 2 // a format's own, with what stream version 2 added
	Nested   = 3 // a file and the pictures inside it, since stream version 2
)

// Is reports whether a Rest has a layout.
func Is(b []byte, layout byte) bool { return len(b) > 0 && b[0] == layout }

// ErrMismatch is Join's answer to parts that no Split has made.
var ErrMismatch = errors.New("the parts of the image do not fit together")

// A Writer builds a Rest. Finish reports its first error.
type Writer struct {
	buf []byte
	mem *container.Allowance
	err error
}

// NewWriter starts a Rest whose memory is taken from mem.
func NewWriter(mem *container.Allowance) *Writer {
	return &Writer{buf: []byte{Version1}, mem: mem}
}

// SetLayout replaces the layout, which is Version1 at first.
func (w *Writer) SetLayout(layout byte) { w.buf[0] = layout }

// Reserve makes room for n more bytes, so that a lack of memory shows early.
func (w *Writer) Reserve(n int64) error {
	if w.err != nil || n <= int64(cap(w.buf)-len(w.buf)) {
		return w.err
	}
	more := max(n, int64(len(w.buf)/4)) + 64
	if w.err = w.mem.Take(more); w.err == nil {
		w.buf = append(make([]byte, 0, int64(len(w.buf))+more), w.buf...)
	}
	return w.err
}

// Int adds a number that is not negative.
func (w *Writer) Int(v int64) {
	if w.Reserve(binary.MaxVarintLen64) == nil {
		w.buf = binary.AppendUvarint(w.buf, uint64(v))
	}
}

// Raw adds bytes whose count the reader knows.
func (w *Writer) Raw(b []byte) {
	if w.Reserve(int64(len(b))) == nil {
		w.buf = append(w.buf, b...)
	}
}

// Bytes adds a byte string with its length.
func (w *Writer) Bytes(b []byte) {
	w.Int(int64(len(b)))
	w.Raw(b)
}

// Copy adds the part of file between two offsets, as Bytes does.
func (w *Writer) Copy(file io.ReaderAt, from, to int64) {
	w.Int(to - from)
	w.CopyRaw(file, from, to)
}

// CopyRaw adds the part of file between two offsets, as Raw does.
func (w *Writer) CopyRaw(file io.ReaderAt, from, to int64) {
	if w.Reserve(to-from) != nil {
		return
	}
	start := len(w.buf)
	w.buf = w.buf[:start+int(to-from)]
	if n, err := file.ReadAt(w.buf[start:], from); int64(n) < to-from {
		w.err = fmt.Errorf("reading the file: %w", err)
	}
}

// Finish returns the Rest.
func (w *Writer) Finish() ([]byte, error) { return w.buf, w.err }

// A Reader takes a Rest apart. After an error it returns zeros and empty strings.
type Reader struct {
	buf []byte
	err error
}

// NewReader reads b, which the strings that it returns are part of. Its layout
// must be Version1 or one of the others.
func NewReader(b []byte, others ...byte) *Reader {
	if len(b) == 0 || b[0] != Version1 && !slices.Contains(others, b[0]) {
		return &Reader{err: errors.New("the image was split by another version of edged; run the same one on both ends")}
	}
	return &Reader{buf: b[1:]}
}

// Int reads a number from 0 to limit.
func (r *Reader) Int(limit int64) int64 {
	v, n := binary.Uvarint(r.buf)
	if n <= 0 || limit < 0 || v > uint64(limit) {
		r.fail()
		return 0
	}
	r.buf = r.buf[n:]
	return int64(v)
}

// Raw reads n bytes.
func (r *Reader) Raw(n int64) []byte {
	if n > int64(len(r.buf)) {
		r.fail()
		return nil
	}
	b := r.buf[:n:n]
	r.buf = r.buf[n:]
	return b
}

// Bytes reads a byte string with its length.
func (r *Reader) Bytes() []byte { return r.Raw(r.Int(r.Len())) }

// Len counts the bytes not yet read.
func (r *Reader) Len() int64 { return int64(len(r.buf)) }

// Err is the first error.
func (r *Reader) Err() error { return r.err }

func (r *Reader) fail() {
	r.buf = nil
	if r.err == nil {
		r.err = ErrMismatch
	}
}
