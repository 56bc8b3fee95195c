// Package png splits PNG files of every colour type, depth and interlace.
package png

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/reflate"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// Format is the container for PNG.
type Format struct{}

// Name implements container.Format.
func (Format) Name() string { return "png" }

// Match implements container.Format.
func (Format) Match(head []byte) bool { return bytes.HasPrefix(head, []byte(signature)) }

// Split implements container.Format.
func (Format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	h, err := parseHeader(file)
	if err != nil {
		return nil, err
	}
	data, err := findData(file, h.size, mem)
	if err != nil {
		return nil, err
	}
	plainSize, notesSize := h.sizes()
	if plainSize > data.size*reflate.MaxRatio {
		return nil, errors.New("the PNG holds too little data for its size")
	}
	raster, err := container.NewBandedRaster(h.shape, mem)
	if err != nil {
		return nil, err
	}
	raster.Keep = h.keep
	lines, err := newRows(h, raster, mem)
	if err != nil {
		return nil, err
	}
	out := rest.NewWriter(mem)
	if err := cmp.Or(mem.Take(notesSize), out.Reserve(file.Size()-data.end+h.size+notesSize)); err != nil {
		return nil, err
	}
	open := func() io.Reader { return newIDATReader(file, h.size, data.end) }
	notes, err := inflate(open(), lines, make([]byte, 0, notesSize))
	if err != nil {
		return nil, fmt.Errorf("the PNG's image data are damaged: %w", err)
	}

	p := &container.Parts{Rasters: []*container.Raster{raster}, Lossy: opt.Lossy}
	if opt.Lossy {
		copySafe(out, file, 0, h.size)
		copySafe(out, file, data.end, file.Size())
	} else {
		out.Copy(file, 0, h.size)
		out.Copy(file, data.end, file.Size())
		if err := opt.Try(p.Rasters); err != nil {
			return nil, err
		}
		out.Raw(notes)
		out.Raw(data.sizes)
		plain := func() io.Reader { return lines.encode(notes) }
		if p.Coded, err = reflate.Record([]reflate.Stream{{Deflated: open, Plain: plain, Size: data.size}}, mem); err != nil {
			return nil, err
		}
	}
	if p.Rest, err = out.Finish(); err != nil {
		return nil, err
	}
	return p, nil
}

// inflate decodes the image data and checks all their checksums.
func inflate(idat io.Reader, lines *rows, notes []byte) ([]byte, error) {
	in := bufio.NewReaderSize(idat, bufferSize)
	plain, err := zlib.NewReader(in)
	if err != nil {
		return nil, err
	}
	if notes, err = lines.decode(plain, notes); err != nil {
		return nil, err
	}
	if n, err := io.CopyN(io.Discard, plain, 1); n > 0 {
		return nil, errors.New("there are too many rows")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	_, err = io.Copy(io.Discard, in)
	return notes, err
}

// Join implements container.Format.
func (Format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	in := rest.NewReader(p.Rest)
	before, after := in.Bytes(), in.Bytes()
	if err := in.Err(); err != nil {
		return err
	}
	h, err := parseHeader(container.InMemory(before))
	if err != nil {
		return err
	}
	if len(p.Rasters) != 1 || p.Rasters[0].Shape != h.shape {
		return rest.ErrMismatch
	}
	lines, err := newRows(h, p.Rasters[0], mem)
	if err != nil {
		return err
	}

	// Flush reports the errors of the writes that are not checked.
	out := bufio.NewWriterSize(w, bufferSize)
	if p.Lossy {
		_, _ = out.Write(before[:h.appleIndex.offset])
		if h.appleIndex.kind != "" {
			before = before[h.appleIndex.end():]
		}
		_, _ = out.Write(before)
		err = deflateAnew(out, lines.encode(nil))
	} else {
		_, _ = out.Write(before)
		_, notesSize := h.sizes()
		notes := in.Raw(notesSize)
		if err := in.Err(); err != nil {
			return err
		}
		err = deflateAsBefore(out, lines.encode(notes), p.Coded, in)
	}
	if err != nil {
		return err
	}
	_, _ = out.Write(after)
	return out.Flush()
}
