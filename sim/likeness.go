package sim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"math"
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/measure"
)

// A likeness says how a receiver's copy compares with the original.
type likeness struct {
	intact       bool    // it is what its fidelity promises
	bitErrors    float64 // as a share of the samples' bits
	squaredError float64 // the mean, on a scale of 0 to 255
}

// A comparer remembers its findings, since a run sends each image many times.
type comparer struct {
	images   [][]byte
	maxError int
	known    map[copyKey]*likeness
}

type copyKey struct {
	image    int
	fidelity codec.Fidelity
	sum      [sha256.Size]byte
}

func newComparer(images [][]byte, maxError int) *comparer {
	return &comparer{images, maxError, map[copyKey]*likeness{}}
}

// likeness calls a copy intact if it is the original, or if it is what the
// codec makes of it away from any network and keeps to the error allowed.
func (c *comparer) likeness(ctx context.Context, s shipment, held []byte) (*likeness, error) {
	original := c.images[s.image]
	if bytes.Equal(held, original) {
		return &likeness{intact: true}, nil
	}
	key := copyKey{s.image, s.fidelity, sha256.Sum256(held)}
	if l := c.known[key]; l != nil {
		return l, nil
	}
	l := &likeness{bitErrors: 1, squaredError: 255 * 255} // unless there are samples to compare
	c.known[key] = l
	a, b := rasters(original), rasters(held)
	if len(a) == 0 || !slices.EqualFunc(a, b, func(a, b *container.Raster) bool { return a.Shape == b.Shape }) {
		return l, nil
	}
	var sent, got []uint8
	greatest := 0
	for n, r := range a {
		for i := range int(r.Samples()) {
			v, w := int(r.At(i)), int(b[n].At(i))
			sent, got, greatest = append(sent, uint8(v*255/r.Max())), append(got, uint8(w*255/r.Max())), max(greatest, v-w, w-v)
		}
	}
	l.bitErrors = measure.BitErrorRate(sent, got)
	l.squaredError = 255 * 255 / math.Pow(10, measure.PSNR(sent, got)/10)
	if s.fidelity == codec.Exact || s.fidelity != codec.Latent && greatest > c.maxError {
		return l, nil
	}
	// A lossy file has two forms: as it is coded alone, and as any reference codes it.
	opt := codec.EncodeOptions{Quality: codec.Quality{Fidelity: s.fidelity, MaxError: c.maxError}, Learn: true}
	want, next, err := throughCodec(ctx, original, opt)
	if !bytes.Equal(held, want) && next != nil {
		opt.Reference, opt.Learn = next, false
		want, _, err = throughCodec(ctx, original, opt)
	}
	l.intact = bytes.Equal(held, want)
	return l, err
}

// rasters returns the samples as a file stores them, which is where the error is bounded.
func rasters(file []byte) []*container.Raster {
	_, parts, err := codec.Split(container.InMemory(file), true, container.NewAllowance(codec.DefaultBudget))
	if err != nil {
		return nil
	}
	return parts.Rasters
}

// throughCodec returns the file as it arrives, and the reference that follows from it.
func throughCodec(ctx context.Context, file []byte, opt codec.EncodeOptions) ([]byte, *codec.Reference, error) {
	var frames []codec.Frame
	sent, err := codec.Encode(ctx, container.InMemory(file), opt, func(f codec.Frame) error {
		frames = append(frames, f)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	sent.Close()
	file, err = Rebuild(ctx, frames, codec.DecodeOptions{References: func(codec.ReferenceID) *codec.Reference { return opt.Reference }})
	return file, sent.Next, err
}

// Rebuild decodes a whole stream.
func Rebuild(ctx context.Context, frames []codec.Frame, opt codec.DecodeOptions) ([]byte, error) {
	var file bytes.Buffer
	result, err := codec.Decode(ctx, &file, func() (f codec.Frame, err error) {
		if len(frames) == 0 {
			return f, io.ErrUnexpectedEOF
		}
		f, frames = frames[0], frames[1:]
		return f, nil
	}, opt)
	if err != nil {
		return nil, err
	}
	result.Close()
	return file.Bytes(), nil
}
