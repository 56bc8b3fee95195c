package tiff

import (
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
)

// The values of the compression field that stand for JPEG.
const (
	oldJPEG  = 6
	newJPEG  = 7
	lossyDNG = 34892
)

// maxTables is more than the JPEG tables of any page.
const maxTables = 3 << 10

// Find is the nest.Finder for the strips, tiles and previews that are JPEGs.
func Find(file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	src, first := openSource(file, mem)
	list := frames.NewList(file, mem)
	var jpegs, otherPixels int64
	err := src.walk(first, true, func(d directory, _ bool) error {
		add := func(tables []byte, offset, size int64) error {
			jpegs += size
			if offset+size > file.Size() || jpegs > 2*file.Size() { // so many must overlap
				return errDamaged
			}
			return list.Add(tables, nest.Piece{Offset: offset, Size: size})
		}
		list.Lossless = jpeg.Lossless{Signed: d.number(tagSampleFormat, 1) == 2}
		if d.number(tagPhotometric, 0) == colourFilters {
			list.Lossless.MosaicWidth = d.number(tagTileWidth, d.number(tagWidth, 0))
		}
		err := add(nil, d.at(tagJPEGOffset, 0, 0), d.at(tagJPEGSize, 0, 0))
		var tables []byte
		if f := d.fields[tagJPEGTables]; f != nil && f.count <= maxTables {
			tables = d.read(f.offset, f.count)
		}
		offsets, sizes := d.segmentTags()
		compression := d.number(tagCompression, 1)
		if compression != oldJPEG && compression != newJPEG && compression != lossyDNG {
			otherPixels = min(otherPixels+int64(d.number(tagWidth, 0))*int64(d.number(tagHeight, 0)), maxNumber)
			return err
		}
		for i := int64(0); i < d.count(offsets) && err == nil && d.err == nil; i++ {
			err = add(tables, d.at(offsets, i, 0), d.at(sizes, i, 0))
		}
		return err
	})
	// Splitting the rest takes memory for the whole file, which a thumbnail is not worth.
	return nest.Found{Spans: list.Spans(), Outer: otherPixels > jpegs/64}, err
}
