package nest

import (
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// maxMemory is beyond any allowance, and small enough to sum over all spans.
const maxMemory = 1 << 48

// A splitter holds the parts of a file's spans.
type splitter struct {
	mem     *container.Allowance
	spans   []Span
	parts   []*container.Parts
	rasters int
	joining int64 // the most that joining one of them takes

	outer        *container.Parts // nil if what is left travels as it is
	outerJoining int64
}

// splitSpans returns nil if no span can be split.
func (f *format) splitSpans(file *io.SectionReader, found Found, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	// Each byte of the file ends up in a raster, in Coded or in Rest.
	start, need := mem.Taken(), file.Size()
	for _, span := range found.Spans {
		need += max(min(span.Memory, maxMemory)-stored([]Span{span}), 0)
	}
	if err := mem.TakeBulk(need, 0); err != nil {
		return nil, err
	}
	mem.Release(start)

	s := &splitter{mem: mem}
	for _, span := range found.Spans {
		p, joining, err := s.split(f.inner(span.Format), Open(file, span.Pieces), opt)
		if err != nil {
			return nil, err
		}
		if p != nil {
			s.spans, s.parts, s.joining = append(s.spans, span), append(s.parts, p), max(s.joining, joining)
		}
	}
	if len(s.spans) == 0 {
		return nil, nil
	}
	if found.Outer {
		left := io.NewSectionReader(blanked{file, ranges(s.spans...)}, 0, file.Size())
		var err error
		if s.outer, s.outerJoining, err = s.split(f.Format, left, opt); err != nil {
			return nil, err
		}
	}
	return s.combine(file)
}

// split returns no parts for a picture that is to stay as it is. Of the memory
// that splitting took it keeps only what the parts hold, and reports how much
// joining them may take.
func (s *splitter) split(f container.Format, file *io.SectionReader, opt container.Options) (p *container.Parts, joining int64, err error) {
	start := s.mem.Taken()
	if s.rasters == container.MaxRasters {
		return nil, 0, nil
	}
	p, err = f.Split(file, opt, s.mem)
	if container.IsTooLarge(err) {
		return nil, 0, err
	}
	if err != nil || s.rasters+len(p.Rasters) > container.MaxRasters {
		if err == nil {
			s.rasters = container.MaxRasters // the later ones are not worth trying
		}
		s.mem.Release(start)
		return nil, 0, nil
	}
	var samples int64
	for _, r := range p.Rasters {
		samples += r.Bytes()
	}
	s.rasters, joining = s.rasters+len(p.Rasters), s.mem.Taken()-start-samples
	s.mem.Release(start)
	for _, r := range p.Rasters {
		if err := s.mem.TakeIn(r.Space(), r.Bytes(), r.Window()); err != nil {
			return nil, 0, err
		}
	}
	return p, joining, s.mem.Take(int64(cap(p.Rest) + cap(p.Coded)))
}

// combine makes one Parts of all. ../doc.go has its layout.
func (s *splitter) combine(file *io.SectionReader) (*container.Parts, error) {
	all, outer, out := s.parts, s.outer, rest.NewWriter(s.mem)
	left := file.Size() - stored(s.spans)
	if outer != nil {
		all, left = append([]*container.Parts{outer}, all...), 0
	}
	var coded, rests int64
	for _, p := range all {
		coded, rests = coded+int64(len(p.Coded)), rests+int64(len(p.Rest))
	}
	if err := s.mem.Take(coded); err != nil {
		return nil, err
	}
	_ = out.Reserve(rests + left + spanMemory(s.spans)/4) // Finish reports the error
	whole := &container.Parts{Version: version, Coded: make([]byte, 0, coded)}
	add := func(p *container.Parts) {
		out.Int(int64(len(p.Rasters)))
		out.Int(int64(len(p.Coded)))
		out.Bytes(p.Rest)
		whole.Rasters, whole.Coded = append(whole.Rasters, p.Rasters...), append(whole.Coded, p.Coded...)
		whole.Version = max(whole.Version, p.Version)
	}

	out.SetLayout(rest.Nested)
	if outer != nil {
		out.Int(1)
		add(outer)
		out.Int(s.outerJoining)
	} else {
		out.Int(0)
		out.Int(left)
		var from int64
		for _, r := range append(ranges(s.spans...), Piece{Offset: file.Size()}) {
			out.CopyRaw(file, from, r.Offset)
			from = r.end()
		}
	}
	out.Int(int64(len(s.spans)))
	var end int64
	for i, span := range s.spans {
		out.Bytes([]byte(span.Format.Name()))
		add(s.parts[i])
		out.Int(int64(len(span.Pieces)))
		for _, p := range span.Pieces {
			if p.Size == 0 {
				p.Offset = end
			}
			out.Int(int64(len(p.Prefix)))
			out.Int(p.Offset - end)
			out.Int(p.Size)
			end = p.end()
		}
	}
	var err error
	if whole.Rest, err = out.Finish(); err != nil {
		return nil, err
	}
	s.mem.Declare(s.joining + s.outerJoining)
	return whole, nil
}
