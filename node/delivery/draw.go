package delivery

import (
	"context"
	"crypto/sha256"
	"image"
	"io"
	"slices"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/picture"
	"github.com/edged/edged/internal/change"
)

// A drawing is the preview of some content at some size.
type drawing struct {
	sha256 [sha256.Size]byte
	side   int
	jpeg   []byte
}

// maxDrawings is the memory for previews that were drawn for a score.
const maxDrawings = 1 << 20

// drawings are the latest previews. A picture that goes soon after it was queued is decoded only once.
type drawings struct {
	mu    sync.Mutex
	list  []drawing
	bytes int
}

func (d *drawings) add(latest drawing) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.list, d.bytes = append(d.list, latest), d.bytes+len(latest.jpeg); d.bytes > maxDrawings; d.list = slices.Delete(d.list, 0, 1) {
		d.bytes -= len(d.list[0].jpeg)
	}
}

func (d *drawings) find(sum [sha256.Size]byte, side int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.list, func(e drawing) bool { return e.sha256 == sum && e.side == side }); i >= 0 {
		return d.list[i].jpeg
	}
	return nil
}

// Draw returns a file's preview, and the picture that it was made from. A side of 0 is the usual one.
func (x *Exchange) Draw(ctx context.Context, file *io.SectionReader, sum [sha256.Size]byte, side int) (jpeg []byte, small *image.RGBA, cause error) {
	// Most files need little memory, and should not wait for a large one's coder.
	// A picture that lacks memory is drawn smaller, so the first share has room for any.
	for _, wanted := range []int64{4<<20 + min(file.Size(), 8<<20) + 8*int64(side*side), picture.Memory} {
		err := x.sendBudget.Lend(ctx, wanted, func(memory int64) {
			// An image that has ended the daemon before is not decoded again.
			starting, ended := x.guardAgainstCrash(sum[:])
			defer ended()
			if cause = nil; memory > codec.LargeImage {
				cause = starting(memory)
			}
			if cause == nil {
				jpeg, small, cause = picture.Preview(file, side, change.Side, memory)
			}
		})
		if err != nil {
			return nil, nil, err
		}
		if !container.IsTooLarge(cause) {
			break
		}
	}
	if cause == nil {
		x.drawings.add(drawing{sum, side, jpeg})
	}
	return jpeg, small, cause
}
