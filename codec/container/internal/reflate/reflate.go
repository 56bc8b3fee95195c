// Package reflate rebuilds zlib streams bit for bit from their plain bytes and a
// short recipe.
//
// Both ends run the same guesser over the plain bytes. It chooses tokens and
// Huffman codes as zlib does, and the recipe says where the real stream departs
// from it: a few bytes in all for zlib's own streams, and more for those of
// other deflaters. Nothing depends on a deflate library's output.
package reflate

import (
	"errors"
	"io"
	"math"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
)

// sampleTokens is how much of the streams decides between settings that are all inexact.
const sampleTokens = 1 << 16

// ErrCostly says that a recipe would eat up what coding the samples can save.
var ErrCostly = errors.New("the deflate stream cannot be reproduced cheaply")

// A Stream is a zlib stream and what it inflates to. Record reads each several
// times, and drops a reader before it asks for the next.
type Stream struct {
	Deflated, Plain func() io.Reader
	Size            int64 // deflated
}

// Record returns one recipe for streams that the same deflater wrote.
func Record(streams []Stream, mem *container.Allowance) ([]byte, error) {
	r := &recorder{streams: streams, piece: newPiece()}
	for _, s := range streams {
		r.size += s.Size
	}
	if err := mem.Take(r.budget(r.size)); err != nil {
		return nil, err
	}
	r.parser.reset(streams[0].Deflated())
	start := r.parser.bits(16)
	if err := r.parser.next(r.piece); err != nil {
		return nil, err
	}

	r.model.strict = true
	for _, s := range zlibSettings(start, r.piece) {
		if recipe, err := r.record(s, math.MaxInt64); !errors.Is(err, errNotZlib) && !errors.Is(err, errTooSlow) {
			return recipe, err
		}
	}
	r.model.strict = false

	var best settings
	least := math.MaxInt
	for _, s := range otherSettings() {
		recipe, err := r.record(s, sampleTokens)
		if err == nil && len(recipe) < least {
			best, least = s, len(recipe)
		}
	}
	if least == math.MaxInt {
		return nil, ErrCostly
	}
	return r.record(best, math.MaxInt64)
}

type recorder struct {
	streams []Stream
	size    int64
	parser  parser
	piece   *piece
	model   model
}

// budget is how long the recipe for so many deflated bytes may be.
func (r *recorder) budget(deflated int64) int64 { return deflated/5 + r.size/64 + 32 }

// record makes the recipe, or its start if the streams have more tokens than limit.
func (r *recorder) record(s settings, limit int64) ([]byte, error) {
	m, p, out := &r.model, r.piece, entropy.NewBitEncoder()
	if err := m.begin(coder{enc: out}, s); err != nil {
		return nil, err
	}
	r.parser.fetched = 0
	for _, stream := range r.streams {
		r.parser.reset(stream.Deflated())
		if _, err := m.startStream(stream.Plain(), r.parser.bits(16)); err != nil {
			return nil, err
		}
		for p.last, p.closes = false, true; !p.endsStream(); {
			if m.tokens >= limit {
				return out.Finish(), nil
			}
			if err := r.parser.next(p); err != nil {
				return nil, err
			}
			if err := m.piece(p); err != nil {
				return nil, err
			}
			if int64(out.Len()) > r.budget(r.parser.fetched) {
				return nil, ErrCostly
			}
		}
		trailer, err := r.parser.trailer(maxTrailer)
		if err != nil {
			return nil, err
		}
		if _, err := m.endStream(trailer); err != nil {
			return nil, err
		}
	}
	return out.Finish(), nil
}

// A Rebuilder writes the streams of a recipe, which may be forged.
type Rebuilder struct {
	model  model
	piece  *piece
	writer writer
}

// NewRebuilder starts at the first stream of recipe.
func NewRebuilder(recipe []byte) (*Rebuilder, error) {
	r := &Rebuilder{piece: newPiece()}
	return r, r.model.begin(coder{dec: entropy.NewBitDecoder(recipe)}, settings{})
}

// Next writes the next stream, which inflates to plain.
func (r *Rebuilder) Next(w io.Writer, plain io.Reader) error {
	m, p, out := &r.model, r.piece, &r.writer
	start, err := m.startStream(plain, 0)
	if err != nil {
		return err
	}
	out.bits(start, 16)
	for p.last, p.closes = false, true; !p.endsStream(); {
		if err := m.piece(p); err != nil {
			return err
		}
		if err := out.write(p); err != nil {
			return err
		}
		if p.endsStream() {
			trailer, err := m.endStream(nil)
			if err != nil {
				return err
			}
			out.align()
			out.out = append(out.out, trailer...)
		}
		if _, err := w.Write(out.out); err != nil {
			return err
		}
		out.out = out.out[:0]
	}
	return nil
}
