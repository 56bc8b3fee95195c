// Package flat splits and joins files that are a header, uncompressed rows of
// one size, and a trailer.
package flat

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

const bufferSize = 32 << 10

// An Image is what a header says of the rows that follow it.
type Image struct {
	Shapes []container.Shape
	Keep   uint8

	Layout  pack.Layout
	Offset  int64 // of the first row
	Rows    int
	Samples int64 // in a row
	Stride  int64 // bytes in a row, with its padding

	// Verbatim says that the rows are the first raster's, byte for byte.
	// Store and Load are then not needed.
	Verbatim bool

	// Store and Load move the samples of the file's nth row to and from the
	// rasters. Store may change the samples, or refuse them.
	Store func(rasters []*container.Raster, n int, samples []uint16) error
	Load  func(rasters []*container.Raster, n int, samples []uint16)
}

// Check reports an image that is unsupported or overruns a file of this size.
func (m *Image) Check(size int64) error {
	for _, s := range m.Shapes {
		if err := s.Check(); err != nil {
			return err
		}
	}
	if m.end() > size {
		return errors.New("the file ends before its last row")
	}
	return nil
}

func (m *Image) end() int64 { return m.Offset + int64(m.Rows)*m.Stride }

// Split takes file apart. Join writes the same bytes unless samples change.
func (m *Image) Split(file *io.SectionReader, lossy bool, mem *container.Allowance) (*container.Parts, error) {
	if err := m.Check(file.Size()); err != nil {
		return nil, err
	}
	p := &container.Parts{Lossy: lossy}
	for _, s := range m.Shapes {
		r, err := container.NewBandedRaster(s, mem)
		if err != nil {
			return nil, err
		}
		r.Keep = m.Keep
		p.Rasters = append(p.Rasters, r)
	}
	row, err := pack.NewRow(m.Layout, m.Samples, m.Stride, mem)
	if err != nil {
		return nil, err
	}
	out := rest.NewWriter(mem)
	if err := out.Reserve(m.Offset + file.Size() - m.end() + int64(m.Rows)*row.PaddingSize()); err != nil {
		return nil, err
	}
	out.Copy(file, 0, m.Offset)
	out.Copy(file, m.end(), file.Size())

	if err := m.readRows(io.NewSectionReader(file, m.Offset, m.end()-m.Offset), row, p.Rasters, out); err != nil {
		return nil, err
	}
	if p.Rest, err = out.Finish(); err != nil {
		return nil, err
	}
	return p, nil
}

func (m *Image) readRows(rows io.Reader, row *pack.Row, rasters []*container.Raster, padding *rest.Writer) error {
	in := bufio.NewReaderSize(rows, bufferSize)
	read := func(p []byte) error {
		if _, err := io.ReadFull(in, p); err != nil {
			return fmt.Errorf("reading the file: %w", err)
		}
		return nil
	}
	if m.Verbatim {
		var err error
		for y := 0; y < m.Rows && err == nil; y++ {
			rasters[0].Edit(y, func(row container.Row) { err = read(row.Pix8) })
		}
		return err
	}
	for n := range m.Rows {
		if err := read(row.Bytes); err != nil {
			return err
		}
		padding.Raw(row.Unpack())
		if err := m.Store(rasters, n, row.Samples); err != nil {
			return err
		}
	}
	return nil
}

// Join writes the file of p. parse reads its header, which is all the bytes
// before the first row.
func Join(w io.Writer, p *container.Parts, mem *container.Allowance, parse func(header []byte) (*Image, error)) error {
	in := rest.NewReader(p.Rest)
	header, trailer := in.Bytes(), in.Bytes()
	if err := in.Err(); err != nil {
		return err
	}
	m, err := parse(header)
	if err != nil {
		return err
	}
	hasShape := func(r *container.Raster, s container.Shape) bool { return r.Shape == s }
	if m.Offset != int64(len(header)) || !slices.EqualFunc(p.Rasters, m.Shapes, hasShape) {
		return rest.ErrMismatch
	}
	row, err := pack.NewRow(m.Layout, m.Samples, m.Stride, mem)
	if err != nil {
		return err
	}
	if in.Len() != int64(m.Rows)*row.PaddingSize() {
		return rest.ErrMismatch
	}

	out := bufio.NewWriterSize(w, bufferSize)
	if _, err := out.Write(header); err != nil {
		return err
	}
	if err := m.writeRows(out, row, p.Rasters, in); err != nil {
		return err
	}
	if _, err := out.Write(trailer); err != nil {
		return err
	}
	return out.Flush()
}

func (m *Image) writeRows(out io.Writer, row *pack.Row, rasters []*container.Raster, padding *rest.Reader) error {
	for n := range m.Rows {
		data := row.Bytes
		if m.Verbatim {
			data = rasters[0].Row(n).Pix8
		} else {
			m.Load(rasters, n, row.Samples)
			row.Pack(padding.Raw(row.PaddingSize()))
		}
		if _, err := out.Write(data); err != nil {
			return err
		}
	}
	return nil
}
