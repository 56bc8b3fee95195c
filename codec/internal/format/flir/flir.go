// Package flir finds the sensor's own plane in a radiometric JPEG, as FLIR's
// cameras write it.
package flir

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
	"github.com/edged/edged/codec/internal/format/png"
	"github.com/edged/edged/codec/internal/format/tiff"
)

const (
	markerScan = 0xda
	markerFLIR = 0xe1

	// maxSegments bounds the walk. A segment's number is one byte.
	maxSegments = 512
	// segmentHead is a FLIR segment's marker, length, name, version, number and last number.
	segmentHead = 12

	// The segments hold an FFF file: a header, a directory of records, and the records.
	fileHead   = 32
	entrySize  = 32
	maxEntries = 256
	recordHead = 32

	recordThermal = 1
	recordVisual  = 14
)

// Find is the nest.Finder for a radiometric JPEG.
func Find(file *io.SectionReader, _ *container.Allowance) (nest.Found, error) {
	var fff []nest.Piece
	var b [segmentHead]byte
	for at, n := int64(2), 0; n < maxSegments; n++ {
		if read, _ := file.ReadAt(b[:], at); read < len(b) || b[0] != 0xff || b[1] == markerScan {
			break
		}
		size := 2 + int64(binary.BigEndian.Uint16(b[2:]))
		if b[1] == markerFLIR && string(b[4:9]) == "FLIR\x00" && size > segmentHead {
			fff = append(fff, nest.Piece{Offset: at + segmentHead, Size: size - segmentHead})
		}
		at += size
	}
	return nest.Found{Spans: records(file, fff), Outer: true}, nil
}

// records returns the pictures among the records of an FFF file.
func records(file *io.SectionReader, fff []nest.Piece) (spans []nest.Span) {
	in := nest.Open(file, fff)
	read := func(at, size int64) []byte {
		b := make([]byte, size)
		_, _ = in.ReadAt(b, at) // what is missing reads as zeros, which describe nothing
		return b
	}
	head := read(0, fileHead)
	if !bytes.HasPrefix(head, []byte("FFF\x00")) {
		return nil
	}
	order := orderOf(head[20] != 0) // its version is about 100
	directory, count := int64(order.Uint32(head[24:])), int64(min(order.Uint32(head[28:]), maxEntries))
	for i := range count {
		entry := read(directory+i*entrySize, entrySize)
		kind, at, size := order.Uint16(entry), int64(order.Uint32(entry[12:])), int64(order.Uint32(entry[16:]))
		pieces := nest.Slice(fff, at+recordHead, size-recordHead)
		if kind != recordThermal && kind != recordVisual || pieces == nil {
			continue
		}
		switch start := read(at+recordHead, 8); {
		case png.Format{}.Match(start):
			spans = append(spans, nest.Span{Format: png.Format{}, Pieces: pieces})
		case kind == recordVisual:
			spans = append(spans, nest.Span{Format: jpeg.Format{}, Pieces: pieces})
		default:
			record := read(at, recordHead)
			own := orderOf(record[0] != 0) // it starts with the number 2
			strip := tiff.Strip{
				Width: int64(own.Uint16(record[2:])), Height: int64(own.Uint16(record[4:])), Samples: 1, Bits: 16,
				LittleEndian: own == binary.LittleEndian,
			}
			spans = append(spans, strip.Span(pieces...))
		}
	}
	return spans
}

func orderOf(little bool) binary.ByteOrder {
	if little {
		return binary.LittleEndian
	}
	return binary.BigEndian
}
