package dicom

import (
	"encoding/binary"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/nest"
)

const (
	rleSyntax = "1.2.840.10008.1.2.5"
	// fragmentMemory is about what a fragment takes in lists.
	fragmentMemory = 128
)

// Find is the nest.Finder for the frames of a DICOM that is compressed by JPEG or RLE.
func Find(file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	d, err := readDataSet(io.NewSectionReader(file, 0, file.Size()))
	if err != nil || d.pixelSize != undefinedLength {
		return nest.Found{}, err
	}
	rle := d.rle()
	isRLE := d.text(transferSyntax) == rleSyntax
	all, err := readFrames(file, d.pixelOffset, isRLE, mem)
	if err != nil || isRLE && rle.shape.Check() != nil {
		return nest.Found{}, err
	}
	var spans []nest.Span
	jpegs := frames.NewList(file, mem)
	jpegs.Lossless.Signed = rle.signed
	for _, fragments := range all {
		if isRLE {
			spans = append(spans, nest.Span{Format: rle, Pieces: fragments, Memory: rle.shape.Bytes()})
		} else if err := jpegs.Add(nil, fragments...); err != nil {
			return nest.Found{}, err
		}
	}
	return nest.Found{Spans: append(spans, jpegs.Spans()...)}, nil
}

func (d *dataSet) rle() RLE {
	return RLE{signed: d.number(signed, 0) == 1, shape: container.Shape{
		Width: d.number(columnCount, 0), Height: d.number(rowCount, 0),
		Channels: d.number(samplesPerPixel, 1), Depth: d.number(bitsAllocated, 0),
	}}
}

// readFrames returns the fragments of each frame. A frame of RLE has one, and
// one of JPEG goes on until a fragment starts with the start marker.
func readFrames(file *io.SectionReader, at int64, single bool, mem *container.Allowance) (all [][]nest.Piece, _ error) {
	const itemHead = 8
	var b [itemHead + 2]byte
	for first := true; ; first = false {
		n, _ := file.ReadAt(b[:], at)
		t := tag(binary.LittleEndian.Uint16(b[:]))<<16 | tag(binary.LittleEndian.Uint16(b[2:]))
		if n < len(b) || t != item {
			return all, nil
		}
		if err := mem.Take(fragmentMemory); err != nil {
			return nil, err
		}
		at += itemHead
		fragment := nest.Piece{Offset: at, Size: min(int64(binary.LittleEndian.Uint32(b[4:])), file.Size()-at)}
		at += fragment.Size
		switch {
		case first || fragment.Size == 0: // the first item is a table of offsets
		case single || all == nil || string(b[itemHead:]) == "\xff\xd8":
			all = append(all, []nest.Piece{fragment})
		default:
			all[len(all)-1] = append(all[len(all)-1], fragment)
		}
	}
}
