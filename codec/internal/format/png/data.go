package png

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/reflate"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// imageData is the run of IDAT chunks.
type imageData struct {
	end   int64  // in the file
	size  int64  // of the zlib stream
	sizes []byte // each chunk's size, as a varint
}

func findData(file *io.SectionReader, offset int64, mem *container.Allowance) (*imageData, error) {
	d := &imageData{end: offset}
	for {
		c, err := chunkAt(file, d.end)
		if err != nil || c.kind != "IDAT" {
			break
		}
		if err := mem.Take(2 * binary.MaxVarintLen32); err != nil {
			return nil, err
		}
		d.end, d.size, d.sizes = c.end(), d.size+c.size, binary.AppendUvarint(d.sizes, uint64(c.size))
	}
	if d.size == 0 {
		return nil, errors.New("the PNG has no image data")
	}
	return d, nil
}

// deflateAsBefore writes the original IDAT chunks, whose sizes are all that is left of in.
func deflateAsBefore(w io.Writer, plain io.Reader, recipe []byte, in *rest.Reader) error {
	idat := &idatWriter{w: w, size: func() (int64, error) { return in.Int(maxChunk), in.Err() }}
	rebuilder, err := reflate.NewRebuilder(recipe)
	if err != nil {
		return err
	}
	if err := rebuilder.Next(idat, plain); err != nil {
		return err
	}
	for idat.left == 0 && in.Len() > 0 { // empty chunks may follow
		if err := idat.startChunk(); err != nil {
			return err
		}
	}
	if idat.left > 0 {
		return rest.ErrMismatch
	}
	return nil
}

// deflateAnew writes IDAT chunks of its own.
func deflateAnew(w io.Writer, plain io.Reader) error {
	chunks := bufio.NewWriterSize(chunkPerWrite{w}, bufferSize)
	z := zlib.NewWriter(chunks)
	if _, err := io.Copy(z, plain); err != nil {
		return err
	}
	if err := z.Close(); err != nil {
		return err
	}
	return chunks.Flush()
}

// chunkPerWrite makes an IDAT chunk of each write.
type chunkPerWrite struct{ w io.Writer }

func (c chunkPerWrite) Write(p []byte) (int, error) {
	idat := idatWriter{w: c.w, size: func() (int64, error) { return int64(len(p)), nil }}
	return idat.Write(p)
}
