// Package tiff splits TIFF and BigTIFF files: strips and tiles that are
// uncompressed, or compressed by PackBits, LZW, deflate or CCITT Group 3 or 4.
// It also finds those that are JPEGs.
package tiff

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// Format is the container for TIFF.
type Format struct{}

// Name implements container.Format.
func (Format) Name() string { return "tiff" }

// Match implements container.Format.
func (Format) Match(head []byte) bool {
	return len(head) >= 4 && slices.Contains([]string{"II*\x00", "MM\x00*", "II+\x00", "MM\x00+"}, string(head[:4]))
}

// Split implements container.Format.
func (Format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	// A page that only version 2 splits may be damaged, and can then stay in the rest.
	var newer error
	if start := mem.Taken(); opt.Allows(2) {
		var doc *document
		if doc, newer = parse(file, 2, mem); newer == nil && doc.version == 2 {
			var p *container.Parts
			if p, newer = doc.split(opt); newer == nil {
				return p, nil
			}
		}
		if container.IsTooLarge(newer) {
			return nil, newer
		}
		mem.Release(start)
	}
	doc, err := parse(file, 1, mem)
	if err != nil {
		return nil, cmp.Or(newer, err)
	}
	return doc.split(opt)
}

func (doc *document) split(opt container.Options) (_ *container.Parts, err error) {
	file, mem := doc.file, doc.mem
	p := &container.Parts{Version: doc.version, Lossy: opt.Lossy && doc.rewritable()}
	for _, page := range doc.pages {
		if err := page.allocate(mem); err != nil {
			return nil, err
		}
		p.Rasters = append(p.Rasters, page.rasters...)
	}
	other := file.Size()
	for _, s := range doc.segments {
		if err := mem.Take(s.paddingSize()); err != nil {
			return nil, err
		}
		s.padding = make([]byte, 0, s.paddingSize())
		other += s.paddingSize() - s.size
	}
	out := rest.NewWriter(mem)
	if err := cmp.Or(out.Reserve(other), takeBones(mem, int64(len(doc.holes)))); err != nil {
		return nil, err
	}
	if doc.version == 2 {
		out.SetLayout(rest.Version2)
	}
	writeSkeleton(out, file, doc.holes)

	in := bufio.NewReader(nil)
	for _, s := range doc.segments {
		in.Reset(s.stored(file))
		plain, err := s.page.scheme.decoder(in, s)
		if err == nil {
			err = s.decode(plain)
		}
		if err != nil {
			return nil, fmt.Errorf("the TIFF's image data are damaged: %w", err)
		}
		out.Raw(s.padding)
	}
	if p.Lossy {
		for _, page := range doc.pages {
			doc.protect(page)
		}
	} else if err := opt.Try(p.Rasters); err != nil {
		return nil, err
	} else if err := doc.record(p, out, opt); err != nil {
		return nil, err
	}
	if p.Rest, err = out.Finish(); err != nil {
		return nil, err
	}
	return p, nil
}

// Join implements container.Format.
func (Format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	data := p.Rest
	if p.Lossy { // its tables will be changed
		if err := mem.Take(int64(len(data))); err != nil {
			return err
		}
		data = slices.Clone(data)
	}
	in, version := rest.NewReader(data, rest.Version2), 1
	if rest.Is(data, rest.Version2) {
		version = 2
	}
	k, err := readSkeleton(in, mem)
	if err != nil {
		return err
	}
	doc, err := parse(io.NewSectionReader(k, 0, k.size), version, mem)
	if err != nil {
		return err
	}
	if !k.fits(doc.holes) || !doc.adopt(p.Rasters) || p.Lossy && !doc.rewritable() {
		return rest.ErrMismatch
	}
	for _, s := range doc.segments {
		s.padding = in.Raw(s.paddingSize())
	}
	if err := in.Err(); err != nil {
		return err
	}

	out := bufio.NewWriterSize(w, 32<<10)
	if p.Lossy {
		err = doc.rewrite(out, k)
	} else {
		err = doc.rebuild(out, k, in, p.Coded)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// adopt deals rasters out to the pages, and reports whether they are theirs.
func (doc *document) adopt(rasters []*container.Raster) bool {
	for _, p := range doc.pages {
		for _, shape := range p.shapes() {
			if len(rasters) == 0 || rasters[0].Shape != shape {
				return false
			}
			p.rasters, rasters = append(p.rasters, rasters[0]), rasters[1:]
		}
	}
	return len(rasters) == 0
}
