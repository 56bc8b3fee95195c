package dicom

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A tag is a group above an element number.
type tag uint32

const (
	transferSyntax  tag = 0x0002_0010
	samplesPerPixel tag = 0x0028_0002
	photometric     tag = 0x0028_0004
	planar          tag = 0x0028_0006
	frameCount      tag = 0x0028_0008
	rowCount        tag = 0x0028_0010
	columnCount     tag = 0x0028_0011
	pixelSpacing    tag = 0x0028_0030
	pixelAspect     tag = 0x0028_0034
	bitsAllocated   tag = 0x0028_0100
	bitsStored      tag = 0x0028_0101
	highBit         tag = 0x0028_0102
	signed          tag = 0x0028_0103
	redPalette      tag = 0x0028_1201
	greenPalette    tag = 0x0028_1202
	bluePalette     tag = 0x0028_1203
	pixelData       tag = 0x7fe0_0010
	item            tag = 0xfffe_e000
	sequenceEnd     tag = 0xfffe_e0dd

	metaGroup = 0x0002
	itemGroup = 0xfffe
)

const (
	preambleSize    = 128
	magic           = "DICM"
	undefinedLength = 0xffff_ffff
	// maxValue is the longest value of interest: a palette of 256 words.
	maxValue = 512
)

var (
	errNoPixels   = errors.New("the DICOM holds no image")
	errCompressed = errors.New("the DICOM is already compressed, in a way that edged does not split")
)

// A dataSet is what the elements before the pixel data say.
type dataSet struct {
	order      binary.ByteOrder
	explicit   bool
	compressed bool // the pixel data, by the transfer syntax
	values     map[tag][]byte

	pixelOffset, pixelSize int64
}

func (d *dataSet) number(t tag, otherwise int) int {
	if v := d.values[t]; len(v) >= 2 {
		return int(d.order.Uint16(v))
	}
	return otherwise
}

func (d *dataSet) text(t tag) string { return strings.Trim(string(d.values[t]), " \x00") }

func hasPreamble(head []byte) bool {
	return len(head) >= preambleSize && strings.HasPrefix(string(head[preambleSize:]), magic)
}

func readMeta(r io.Reader) (*scanner, *dataSet) {
	s := &scanner{in: bufio.NewReader(r)}
	if head, _ := s.in.Peek(preambleSize + len(magic)); hasPreamble(head) {
		s.skip(int64(len(head)))
	}
	d := &dataSet{values: map[tag][]byte{}}
	for s.peekGroup() == metaGroup {
		t, _, size := s.element(binary.LittleEndian, true)
		s.value(d, t, size)
	}
	return s, d
}

// readDataSet walks to the first byte of the top-level pixel data, and reads no further.
func readDataSet(r io.Reader) (*dataSet, error) {
	s, d := readMeta(r)
	if err := d.chooseSyntax(s); err != nil {
		return nil, err
	}

	// Only sequences of undefined length are entered, to find their ends. Within
	// one of unknown type, all is implicit and little-endian.
	depth, unknownAt := 0, 0
	for s.err == nil {
		order, explicit := d.order, d.explicit
		if unknownAt > 0 {
			order, explicit = binary.LittleEndian, false
		}
		t, kind, size := s.element(order, explicit)
		switch {
		case s.err != nil:
		case t == pixelData && depth == 0:
			d.pixelOffset, d.pixelSize = s.offset, size
			return d, nil
		case t == sequenceEnd:
			if depth = max(depth-1, 0); depth < unknownAt {
				unknownAt = 0
			}
		case size == undefinedLength && t == item:
		case size == undefinedLength:
			if depth++; kind == "UN" {
				unknownAt = depth
			}
		case depth == 0:
			s.value(d, t, size)
		default:
			s.skip(size)
		}
	}
	if errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
		return nil, errNoPixels
	}
	return nil, fmt.Errorf("reading the file: %w", s.err)
}

func (d *dataSet) chooseSyntax(s *scanner) error {
	d.order = binary.LittleEndian
	switch d.text(transferSyntax) {
	case "1.2.840.10008.1.2", "1.2.840.10008.1.2.1", "":
	case "1.2.840.10008.1.2.1.99": // all elements are deflated
		return errCompressed
	case "1.2.840.10008.1.2.2":
		d.order = binary.BigEndian
	default:
		d.compressed = true
	}
	// The first element shows whether types are explicit. Some files do not say, or say wrongly.
	first, _ := s.in.Peek(6)
	d.explicit = len(first) == 6 && isUpper(first[4]) && isUpper(first[5])
	return nil
}

func isUpper(b byte) bool { return 'A' <= b && b <= 'Z' }

// A scanner reads elements, and keeps its first error.
type scanner struct {
	in     *bufio.Reader
	offset int64
	err    error
}

func (s *scanner) read(b []byte) []byte {
	if s.err == nil {
		_, s.err = io.ReadFull(s.in, b)
		s.offset += int64(len(b))
	}
	return b
}

func (s *scanner) skip(n int64) {
	if s.err == nil {
		_, s.err = io.CopyN(io.Discard, s.in, n)
		s.offset += n
	}
}

func (s *scanner) peekGroup() int {
	if b, err := s.in.Peek(2); err == nil && s.err == nil {
		return int(binary.LittleEndian.Uint16(b))
	}
	return -1
}

// element reads up to a value. kind is its type, if that is explicit.
func (s *scanner) element(order binary.ByteOrder, explicit bool) (t tag, kind string, size int64) {
	b := s.read(make([]byte, 8))
	t = tag(order.Uint16(b))<<16 | tag(order.Uint16(b[2:]))
	if !explicit || t>>16 == itemGroup {
		return t, "", int64(order.Uint32(b[4:]))
	}
	switch kind = string(b[4:6]); kind {
	case "OB", "OD", "OF", "OL", "OV", "OW", "SQ", "SV", "UC", "UN", "UR", "UT", "UV":
		return t, kind, int64(order.Uint32(s.read(b[:4])))
	}
	return t, kind, int64(order.Uint16(b[6:]))
}

// value keeps a value that describes the image, and skips any other.
func (s *scanner) value(d *dataSet, t tag, size int64) {
	switch t {
	case transferSyntax, samplesPerPixel, photometric, planar, frameCount, rowCount, columnCount, pixelSpacing, pixelAspect,
		bitsAllocated, bitsStored, highBit, signed, redPalette, greenPalette, bluePalette:
		if size <= maxValue {
			d.values[t] = s.read(make([]byte, size))
			return
		}
	}
	s.skip(size)
}
