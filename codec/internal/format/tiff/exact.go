package tiff

import (
	"errors"
	"fmt"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/packbits"
	"github.com/edged/edged/codec/internal/format/internal/reflate"
	"github.com/edged/edged/codec/internal/format/internal/replay"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// usualTail is more than any encoder adds after a segment's last row.
const usualTail = 16

// record notes how to encode each segment as it was, and gives p the recipe for
// those that are deflated.
//
// Any other segment is encoded again and compared. From the first byte that
// differs it is kept as it is, which covers the many ways to end one.
func (doc *document) record(p *container.Parts, out *rest.Writer, opt container.Options) (err error) {
	var streams []reflate.Stream
	var budget int64
	for _, s := range doc.segments {
		budget += s.size/10 + usualTail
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
			choice, same, err := s.bestChoice(doc.file, s.page.scheme.choices(s.stored(doc.file), s)...)
			if err == nil && s.page.scheme == packBits && s.size-same > usualTail && opt.Allows(2) {
				choice, same, err = doc.describePackets(s)
				p.Version = 2
			}
			if err != nil {
				return err
			}
			if budget -= s.size - same; budget < 0 {
				return fmt.Errorf("the TIFF's %s data cannot be reproduced", s.page.scheme.name)
			}
			out.Bytes(choice)
			out.Copy(doc.file, s.offset+same, s.end())
		}
	}
	if len(streams) > 0 {
		p.Coded, err = reflate.Record(streams, doc.mem)
	}
	return err
}

// bestChoice returns the one with which the encoder gives the most of the
// segment's first bytes, and their count.
func (s *segment) bestChoice(file io.ReaderAt, choices ...[]byte) (best []byte, same int64, err error) {
	for _, choice := range choices {
		n, err := replay.Same(io.NewSectionReader(file, s.offset, s.size), func(w io.Writer) error { return s.encode(w, choice) })
		if err != nil {
			return nil, 0, err
		}
		if n > same {
			best, same = choice, n
		}
		if same == s.size {
			break
		}
	}
	return best, same, nil
}

// describePackets is bestChoice for PackBits from an encoder that follows none of the rules.
func (doc *document) describePackets(s *segment) (choice []byte, same int64, err error) {
	defer doc.mem.Release(doc.mem.Taken())
	if err := doc.mem.Take(2 * s.size); err != nil {
		return nil, 0, err
	}
	return s.bestChoice(doc.file, packbits.Describe(func() io.Reader { return s.stored(doc.file) }, s.plainSize(), s.page.stride()))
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
		if in.Err() != nil || int64(len(tail)) > s.size {
			return rest.ErrMismatch
		}
		err := replay.Write(w, s.size-int64(len(tail)), tail, func(head io.Writer) (err error) {
			if s.page.scheme != deflate {
				return s.encode(head, choice)
			}
			if rebuilder == nil {
				if rebuilder, err = reflate.NewRebuilder(recipe); err != nil {
					return err
				}
			}
			if err = rebuilder.Next(s.storing(head), s.plain()); errors.Is(err, replay.ErrEnough) {
				return rest.ErrMismatch // it has no tail
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	_, err := w.Write(k.slice(span{from, k.size - from}))
	return err
}
