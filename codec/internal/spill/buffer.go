package spill

import "io"

// A Buffer is bytes that are written from start to end, and then read.
type Buffer struct {
	full *Table[byte] // rows of ChunkSize
	tail []byte
}

// NewBuffer returns an empty buffer.
func NewBuffer(space *Space) *Buffer { return &Buffer{full: NewRagged[byte](space, 0, ChunkSize)} }

// Write returns no error.
func (b *Buffer) Write(p []byte) (int, error) {
	for left := p; len(left) > 0; {
		n := min(len(left), ChunkSize-len(b.tail))
		if b.tail, left = append(b.tail, left[:n]...), left[n:]; len(b.tail) == ChunkSize {
			b.full.Set(b.full.Height(), b.tail)
			b.tail = make([]byte, 0, ChunkSize)
		}
	}
	return len(p), nil
}

// Size counts the bytes that have been written.
func (b *Buffer) Size() int64 { return int64(b.full.Height())*ChunkSize + int64(len(b.tail)) }

// Reader returns what has been written to some buffers, end to end.
func Reader(buffers ...*Buffer) *io.SectionReader {
	var size int64
	for _, b := range buffers {
		size += b.Size()
	}
	return io.NewSectionReader(joined(buffers), 0, size)
}

type joined []*Buffer

// ReadAt relies on its section reader to stay within the buffers.
func (j joined) ReadAt(p []byte, at int64) (done int, _ error) {
	for done < len(p) {
		b := j[0]
		if at >= b.Size() {
			j, at = j[1:], at-b.Size()
			continue
		}
		row := b.tail
		if y := int(at / ChunkSize); y < b.full.Height() {
			row = b.full.Row(y)
		}
		n := copy(p[done:], row[at%ChunkSize:])
		done, at = done+n, at+int64(n)
	}
	return done, nil
}
