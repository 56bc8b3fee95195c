package tiff

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/edged/edged/codec/container/internal/reflate"
	"github.com/edged/edged/codec/container/internal/rest"
)

// errEnough stops an encoder whose further bytes are not wanted.
var errEnough = errors.New("enough is written")

// record notes how to encode each segment as it was, and returns the recipe for
// those that are deflated.
//
// Any other segment is encoded again and compared. From the first byte that
// differs it is kept as it is, which covers the many ways to end one.
func (doc *document) record(out *rest.Writer) ([]byte, error) {
	var streams []reflate.Stream
	var budget int64
	for _, s := range doc.segments {
		budget += s.size/10 + 16
	}
	for _, s := range doc.segments {
		switch s.page.scheme {
		case uncompressed:
		case deflate:
			streams = append(streams, reflate.Stream{
				Deflated: func() io.Reader { return s.stored(doc.file) },
				Plain:    func() io.Reader { return s.plain() },
				Size:     s.size,
			})
		default:
			choice, same, err := s.bestChoice(doc.file)
			if err != nil {
				return nil, err
			}
			if budget -= s.size - same; budget < 0 {
				return nil, fmt.Errorf("the TIFF's %s data cannot be reproduced", s.page.scheme.name)
			}
			out.Bytes(choice)
			out.Copy(doc.file, s.offset+same, s.end())
		}
	}
	if len(streams) == 0 {
		return nil, nil
	}
	return reflate.Record(streams, doc.mem)
}

// bestChoice returns the one with which the encoder gives the most of the
// segment's first bytes, and their count.
func (s *segment) bestChoice(file io.ReaderAt) (best []byte, same int64, err error) {
	for _, choice := range s.page.scheme.choices(s.stored(file)) {
		c := &comparer{want: bufio.NewReader(io.NewSectionReader(file, s.offset, s.size))}
		if err := s.encode(c, choice); err != nil && !errors.Is(err, errEnough) {
			return nil, 0, err
		}
		if c.same > same {
			best, same = choice, c.same
		}
		if same == s.size {
			break
		}
	}
	return best, same, nil
}

// A comparer counts how many of the bytes written to it are the wanted ones.
type comparer struct {
	want *bufio.Reader
	same int64
}

func (c *comparer) Write(p []byte) (int, error) {
	for i, b := range p {
		if want, err := c.want.ReadByte(); err != nil || want != b {
			return i, errEnough
		}
		c.same++
	}
	return len(p), nil
}

// rebuild writes the file that record saw.
func (doc *document) rebuild(w io.Writer, k *skeleton, in *rest.Reader, recipe []byte) error {
	var rebuilder *reflate.Rebuilder
	var from int64
	for _, s := range doc.segments {
		if _, err := w.Write(k.slice(span{from, s.offset - from})); err != nil {
			return err
		}
		from = s.end()

		var choice, tail []byte
		if s.page.scheme != uncompressed && s.page.scheme != deflate {
			choice, tail = in.Bytes(), in.Bytes()
		}
		head := &limiter{w: w, left: s.size - int64(len(tail))}
		var err error
		switch {
		case in.Err() != nil || head.left < 0:
			return rest.ErrMismatch
		case s.page.scheme != deflate:
			err = s.encode(head, choice)
		default:
			if rebuilder == nil {
				if rebuilder, err = reflate.NewRebuilder(recipe); err != nil {
					return err
				}
			}
			err = rebuilder.Next(s.storing(head), s.plain())
		}
		if err != nil && !errors.Is(err, errEnough) {
			return err
		}
		if head.left > 0 || err != nil && s.page.scheme == deflate {
			return rest.ErrMismatch
		}
		if _, err := w.Write(tail); err != nil {
			return err
		}
	}
	_, err := w.Write(k.slice(span{from, k.size - from}))
	return err
}

// A limiter passes on only the first bytes written to it.
type limiter struct {
	w    io.Writer
	left int64
}

func (l *limiter) Write(p []byte) (int, error) {
	n, err := l.w.Write(p[:min(int64(len(p)), l.left)])
	if l.left -= int64(n); err == nil && n < len(p) {
		err = errEnough
	}
	return n, err
}
