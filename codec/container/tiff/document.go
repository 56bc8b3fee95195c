package tiff

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/container/internal/pack"
)

// pageMemory is about what a page takes, without its rasters and its row.
const pageMemory = 1 << 10

// A document is the pages of a file that can be split. Any others stay where
// they are, like metadata.
type document struct {
	*source
	pages    []*page
	segments []*segment // in the file's order
	holes    []span     // where the segments lie, with neighbours merged
}

func parse(file *io.SectionReader, mem *container.Allowance) (*document, error) {
	src, offset := openSource(file, mem)
	doc := &document{source: src}
	var unsupported error
	rasters := 0
	for seen := map[int64]bool{0: true}; !seen[offset] && src.err == nil; {
		seen[offset] = true
		var d directory
		d, offset = src.directory(offset)
		p, err := newPage(d)
		if err != nil {
			unsupported = cmp.Or(unsupported, err)
		} else if err := doc.add(p, d); err != nil {
			return nil, err
		} else {
			rasters += len(p.shapes())
		}
		if max(rasters, len(seen)-1) > container.MaxRasters {
			return nil, errors.New("the TIFF has too many pages")
		}
	}
	if src.err != nil || len(doc.pages) == 0 {
		return nil, cmp.Or(src.err, unsupported, errDamaged)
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
