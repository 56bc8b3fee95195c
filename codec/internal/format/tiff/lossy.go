package tiff

import (
	"cmp"
	"io"
	"slices"

	"github.com/edged/edged/codec/internal/format/internal/replay"
)

// Changed samples compress to other sizes. Metadata may hold offsets that we
// know nothing of, so all of it stays where it is: segments fill the holes that
// they came from, and those that no longer fit go to the end of the file.

// maxGrowth bounds a segment's size, as a multiple of its plain bytes.
const maxGrowth = 8

// rewritable reports whether there is anything to change, and the tables of
// offsets and sizes can take the result.
func (doc *document) rewritable() bool {
	if !slices.ContainsFunc(doc.pages, func(p *page) bool { return p.colours > 0 && !p.scheme.bilevel }) {
		return false
	}
	if !slices.ContainsFunc(doc.pages, func(p *page) bool { return p.scheme != uncompressed }) {
		return true
	}
	holds := func(f *field, v int64) bool { return f.width == 8 || v < 1<<(8*f.width) }
	end := doc.file.Size()
	for _, s := range doc.segments {
		size := min(s.plainSize(), maxNumber)*maxGrowth + 64
		end = min(end+size, maxNumber)
		// What a segment leaves empty is filled with zeros, so its size must be credible.
		if s.size > size || s.page.scheme != uncompressed && !holds(s.page.sizes, size) {
			return false
		}
	}
	if slices.ContainsFunc(doc.pages, func(p *page) bool { return !holds(p.offsets, end) }) {
		return false
	}
	// A table that shares its bytes with another field cannot be changed.
	slices.SortFunc(doc.spans, func(a, b span) int { return cmp.Compare(a.offset, b.offset) })
	for i, s := range doc.spans[1:] {
		if s.offset < doc.spans[i].end() {
			return false
		}
	}
	return true
}

// rewrite writes the file with its segments encoded anew.
func (doc *document) rewrite(w io.Writer, k *skeleton) error {
	if err := doc.relocate(k); err != nil {
		return err
	}
	segments := doc.segments
	// fill writes the segments that start between two offsets, and returns their end.
	fill := func(at, end int64) (int64, error) {
		for ; len(segments) > 0 && segments[0].offset < end; segments = segments[1:] {
			if err := segments[0].encode(w, nil); err != nil {
				return 0, err
			}
			at = segments[0].end()
		}
		return at, nil
	}
	for i, b := range k.bones {
		if _, err := w.Write(b.data); err != nil {
			return err
		}
		if i == len(doc.holes) {
			break
		}
		hole := doc.holes[i]
		at, err := fill(hole.offset, hole.end())
		if err != nil {
			return err
		}
		if hole.end() < k.size {
			if _, err := io.CopyN(w, zeros{}, hole.end()-at); err != nil {
				return err
			}
		}
	}
	_, err := fill(k.size, 2*maxNumber)
	return err
}

// relocate gives each segment its new place, in the skeleton's tables too.
func (doc *document) relocate(k *skeleton) error {
	set := func(f *field, i, v int64) { doc.encode(k.slice(span{f.offset + i*f.width, f.width}), v) }
	free := slices.Clone(doc.holes)
	end := &span{k.size, maxNumber}
	if last := &free[len(free)-1]; last.end() == k.size { // nothing follows it, so it can grow
		end, last.size = last, maxNumber
	}
	for _, s := range doc.segments {
		if s.page.scheme != uncompressed {
			size := &replay.Limiter{W: io.Discard, Left: maxNumber}
			if err := s.encode(size, nil); err != nil {
				return err
			}
			s.size = maxNumber - size.Left
			set(s.page.sizes, s.index, s.size)
		}
		room := &free[doc.holeAt(s.offset)]
		if s.size > room.size {
			room = end
		}
		s.offset, room.offset, room.size = room.offset, room.offset+s.size, room.size-s.size
		set(s.page.offsets, s.index, s.offset)
	}
	slices.SortFunc(doc.segments, func(a, b *segment) int { return cmp.Compare(a.offset, b.offset) })
	return nil
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
