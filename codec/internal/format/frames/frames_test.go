package frames_test

import (
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/frames"
	"github.com/edged/edged/codec/internal/format/jpeg"
)

var (
	movie  = ct.Nested(frames.Movie, frames.FindAll, jpeg.Format{}, jpeg.Lossless{})
	stream = ct.Nested(jpeg.Format{}, frames.FindMany, jpeg.Format{}, jpeg.Lossless{})
)

const avi = "RIFF\x00\x00\x00\x00AVI "

// generate returns runs of frames, and the height in blocks of each run.
func generate(rng *rand.Rand, most int) (file []byte, heights []int) {
	file = []byte(avi)
	for run := range 1 + rng.IntN(2) {
		count, height := 1+rng.IntN(most), 41+rng.IntN(20)
		for n := range count {
			frame := ct.JPEG(rng, 48+8*run, height)
			file = slices.Concat(file, []byte("00dc"), ct.Segment(frame[:2:2], 0xfe, byte(n)), frame[2:], make([]byte, rng.IntN(3)))
		}
		heights = append(heights, count*((height+7)/8))
	}
	return file, heights
}

func TestLikeFramesBecomeOnePicture(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		file, want := generate(rng, 12)
		if got := ct.Exact(t, movie, file).Rasters; !slices.EqualFunc(got, want, func(r *container.Raster, height int) bool { return r.Height == height }) {
			t.Fatalf("%d rasters, want heights of %v", len(got), want)
		}
	}
	file, _ := generate(rng, 3)
	ct.Frugal(t, movie, file)
}

func TestARepeatedFrameCostsLittle(t *testing.T) {
	frame := ct.JPEG(rand.New(rand.NewPCG(1, 1)), 96, 96)
	one, many := ct.Exact(t, stream, frame), ct.Exact(t, stream, slices.Repeat(frame, 20))
	if len(many.Coded) > len(one.Coded)*11/10 {
		t.Errorf("one frame takes %d bytes, and twenty of it %d", len(one.Coded), len(many.Coded))
	}
}

func TestAPhotoWithItsViewsNeedsNothingNew(t *testing.T) {
	frame := ct.JPEG(rand.New(rand.NewPCG(1, 1)), 48, 48)
	if p := ct.Exact(t, stream, slices.Repeat(frame, 3)); p.Version > 1 {
		t.Errorf("the parts are of version %d", p.Version)
	}
}

func TestARecordingThatBreaksOffIsCodedToItsEnd(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var file []byte
	for range 6 {
		file = append(file, ct.JPEG(rng, 96, 96)...)
	}
	if p := ct.Exact(t, stream, file[:len(file)-1000]); len(p.Rest) > 7*400 { // the headers
		t.Errorf("%d of %d bytes are not coded", len(p.Rest), len(file))
	}
}

func TestALosslessJPEGByItselfIsSplit(t *testing.T) {
	r := ct.Grain(rand.New(rand.NewPCG(1, 1)), container.Shape{Width: 40, Height: 40, Channels: 1, Depth: 16})
	ct.SameRasters(t, ct.Exact(t, stream, ct.LosslessJPEG(r, 1, 0)).Rasters, []*container.Raster{r})
}

// zeros is an endless file that counts what is read of it.
type zeros struct{ read int }

func (z *zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	z.read += len(p)
	return len(p), nil
}

func TestAnotherKindOfMovieIsNotReadToItsEnd(t *testing.T) {
	z := new(zeros)
	found, err := frames.FindAll(io.NewSectionReader(z, 0, 1<<40), container.NewAllowance(ct.Plenty))
	if err != nil || found.Spans != nil || z.read > 8<<20 {
		t.Errorf("FindAll read %d bytes, and says %v", z.read, err)
	}
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, movie, ct.Seeds(4, func(rng *rand.Rand) []byte {
		file, _ := generate(rng, 3)
		return file
	})...)
}
