// Package structure tells from a file's own structure whether its writer has
// finished it, and finds its dates. It follows lengths, offsets and end marks, and decodes no picture.
package structure

import (
	"bytes"
	"io"
)

// A Kind says how far a file is, and whether more may come.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Unknown    Kind = iota // its format is not known here
	Blank                  // empty or all zeros, as a file that reserves a name
	Unfinished             // its structure calls for bytes that are not there
	Closed                 // whole, in a format that nothing is added to
	Extensible             // whole, in a format that allows more
	Paged                  // whole, in a format that scanners add to page by page
)

// A Shape is what a file's structure shows.
type Shape struct {
	Kind Kind
	// Extent rises when a writer adds to a whole file, and as a rule does not when it
	// writes another in its place. It counts pages or frames where it can, or else
	// bytes. It is 0 where the structure does not tell.
	Extent int64
	// Written is the file's length without the zeros at its end.
	Written int64
}

// Whole reports whether the file is valid as it is.
func (s Shape) Whole() bool { return s.Kind >= Closed }

var unfinished = Shape{Kind: Unfinished}

var formats = []struct {
	offset int64
	magic  string
	shape  func(*reader) Shape
	// Nothing marks the end, so a file that was given its full size in advance looks whole.
	unmarked bool
}{
	{128, "DICM", dicom, true}, // first, since its preamble may be a TIFF header
	{0, jpegMagic, jpeg, false},
	{0, "\x89PNG\r\n\x1a\n", png, false},
	{0, "GIF87a", gif, false},
	{0, "GIF89a", gif, false},
	{0, "%PDF-", pdf, false},
	{0, "PK\x03\x04", zip, false},
	{0, "II*\x00", tiff, true},
	{0, "MM\x00*", tiff, true},
	{0, "II+\x00", tiff, true},
	{0, "MM\x00+", tiff, true},
	{0, "RIFF", riff, true},
	{4, "ftyp", boxes, true},
	{4, "jP  ", boxes, true},
	{0, "SIMPLE  =", fits, true},
	{1, jpegMagic, jpeg, false}, // some cameras put a stray byte first
	{0, "BM", bmp, true},
	{0, "P", netpbm, true},
}

// unwritten is how many zeros at the end of an unmarked file suggest space that is yet to be filled.
const unwritten = 4096

// Of returns the shape of a file. Its time is at most linear in size.
func Of(file io.ReaderAt, size int64) (Shape, error) {
	r := newReader(file, size)
	r.written = r.withoutZeros()
	shape := r.shape()
	shape.Written = r.written
	return shape, r.err
}

func (r *reader) shape() Shape {
	if r.written == 0 {
		return Shape{Kind: Blank}
	}
	for _, format := range formats {
		if r.has(format.offset, format.magic) {
			shape := format.shape(r)
			if format.unmarked && shape.Whole() && r.size-r.written >= unwritten {
				return Shape{Kind: Paged}
			}
			return shape
		}
		if format.offset == 0 && r.size < int64(len(format.magic)) && r.has(0, format.magic[:r.size]) {
			return unfinished
		}
	}
	return Shape{}
}

const bufferSize = 16 << 10

// A reader reads at any offset through one buffer. Past the end, and after an error, there are no bytes.
type reader struct {
	file          io.ReaderAt
	size, written int64
	err           error

	store  []byte
	buffer []byte // the part of store that holds the file from start
	start  int64
}

func newReader(file io.ReaderAt, size int64) *reader {
	return &reader{file: file, size: size, store: make([]byte, max(min(size, bufferSize), 0))}
}

// from returns the bytes at offset: at least n, if the file has them. They last until the next read.
func (r *reader) from(offset int64, n int) []byte {
	if offset < 0 || offset >= r.size || r.err != nil {
		return nil
	}
	if offset < r.start || min(offset+int64(n), r.size) > r.start+int64(len(r.buffer)) {
		r.start, r.buffer = offset, r.store[:min(int64(len(r.store)), r.size-offset)]
		if got, err := r.file.ReadAt(r.buffer, offset); got < len(r.buffer) {
			r.err = err
			return nil
		}
	}
	return r.buffer[offset-r.start:]
}

func (r *reader) has(offset int64, text string) bool {
	return bytes.HasPrefix(r.from(offset, len(text)), []byte(text))
}

// holds reports whether the file has n bytes at offset.
func (r *reader) holds(offset, n int64) bool {
	return r.err == nil && offset >= 0 && n >= 0 && n <= r.size-offset
}

// number returns the unsigned integer of n bytes at offset, or -1 if they are missing.
func (r *reader) number(offset, n int64, bigEndian bool) int64 {
	b := r.from(offset, int(n))
	if int64(len(b)) < n {
		return -1
	}
	var v int64
	for i := range n {
		if bigEndian {
			v = v<<8 | int64(b[i])
		} else {
			v |= int64(b[i]) << (8 * i)
		}
	}
	return max(v, -1)
}

func (r *reader) big(offset, n int64) int64    { return r.number(offset, n, true) }
func (r *reader) little(offset, n int64) int64 { return r.number(offset, n, false) }

// find returns where c next occurs, from offset on, or -1.
func (r *reader) find(offset int64, c byte) int64 {
	for b := r.from(offset, 1); len(b) > 0; b = r.from(offset, 1) {
		if i := bytes.IndexByte(b, c); i >= 0 {
			return offset + int64(i)
		}
		offset += int64(len(b))
	}
	return -1
}

// before returns up to n bytes that end at end.
func (r *reader) before(end int64, n int) []byte {
	start := max(0, end-int64(n))
	b := r.from(start, int(end-start))
	return b[:min(int64(len(b)), end-start)]
}

func (r *reader) withoutZeros() int64 {
	for end := r.size; end > 0 && r.err == nil; end -= bufferSize {
		if b := bytes.TrimRight(r.before(end, bufferSize), "\x00"); len(b) > 0 {
			return max(0, end-bufferSize) + int64(len(b))
		}
	}
	return 0
}

// product multiplies sizes, and returns -1 if one is negative or no file could be that large.
func product(factors ...int64) int64 {
	p := int64(1)
	for _, f := range factors {
		if f < 0 || f > 0 && p > 1<<60/f {
			return -1
		}
		p *= f
	}
	return p
}
