// Package nest splits files that hold other pictures. A finder says where the
// pictures lie, and each goes to the format that owns it. Only the sender runs
// finders, so they can improve without a new version of the stream.
package nest

import (
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

const (
	// MaxDepth is how far below the file a picture may lie: a PDF's JPEG is at 1,
	// and that JPEG's thermal plane at 2.
	MaxDepth = 2
	// version is the stream version that brought nesting.
	version = 2
)

// A Finder lists the pictures in a file. It may be wrong about them, since a
// span that its format cannot split stays where it is. An error other than a
// *container.TooLargeError counts as no pictures.
type Finder func(file *io.SectionReader, mem *container.Allowance) (Found, error)

// Found is what a Finder has found.
type Found struct {
	Spans []Span
	// Outer says that the file may have a picture of its own, so that its format
	// should split what is left of it, with zeros in place of the spans.
	Outer bool
}

// A Set is the formats that may lie inside each other.
type Set struct {
	Formats []container.Format
	// Finders are tried in order on a file of the named format, until one finds something.
	Finders map[string][]Finder
}

// Wrap returns a format that is f, and also splits the pictures inside f's files.
func (s *Set) Wrap(f container.Format) container.Format { return &format{Format: f, set: s} }

type format struct {
	container.Format
	set   *Set
	depth int
}

func (f *format) inner(of container.Format) *format {
	return &format{Format: of, set: f.set, depth: f.depth + 1}
}

// Split implements container.Format. Parts with pictures inside are always exact.
func (f *format) Split(file *io.SectionReader, opt container.Options, mem *container.Allowance) (*container.Parts, error) {
	if !opt.Allows(version) || f.depth == MaxDepth {
		return f.Format.Split(file, opt, mem)
	}
	start := mem.Taken()
	found, err := f.find(file, mem)
	if err != nil {
		return nil, err
	}
	// A lossy outer picture saves more than an exact thumbnail does.
	if len(found.Spans) > 0 && opt.Lossy && found.Outer && stored(found.Spans) < file.Size()/8 {
		held := mem.Taken()
		if p, err := f.Format.Split(file, opt, mem); err == nil && p.Lossy {
			return p, nil
		}
		mem.Release(held)
	}
	if len(found.Spans) > 0 {
		if p, err := f.splitSpans(file, found, container.Options{Version: opt.Version}, mem); p != nil || err != nil {
			return p, err
		}
	}
	mem.Release(start)
	return f.Format.Split(file, opt, mem)
}

func (f *format) find(file *io.SectionReader, mem *container.Allowance) (Found, error) {
	start := mem.Taken()
	for _, finder := range f.set.Finders[f.Name()] {
		found, err := finder(file, mem)
		if container.IsTooLarge(err) {
			return Found{}, err
		}
		mem.Release(start)
		if found.Spans = usable(found.Spans, file.Size()); err == nil && len(found.Spans) > 0 {
			return found, mem.Take(spanMemory(found.Spans))
		}
	}
	return Found{}, nil
}

// Join implements container.Format.
func (f *format) Join(w io.Writer, p *container.Parts, mem *container.Allowance) error {
	if !rest.Is(p.Rest, rest.Nested) {
		return f.Format.Join(w, p, mem)
	}
	if f.depth == MaxDepth || p.Lossy {
		return rest.ErrMismatch
	}
	return f.joinSpans(w, p, mem)
}

// A Shell is the format of files that have no picture but those inside them.
type Shell struct {
	Route   string
	Matches func(head []byte) bool
	// Empty is why a file goes as bytes if no picture in it is split.
	Empty error
}

// Name implements container.Format.
func (s *Shell) Name() string { return s.Route }

// Match implements container.Format.
func (s *Shell) Match(head []byte) bool { return s.Matches(head) }

// Split implements container.Format, and always fails.
func (s *Shell) Split(_ *io.SectionReader, opt container.Options, _ *container.Allowance) (*container.Parts, error) {
	if !opt.Allows(version) {
		return nil, container.ErrOldReceiver
	}
	return nil, s.Empty
}

// Join implements container.Format, and always fails.
func (*Shell) Join(io.Writer, *container.Parts, *container.Allowance) error { return rest.ErrMismatch }
