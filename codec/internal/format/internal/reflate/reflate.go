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
	"github.com/edged/edged/codec/internal/entropy"
)

// sampleTokens is how much of the streams decides between settings that are all inexact.
const sampleTokens = 1 << 14

var (
	// errCostly says that a recipe would eat up what coding the samples can save.
	errCostly        = errors.New("the deflate stream cannot be reproduced cheaply")
	errWrongSettings = errors.New("the stream was deflated with other settings")
	errEnough        = errors.New("the trial has seen enough")
)

// A Stream is a zlib stream and what it inflates to. Record reads each several
// times, and drops a reader before it asks for the next.
type Stream struct {
	Deflated, Plain func() io.Reader
	Size            int64 // deflated
}

// Record returns one recipe for streams that the same deflater wrote.
func Record(streams []Stream, mem *container.Allowance) ([]byte, error) {
	r := &recorder{streams: streams, mem: mem, piece: newPiece()}
	for _, s := range streams {
		r.size += s.Size
	}
	// Most recipes are tiny, so a long one takes its memory as it grows.
	mem.Declare(r.budget(r.size))
	if err := r.hold(min(r.budget(r.size), 1<<20)); err != nil {
		return nil, err
	}
	start := r.open(streams[0])
	if err := r.parser.next(r.piece); err != nil {
		return nil, err
	}

	for _, s := range zlibSettings(start, r.piece) {
		recipe, err := r.record(s, r.exact)
		if !errors.Is(err, errWrongSettings) && !errors.Is(err, errTooSlow) {
			return recipe, err
		}
	}
	return r.record(r.closest(), r.affordable)
}

type recorder struct {
	streams []Stream
	size    int64
	parser  parser
	piece   *piece
	model   model
	mem     *container.Allowance
	held    int64 // for the recipe
}

func (r *recorder) hold(more int64) error {
	r.held += more
	return r.mem.Hold(more, 0, 0)
}

// budget is how long the recipe for so many deflated bytes may be.
func (r *recorder) budget(deflated int64) int64 { return deflated/5 + r.size/64 + 32 }

func (r *recorder) affordable(int64) error {
	if int64(r.model.enc.Len()) > r.budget(r.parser.fetched) {
		return errCostly
	}
	if int64(r.model.enc.Len()) > r.held {
		return r.hold(r.held / 2)
	}
	return nil
}

// exact allows for no more wrong guesses than flushes and the edge of zlib's
// window cause.
func (r *recorder) exact(tokens int64) error {
	if r.model.departures > 8+tokens/2048 {
		return errWrongSettings
	}
	return r.affordable(tokens)
}

// closest returns the settings that give the first tokens the shortest recipe.
func (r *recorder) closest() settings {
	candidates := otherSettings(r.usesShortest())
	best, least := candidates[0], math.MaxInt
	for _, s := range candidates {
		_, err := r.record(s, func(tokens int64) error {
			if r.model.enc.Len() >= least || tokens >= sampleTokens {
				return errEnough
			}
			return nil
		})
		if size := r.model.enc.Len(); size < least && !errors.Is(err, errTooSlow) {
			best, least = s, size
		}
	}
	return best
}

// usesShortest reports whether matches of three bytes are common. libdeflate
// decides on them block by block, so a sample would not tell.
func (r *recorder) usesShortest() bool {
	var matches, shortest int64
	for _, stream := range r.streams {
		r.open(stream)
		for !r.piece.endsStream() && r.parser.next(r.piece) == nil { // record will meet any error again
			for _, t := range r.piece.tokens {
				matches += int64(oneIf(t.isMatch()))
				shortest += int64(oneIf(t.length() == minMatch))
			}
		}
	}
	return shortest > matches/50
}

// open starts to parse a stream, and returns its zlib header.
func (r *recorder) open(s Stream) int {
	r.piece.reset()
	r.parser.reset(s.Deflated())
	return r.parser.bits(16)
}

// record makes the recipe, unless giveUp returns an error on the way.
func (r *recorder) record(s settings, giveUp func(tokens int64) error) ([]byte, error) {
	m, p, out := &r.model, r.piece, entropy.NewBitEncoder()
	if err := m.begin(writingTo(out), s); err != nil {
		return nil, err
	}
	r.parser.fetched, m.giveUp = 0, giveUp
	for _, stream := range r.streams {
		if _, err := m.startStream(stream.Plain(), r.open(stream)); err != nil {
			return nil, err
		}
		for !p.endsStream() {
			if err := r.parser.next(p); err != nil {
				return nil, err
			}
			if err := m.piece(p); err != nil {
				return nil, err
			}
			if err := giveUp(m.tokens); err != nil {
				return nil, err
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
	return r, r.model.begin(coder{Coder: entropy.Reading(recipe)}, settings{})
}

// Next writes the next stream, which inflates to plain.
func (r *Rebuilder) Next(w io.Writer, plain io.Reader) error {
	m, p, out := &r.model, r.piece, &r.writer
	start, err := m.startStream(plain, 0)
	if err != nil {
		return err
	}
	out.bits(start, 16)
	for p.reset(); !p.endsStream(); {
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
