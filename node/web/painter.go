package web

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"
	"image/png"
	"io"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/picture"
)

const (
	thumbnailSide  = 320
	keptThumbnails = 4 * pageFiles

	// smallMemory is tried first, so that most thumbnails need not wait for a large delivery.
	smallMemory = 16 << 20

	largestSide = 65_000 // of a JPEG
	tiledSide   = 1500   // for a mosaic of JPEGs that does not fit in memory whole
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
		if drawn, tooLarge = p.draw(ctx, file, thumbnailSide, smallMemory, small); tooLarge {
			drawn, _ = p.draw(ctx, file, thumbnailSide, picture.Memory, small)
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
	p.inTurn(ctx, func() {
		var tooLarge bool
		if drawn, tooLarge = p.draw(ctx, file, largestSide, picture.Memory, large); tooLarge {
			drawn, _ = p.draw(ctx, file, tiledSide, picture.Memory, large)
		}
	})
	return drawn
}

func (p *painter) pages(ctx context.Context, file *io.SectionReader) (n int, err error) {
	err = p.budget.Lend(ctx, smallMemory, func(memory int64) { n = picture.Pages(file, memory) })
	return n, err
}

func (p *painter) draw(ctx context.Context, file *io.SectionReader, side int, memory int64, e encoding) (drawn []byte, tooLarge bool) {
	_ = p.budget.Lend(ctx, memory, func(memory int64) { // it fails only if the browser has left
		m, err := picture.Draw(file, side, memory)
		if tooLarge = container.IsTooLarge(err); err == nil {
			drawn = e.encode(m)
		}
	})
	return drawn, tooLarge
}

// An encoding is PNG up to so many pixels, and then JPEG.
type encoding struct{ pngPixels, quality int }

var small, large = encoding{128 * 128, 80}, encoding{4 << 20, 92}

func (e encoding) encode(m image.Image) []byte {
	var b bytes.Buffer // which cannot fail, and the sides are within both formats' limits
	if size := m.Bounds().Size(); size.X*size.Y > e.pngPixels {
		_ = jpeg.Encode(&b, m, &jpeg.Options{Quality: e.quality})
	} else {
		_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&b, m)
	}
	return b.Bytes()
}
