package tiff

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"github.com/edged/edged/codec/container"
)

const (
	tagSubfileType    = 254
	tagWidth          = 256
	tagHeight         = 257
	tagBits           = 258
	tagCompression    = 259
	tagPhotometric    = 262
	tagFillOrder      = 266
	tagStripOffsets   = 273
	tagSamples        = 277
	tagRowsPerStrip   = 278
	tagStripSizes     = 279
	tagXResolution    = 282
	tagYResolution    = 283
	tagPlanar         = 284
	tagGroup3Options  = 292
	tagPredictor      = 317
	tagColourMap      = 320
	tagTileWidth      = 322
	tagTileHeight     = 323
	tagTileOffsets    = 324
	tagTileSizes      = 325
	tagSubDirectories = 330
	tagExtraSamples   = 338
	tagSampleFormat   = 339
	tagJPEGTables     = 347
	tagJPEGOffset     = 513
	tagJPEGSize       = 514
	tagSubsampling    = 530
	tagNoData         = 42113
)

var (
	errDamaged      = errors.New("the TIFF is damaged or cut short")
	errTooManyPages = errors.New("the TIFF has too many pages")
)

// A span is a range of the file.
type span struct{ offset, size int64 }

func (s span) end() int64 { return s.offset + s.size }

// A source reads the structure of a TIFF or BigTIFF, and keeps its first error.
type source struct {
	file  *io.SectionReader
	mem   *container.Allowance
	order binary.ByteOrder
	word  int64  // the size of an offset
	spans []span // all that was read
	err   error
}

// openSource also returns the offset of the first directory.
func openSource(file *io.SectionReader, mem *container.Allowance) (*source, int64) {
	s := &source{file: file, mem: mem, order: binary.LittleEndian, word: 4}
	head := s.read(0, 4)
	if s.err == nil && !(Format{}).Match(head) {
		s.err = errDamaged
	}
	if s.err != nil {
		return s, 0
	}
	if head[0] == 'M' {
		s.order = binary.BigEndian
	}
	if s.order.Uint16(head[2:]) == 43 {
		s.word = 8
	}
	return s, s.decode(s.read(s.word, s.word))
}

// read returns nil after an error.
func (s *source) read(offset, size int64) []byte {
	if s.err == nil && (size > s.file.Size() || offset > s.file.Size()-size) {
		s.err = errDamaged
	}
	if s.err == nil {
		s.err = s.mem.Take(size + 32)
	}
	if s.err != nil {
		return nil
	}
	b := make([]byte, size)
	if n, _ := s.file.ReadAt(b, offset); n < len(b) {
		s.err = errDamaged
		return nil
	}
	s.spans = append(s.spans, span{offset, size})
	return b
}

// maxNumber is beyond any file, and small enough to calculate with.
const maxNumber = 1 << 48

// decode reads b as one number.
func (s *source) decode(b []byte) int64 {
	var v uint64
	for i := range b {
		if s.order == binary.LittleEndian {
			i = len(b) - 1 - i
		}
		v = v<<8 | uint64(b[i])
	}
	return int64(min(v, maxNumber))
}

// encode is the inverse of decode.
func (s *source) encode(b []byte, v int64) {
	for i := range b {
		if s.order == binary.BigEndian {
			i = len(b) - 1 - i
		}
		b[i], v = byte(v), v>>8
	}
}

// A field is a list of unsigned numbers.
type field struct {
	offset int64 // of the first
	width  int64 // of each
	count  int64
	data   []byte // nil until it has been read
}

// A directory holds a page's numeric fields by tag.
type directory struct {
	*source
	fields map[int64]*field
}

var fieldWidths = map[int64]int64{1: 1, 3: 2, 4: 4, 16: 8}

// otherWidths has the widths of text, bytes, offsets and fractions, in the fields that are read with such a type.
var otherWidths = map[[2]int64]int64{
	{tagNoData, 2}: 1, {tagJPEGTables, 7}: 1, {tagSubDirectories, 13}: 4, {tagSubDirectories, 18}: 8,
	{tagXResolution, 5}: 8, {tagYResolution, 5}: 8,
}

// walk visits the directories that are chained from first, and with subs their
// sub-directories too. Each is visited once.
func (s *source) walk(first int64, subs bool, visit func(d directory, sub bool) error) error {
	type link struct {
		offset int64
		sub    bool
	}
	seen := map[int64]bool{0: true}
	for queue := []link{{first, false}}; len(queue) > 0 && s.err == nil; queue = queue[1:] {
		at := queue[0]
		if seen[at.offset] {
			continue
		}
		seen[at.offset] = true
		d, next := s.directory(at.offset)
		if err := visit(d, at.sub); err != nil {
			return err
		}
		queue = append(queue, link{next, at.sub})
		for i := int64(0); subs && i < d.count(tagSubDirectories) && len(queue) <= container.MaxRasters; i++ {
			queue = append(queue, link{d.at(tagSubDirectories, i, 0), true})
		}
		if max(len(seen)-1, len(queue)) > container.MaxRasters {
			return errTooManyPages
		}
	}
	return s.err
}

// directory also returns the offset of the next, or 0.
func (s *source) directory(offset int64) (directory, int64) {
	countSize, entrySize := int64(2), 4+2*s.word
	if s.word == 8 {
		countSize = 8
	}
	count := s.decode(s.read(offset, countSize))
	offset += countSize
	b := s.read(offset, count*entrySize+s.word)
	d := directory{source: s, fields: map[int64]*field{}}
	for ; int64(len(b)) > entrySize; b, offset = b[entrySize:], offset+entrySize {
		tag, kind, value := s.decode(b[:2]), s.decode(b[2:4]), b[4+s.word:entrySize]
		f := &field{offset: s.decode(value), width: cmp.Or(fieldWidths[kind], otherWidths[[2]int64{tag, kind}]), count: s.decode(b[4 : 4+s.word])}
		if f.width*f.count <= s.word {
			f.offset, f.data = offset+4+s.word, value
		}
		if f.width*f.count > 0 && (tag <= tagSubsampling || tag == tagNoData) && d.fields[tag] == nil {
			d.fields[tag] = f
		}
	}
	return d, s.decode(b)
}

func (d directory) count(tag int64) int64 {
	if f := d.fields[tag]; f != nil {
		return f.count
	}
	return 0
}

// at returns the ith number of a field, or otherwise if there is none.
func (d directory) at(tag, i, otherwise int64) int64 {
	if i >= d.count(tag) {
		return otherwise
	}
	f := d.fields[tag]
	if f.data == nil {
		if f.data = d.read(f.offset, f.width*f.count); f.data == nil {
			return otherwise
		}
	}
	return d.decode(f.data[i*f.width:][:f.width])
}

// segmentTags returns the fields that hold the offsets and sizes of the strips or tiles.
func (d directory) segmentTags() (offsets, sizes int64) {
	if d.count(tagTileOffsets) > 0 {
		return tagTileOffsets, tagTileSizes
	}
	return tagStripOffsets, tagStripSizes
}

// number returns the first number of a field, capped so that an int holds it.
func (d directory) number(tag int64, otherwise int) int {
	return int(min(d.at(tag, 0, int64(otherwise)), 1<<30))
}

// uniform reports whether a field's first n numbers, if it has them, are the same.
func (d directory) uniform(tag int64, n int) bool {
	first := d.at(tag, 0, 0)
	for i := range int64(n) {
		if d.at(tag, i, first) != first {
			return false
		}
	}
	return true
}
