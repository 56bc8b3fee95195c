package web

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/jpeg"
	"image/png"
	"io"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/picture"
)

const (
	thumbnailSide, thumbnailQuality = 320, 80
	keptThumbnails                  = 4 * pageFiles

	// smallMemory is tried first, so that most thumbnails need not wait for a large delivery.
	smallMemory = 16 << 20

	largestSide = 65_000  // of a JPEG
	tiledSide   = 1500    // for a mosaic of JPEGs that does not fit in memory whole
	largestPNG  = 4 << 20 // pixels
)

// A painter draws one picture at a time, so that the page cannot crowd out
// deliveries. Its methods return nil if there is no picture.
type painter struct {
	budget *codec.Budget

	turn       chan struct{}     // holds a token while one is drawn, and guards the rest
	thumbnails map[uint64][]byte // by arrival
	order      []uint64          // in which they were drawn
}

func newPainter(budget *codec.Budget) *painter {
	return &painter{budget: budget, turn: make(chan struct{}, 1), thumbnails: map[uint64][]byte{}}
}

func (p *painter) inTurn(ctx context.Context, work func()) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		work()
	case <-ctx.Done():
	}
}

func (p *painter) thumbnail(ctx context.Context, seq uint64, file *io.SectionReader) (drawn []byte) {
	p.inTurn(ctx, func() {
		var known, tooLarge bool
		if drawn, known = p.thumbnails[seq]; known {
			return
		}
		encode := func(m image.Image) []byte { return asJPEG(m, thumbnailQuality) }
		if drawn, tooLarge = p.draw(ctx, file, thumbnailSide, smallMemory, encode); tooLarge {
			drawn, _ = p.draw(ctx, file, thumbnailSide, picture.Memory, encode)
		}
		if drawn == nil && ctx.Err() != nil {
			return
		}
		p.thumbnails[seq], p.order = drawn, append(p.order, seq)
		if len(p.order) > keptThumbnails {
			delete(p.thumbnails, p.order[0])
			p.order = p.order[1:]
		}
	})
	return drawn
}

// full draws a picture at its own size, or as large as memory allows.
func (p *painter) full(ctx context.Context, file *io.SectionReader) (drawn []byte) {
	encode := func(m image.Image) []byte {
		if size := m.Bounds().Size(); size.X*size.Y > largestPNG {
			return asJPEG(m, 92)
		}
		var b bytes.Buffer
		_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&b, m) // a buffer cannot fail
		return b.Bytes()
	}
	p.inTurn(ctx, func() {
		var tooLarge bool
		if drawn, tooLarge = p.draw(ctx, file, largestSide, picture.Memory, encode); tooLarge {
			drawn, _ = p.draw(ctx, file, tiledSide, picture.Memory, encode)
		}
	})
	return drawn
}

func (p *painter) draw(ctx context.Context, file *io.SectionReader, side int, memory int64, encode func(image.Image) []byte) (drawn []byte, tooLarge bool) {
	_ = p.budget.Lend(ctx, memory, func(memory int64) { // it fails only if the browser has left
		m, err := picture.Draw(file, side, memory)
		if _, tooLarge = errors.AsType[*container.TooLargeError](err); err == nil {
			drawn = encode(m)
		}
	})
	return drawn, tooLarge
}

func asJPEG(m image.Image, quality int) []byte {
	var b bytes.Buffer
	_ = jpeg.Encode(&b, m, &jpeg.Options{Quality: quality}) // a buffer cannot fail, and the sides are within its limit
	return b.Bytes()
}
