package entropy

import "io"

// A long stream need not be in memory whole. An encoder can be drained as it
// goes, and a decoder can read from a source.

// drain moves the bytes that can no longer change from out to w. A carry stops
// at a byte below 0xff, and Finish trims no further than to one above zero.
func drain(out []byte, w io.Writer) ([]byte, error) {
	for n := len(out) - 1; n > 0; n-- {
		if out[n] != 0 && out[n] != 0xff {
			_, err := w.Write(out[:n])
			return out[:copy(out, out[n:])], err
		}
	}
	return out, nil
}

// Drain writes the start of the stream to w. Len and Finish then leave that out.
func (e *BitEncoder) Drain(w io.Writer) (err error) {
	e.out, err = drain(e.out, w)
	return err
}

// Drain writes the start of an encoder's stream to w. Finish then leaves that out.
func (c *RangeCoder) Drain(w io.Writer) (err error) {
	c.data, err = drain(c.data, w)
	return err
}

// A source gives a decoder its stream piece by piece. A read error ends it.
type source struct {
	from *io.SectionReader
	buf  []byte
}

const pieceSize = 16 << 10

func newSource(stream *io.SectionReader) *source {
	return &source{io.NewSectionReader(stream, 0, stream.Size()), make([]byte, min(stream.Size(), pieceSize))}
}

// refill returns the bytes that are left, and more after them. s may be nil.
func (s *source) refill(left []byte) []byte {
	if s == nil {
		return left
	}
	kept := copy(s.buf, left)
	n, _ := io.ReadFull(s.from, s.buf[kept:])
	return s.buf[:kept+n]
}

// ReadBits is NewBitDecoder for a stream that is read as it is needed.
func ReadBits(stream *io.SectionReader) *BitDecoder {
	src := newSource(stream)
	d := NewBitDecoder(src.refill(nil))
	d.src = src
	return d
}

// ReadRanges is NewRangeDecoder for a stream that is read as it is needed.
func ReadRanges(stream *io.SectionReader) *RangeCoder {
	src := newSource(stream)
	c := NewRangeDecoder(src.refill(nil))
	c.src = src
	return c
}

// ReadingFrom is Reading for a stream that is read as it is needed.
func ReadingFrom(stream *io.SectionReader) Coder { return Coder{dec: ReadBits(stream)} }
