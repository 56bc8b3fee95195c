// Package pdf finds the images in PDF files, as scanners write them, and where they lie on the first page.
package pdf

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"
	"golang.org/x/image/tiff/lzw"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/internal/packbits"
	"github.com/edged/edged/codec/internal/format/nest"
	"github.com/edged/edged/codec/internal/format/png"
	"github.com/edged/edged/codec/internal/format/tiff"
)

// Format is the container for PDF.
var Format container.Format = &nest.Shell{
	Route:   "pdf",
	Matches: func(head []byte) bool { return bytes.Contains(head[:min(len(head), 16)], []byte("%PDF-")) },
	Empty:   errors.New("the PDF holds no image that edged splits"),
}

// Find is the nest.Finder for PDF.
func Find(file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	doc, err := scan(file, mem)
	if err != nil {
		return nest.Found{}, err
	}
	var spans []nest.Span
	jpegs := frames.NewList(file, mem)
	for _, s := range doc.images {
		dict, _ := doc.valueAt(s.dict, maxObject).(dictionary)
		if doc.single(dict["Filter"]) == name("DCTDecode") {
			err = jpegs.Add(nil, s.data)
		} else {
			spans, err = doc.appendImage(spans, dict, file, s.data, mem)
		}
		if err != nil {
			return nest.Found{}, err
		}
	}
	return nest.Found{Spans: append(spans, jpegs.Spans()...)}, nil
}

// appendImage adds an image that a TIFF or a PNG could hold with the same bytes.
func (d *document) appendImage(spans []nest.Span, dict dictionary, file io.ReaderAt, data nest.Piece, mem *container.Allowance) ([]nest.Span, error) {
	params, _ := d.single(dict["DecodeParms"]).(dictionary)
	s := tiff.Strip{Width: d.number(dict["Width"], 0), Height: d.number(dict["Height"], 0), Samples: 1, Bits: d.number(dict["BitsPerComponent"], 1)}
	if min(s.Width, s.Height, s.Bits) < 1 || max(s.Width, s.Height) > container.MaxSide || s.Bits > 16 {
		return spans, nil
	}
	stored := bufio.NewReader(io.NewSectionReader(file, data.Offset, data.Size))
	var plain io.Reader = stored
	switch d.single(dict["Filter"]) {
	case nil:
	case name("CCITTFaxDecode"):
		s.Width = d.number(params["Columns"], 1728)
		s.Compression = faxCompression(d.number(params["K"], 0), d.resolve(params["EncodedByteAlign"]) == true, d.resolve(params["EndOfLine"]) == true)
		return append(spans, s.Span(data)), nil
	case name("FlateDecode"):
		var err error
		if plain, err = zlib.NewReader(stored); err != nil {
			return spans, nil //nolint:nilerr // an encrypted image stays as it is
		}
		s.Compression = tiff.Deflate
	case name("LZWDecode"):
		s.Compression, plain = tiff.LZW, lzw.NewReader(stored, lzw.MSB, 8)
	case name("RunLengthDecode"):
		s.Compression, plain = tiff.PackBits, packbits.NewReader(stored)
	default:
		return spans, nil
	}

	// A colour space can hide in a compressed object, so the samples of a pixel
	// are counted from the data. The least that they take bounds that work.
	least := s.Width * s.Height * s.Bits / 8
	if err := mem.Take(least); err != nil {
		return nil, err
	}
	predictor := d.number(params["Predictor"], 1)
	row := func(samples int64) int64 { return (s.Width*samples*s.Bits+7)/8 + min(predictor/10, 1) }
	size, _ := io.CopyN(io.Discard, plain, s.Height*row(4))
	if err := mem.Take(max(size-least, 0)); err != nil {
		return nil, err
	}
	for s.Samples < 4 && size >= s.Height*row(s.Samples+1) && row(s.Samples+1) > row(s.Samples) {
		s.Samples++
	}
	switch {
	case predictor < 10:
		s.Differenced = predictor == 2
		return append(spans, s.Span(data)), nil
	case s.Compression == tiff.Deflate:
		shape := container.Shape{Width: int(s.Width), Height: int(s.Height), Channels: int(s.Samples), Depth: int(s.Bits)}
		span, err := png.Span(shape, file, data)
		return append(spans, span), err
	}
	return spans, nil
}

func faxCompression(k int64, aligned, endOfLine bool) tiff.Compression {
	switch {
	case k < 0 && aligned:
		return tiff.Group4Aligned
	case k < 0:
		return tiff.Group4
	case k > 0:
		return tiff.Group3Mixed
	case aligned && !endOfLine:
		return tiff.Group3Aligned
	}
	return tiff.Group3
}
