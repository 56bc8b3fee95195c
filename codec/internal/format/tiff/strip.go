package tiff

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/edged/edged/codec/internal/format/nest"
)

// A Compression is a value of the compression field, above that of the Group 3 options.
type Compression int

// The compressions that a Strip can have.
const (
	Uncompressed  Compression = 1
	Group3Aligned Compression = 2 // runs alone, each row from a whole byte
	Group3        Compression = 3
	Group3Mixed   Compression = 3 | 1<<16 // with rows that are coded as in Group 4
	Group4        Compression = 4
	LZW           Compression = 5
	Deflate       Compression = 8
	PackBits      Compression = 32773
	oldDeflate    Compression = 32946
	// Group4Aligned starts each row at a whole byte. PDF has it and TIFF has not,
	// so its value is one of those for private use.
	Group4Aligned Compression = 65004
)

// A Strip describes rows of samples that lie in a file of another format.
type Strip struct {
	Width, Height, Samples, Bits int64
	Compression                  Compression // zero means Uncompressed

	LittleEndian, Signed bool
	Differenced          bool // by the horizontal predictor
	Mosaic               bool // of colour filters
	Planar               bool // three uncompressed planes follow each other
}

// Span makes a TIFF of the strip, which lies in some ranges of a file.
func (s Strip) Span(ranges ...nest.Piece) nest.Span {
	var size int64
	for _, r := range ranges {
		size += r.Size
	}
	either := func(is bool, yes, no int64) int64 {
		if is {
			return yes
		}
		return no
	}
	const count = 12
	const end = 8 + 2 + 12*count + 4 // of the directory
	planes := either(s.Planar, 3, 1)
	fields := [count][2]int64{
		{tagWidth, s.Width}, {tagHeight, s.Height}, {tagBits, s.Bits},
		{tagCompression, int64(max(s.Compression&0xffff, Uncompressed))},
		{tagPhotometric, either(s.Mosaic, colourFilters, either(s.Bits == 1, whiteIsZero, blackIsZero))},
		{tagStripOffsets, end}, {tagSamples, s.Samples}, {tagStripSizes, size},
		{tagPlanar, either(s.Planar, 2, 1)}, {tagGroup3Options, int64(s.Compression >> 16)},
		{tagPredictor, either(s.Differenced, 2, 1)}, {tagSampleFormat, either(s.Signed, 2, 1)},
	}
	head, order := []byte("MM"), binary.AppendByteOrder(binary.BigEndian)
	if s.LittleEndian {
		head, order = []byte("II"), binary.LittleEndian
	}
	head = order.AppendUint16(order.AppendUint32(order.AppendUint16(head, 42), 8), count)
	for _, f := range fields {
		const long = 4
		head = order.AppendUint32(order.AppendUint16(order.AppendUint16(head, uint16(f[0])), long), uint32(either(f[0] == tagStripOffsets, planes, 1)))
		head = order.AppendUint32(head, uint32(min(max(f[1], 0), math.MaxUint32)))
	}
	head = order.AppendUint32(head, 0)
	for i := int64(0); s.Planar && i < planes; i++ {
		head = order.AppendUint32(head, uint32(end+4*planes+i*size/planes))
	}
	pieces := slices.Clone(ranges)
	pieces[0].Prefix = head
	span := nest.Span{Format: Format{}, Pieces: pieces}
	if s.Compression > Uncompressed { // else the ranges hold all samples, or are refused
		side := func(n int64) int64 { return min(max(n, 0), math.MaxInt32) }
		span.Memory = min(side(s.Width)*side(s.Height), maxNumber) * s.Samples * ((s.Bits + 7) / 8)
	}
	return span
}
