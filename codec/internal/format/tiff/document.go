package tiff

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/pack"
)

// pageMemory is about what a page takes, without its rasters and its row.
const pageMemory = 1 << 10

// A document is the pages of a file that can be split. Any others stay where
// they are, like metadata.
type document struct {
	*source
	version  int // the oldest stream version that splits these pages in this way
	pages    []*page
	segments []*segment // in the file's order
	holes    []span     // where the segments lie, with neighbours merged
}

// parse finds the pages that a stream version can split.
func parse(file *io.SectionReader, version int, mem *container.Allowance) (*document, error) {
	src, first := openSource(file, mem)
	doc := &document{source: src, version: 1}
	var unsupported error
	rasters := 0
	err := src.walk(first, version >= 2, func(d directory, sub bool) error {
		p, err := newPage(d, version)
		if err != nil {
			unsupported = cmp.Or(unsupported, err)
			return nil
		}
		if sub || p.mosaic || p.scheme.version == 2 {
			doc.version = 2
		}
		if rasters += len(p.shapes()); rasters > container.MaxRasters {
			return errTooManyPages
		}
		return doc.add(p, d)
	})
	if err != nil || len(doc.pages) == 0 {
		return nil, cmp.Or(err, unsupported, errDamaged)
	}
	return doc, doc.findHoles()
}

func (doc *document) add(p *page, d directory) error {
	segments, err := p.segments(d)
	if err != nil {
		return err
	}
	if err := doc.mem.Take(pageMemory + p.scheme.memoryPerColumn*int64(p.tileWidth)); err != nil {
		return err
	}
	doc.pages, doc.segments = append(doc.pages, p), append(doc.segments, segments...)
	p.row, err = pack.NewRow(p.layout, p.rowSamples(), p.stride(), doc.mem)
	return err
}

func (doc *document) findHoles() error {
	errShared := errors.New("the TIFF's strips or tiles overlap other data")
	slices.SortStableFunc(doc.segments, func(a, b *segment) int { return cmp.Compare(a.offset, b.offset) })
	for _, s := range doc.segments {
		switch last := len(doc.holes) - 1; {
		case last < 0 || s.offset > doc.holes[last].end():
			doc.holes = append(doc.holes, s.span)
		case s.offset == doc.holes[last].end():
			doc.holes[last].size += s.size
		default:
			return errShared
		}
	}
	for _, s := range doc.spans {
		if i := doc.holeAt(s.offset); i < len(doc.holes) && doc.holes[i].offset < s.end() {
			return errShared
		}
	}
	return nil
}

// holeAt returns the index of the first hole that ends after offset.
func (doc *document) holeAt(offset int64) int {
	i, _ := slices.BinarySearchFunc(doc.holes, offset+1, func(h span, end int64) int { return cmp.Compare(h.end(), end) })
	return i
}
