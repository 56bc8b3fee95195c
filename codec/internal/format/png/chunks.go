package png

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

const (
	signature = "\x89PNG\r\n\x1a\n"
	// A chunk's length and type come before its data, and its CRC after.
	chunkHead, chunkTail = 8, 4
	maxChunk             = 1<<31 - 1
	bufferSize           = 32 << 10
)

var (
	be          = binary.BigEndian
	errCutShort = errors.New("the PNG is cut short")
	errChecksum = errors.New("a PNG chunk has a wrong CRC")
)

// A chunk is the place of one in a file.
type chunk struct {
	kind   string
	offset int64 // of its length field
	size   int64 // of its data
}

func (c chunk) end() int64 { return c.offset + chunkHead + c.size + chunkTail }

func chunkAt(file *io.SectionReader, offset int64) (chunk, error) {
	var b [chunkHead]byte
	if n, _ := file.ReadAt(b[:], offset); n < len(b) {
		return chunk{}, errCutShort
	}
	c := chunk{kind: string(b[4:]), offset: offset, size: int64(be.Uint32(b[:]))}
	if c.size > maxChunk || c.end() > file.Size() {
		return chunk{}, errCutShort
	}
	return c, nil
}

// idatReader reads the data of adjacent IDAT chunks as one stream, and checks
// their CRCs.
type idatReader struct {
	in   *bufio.Reader // ends with the last chunk
	left int64
	crc  uint32
	open bool
}

func newIDATReader(file io.ReaderAt, from, to int64) *idatReader {
	return &idatReader{in: bufio.NewReader(io.NewSectionReader(file, from, to-from))}
}

func (r *idatReader) Read(p []byte) (int, error) {
	for r.left == 0 {
		if err := r.nextChunk(); err != nil {
			return 0, err
		}
	}
	n, err := r.in.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	r.crc = crc32.Update(r.crc, crc32.IEEETable, p[:n])
	return n, err
}

func (r *idatReader) nextChunk() error {
	if r.open {
		tail, err := r.in.Peek(chunkTail)
		if err != nil {
			return errCutShort
		}
		if be.Uint32(tail) != r.crc {
			return errChecksum
		}
		r.open = false
		_, _ = r.in.Discard(chunkTail) // they are buffered
	}
	var head [chunkHead]byte
	if _, err := io.ReadFull(r.in, head[:]); err != nil {
		return err
	}
	r.left, r.crc, r.open = int64(be.Uint32(head[:])), crc32.ChecksumIEEE(head[4:]), true
	return nil
}

// idatWriter cuts a stream into IDAT chunks of known sizes.
type idatWriter struct {
	w    io.Writer
	size func() (int64, error) // of the next chunk
	left int64
	crc  uint32
}

func (w *idatWriter) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		for w.left == 0 {
			if err := w.startChunk(); err != nil {
				return done, err
			}
		}
		n := int(min(int64(len(p)-done), w.left))
		if err := w.data(p[done : done+n]); err != nil {
			return done, err
		}
		done += n
	}
	return len(p), nil
}

func (w *idatWriter) startChunk() (err error) {
	if w.left, err = w.size(); err != nil {
		return err
	}
	head := append(be.AppendUint32(nil, uint32(w.left)), "IDAT"...)
	w.crc = crc32.ChecksumIEEE(head[4:])
	if _, err := w.w.Write(head); err != nil || w.left > 0 {
		return err
	}
	return w.data(nil)
}

// data writes a part of the open chunk, and after the last part its CRC.
func (w *idatWriter) data(p []byte) error {
	w.crc = crc32.Update(w.crc, crc32.IEEETable, p)
	w.left -= int64(len(p))
	if _, err := w.w.Write(p); err != nil || w.left > 0 {
		return err
	}
	_, err := w.w.Write(be.AppendUint32(nil, w.crc))
	return err
}
