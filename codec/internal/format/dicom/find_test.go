package dicom

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/jpeg"
)

var nested = ct.Nested(Format{}, Find, RLE{}, jpeg.Format{}, jpeg.Lossless{})

// encapsulate writes frames in fragments of at most so many bytes.
func encapsulate(syntax string, s container.Shape, isSigned, most int, frames ...[]byte) []byte {
	w := &writer{b: append(make([]byte, preambleSize), magic...), order: binary.LittleEndian, explicit: true}
	w.add(transferSyntax, "UI", syntax)
	w.number(samplesPerPixel, s.Channels)
	w.number(rowCount, s.Height)
	w.number(columnCount, s.Width)
	w.number(bitsAllocated, s.Depth)
	w.number(signed, isSigned)
	w.start(pixelData, "OW", undefinedLength)
	w.add(item, "", "\x00\x00\x00\x00")
	for _, frame := range frames {
		for fragment := range slices.Chunk(frame, most) {
			w.add(item, "", string(fragment))
		}
	}
	w.start(sequenceEnd, "", 0)
	return w.b
}

func rleFrame(rng *rand.Rand, r *container.Raster) []byte {
	plain, count := slices.Concat(ct.Rows(rng, r)...), r.Channels*r.Depth/8
	frame := slices.Repeat([]byte{0}, rleHeader)
	frame[0] = byte(count)
	for i := range count {
		var segment []byte
		for pixel := range slices.Chunk(plain, count) {
			segment = append(segment, pixel[i])
		}
		binary.LittleEndian.PutUint32(frame[4+4*i:], uint32(len(frame)))
		frame = append(frame, ct.PackBits(rng, segment)...)
		frame = append(frame, make([]byte, len(frame)%2)...)
	}
	return frame
}

// generateEncapsulated returns a file of RLE or lossless JPEG, and its frames.
func generateEncapsulated(rng *rand.Rand, most int) (file []byte, pictures []*container.Raster) {
	shape := container.Shape{Width: 36 + rng.IntN(9), Height: 36, Channels: ct.Pick(rng, 1, 1, 3), Depth: ct.Pick(rng, 8, 16)}
	isSigned, isRLE := rng.IntN(2), rng.IntN(2) == 0
	var frames [][]byte
	for range 1 + rng.IntN(most) {
		r := ct.Grain(rng, shape)
		pictures = append(pictures, r.Clone())
		for i := range int(shape.Samples()) {
			r.Set(i, r.At(i)^uint16(isSigned<<(shape.Depth-1)))
		}
		if isRLE {
			frames = append(frames, rleFrame(rng, r))
		} else {
			frames = append(frames, ct.LosslessJPEG(r, 1, 0))
		}
	}
	if isRLE {
		return encapsulate(rleSyntax, shape, isSigned, 1<<20, frames...), pictures
	}
	return encapsulate("1.2.840.10008.1.2.4.70", shape, isSigned, ct.Pick(rng, 500, 1<<20), frames...), pictures
}

func TestCompressedFramesBecomeTheirSamples(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		file, pictures := generateEncapsulated(rng, 3)
		ct.SameRasters(t, ct.Exact(t, nested, file).Rasters, pictures)
		ct.Frugal(t, nested, file)
	}
}

func cine(rng *rand.Rand, count, fragment int) []byte {
	frames := make([][]byte, count)
	for i := range frames {
		frames[i] = ct.JPEG(rng, 48, 48)
	}
	return encapsulate("1.2.840.10008.1.2.4.50", container.Shape{Width: 48, Height: 48, Channels: 1, Depth: 8}, 0, fragment, frames...)
}

func TestJPEGFramesAreSplitWholeOrInFragments(t *testing.T) {
	for fragment, want := range map[int]int{1 << 20: 1, 400: 20} {
		if got := len(ct.Exact(t, nested, cine(rand.New(rand.NewPCG(1, 1)), 20, fragment)).Rasters); got != want {
			t.Errorf("fragments of %d bytes give %d rasters, want %d", fragment, got, want)
		}
	}
}

func TestHugeFrames(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	r := ct.Grain(rng, container.Shape{Width: 40, Height: 40, Channels: 1, Depth: 16})
	for _, side := range []int{8000, 65535} {
		ct.Huge(t, nested, encapsulate(rleSyntax, container.Shape{Width: side, Height: side, Channels: 1, Depth: 16}, 0, 1<<20, rleFrame(rng, r)))
	}
}

func FuzzEncapsulated(f *testing.F) {
	ct.Fuzz(f, nested, append(ct.Seeds(8, func(rng *rand.Rand) []byte {
		file, _ := generateEncapsulated(rng, 1)
		return file
	}), cine(rand.New(rand.NewPCG(1, 1)), 2, 1<<20))...)
}
