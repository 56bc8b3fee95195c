package bmp

import (
	"bytes"
	"image"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	xbmp "golang.org/x/image/bmp"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

// generate writes a picture whose palette, if any, is shuffled greys.
func generate(rng *rand.Rand, side int) ([]byte, *container.Raster) {
	depth, size := ct.Pick(rng, 1, 2, 4, 8, 16, 24, 32), ct.Pick(rng, 12, 40, 108, 124)
	shape := container.Shape{Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Channels: 1, Depth: depth}
	masks, compression := []uint32{0xff0000, 0xff00, 0xff, 0xff000000}[:depth/8], uint32(plain)
	if depth == 16 {
		masks = []uint32{0x7c00, 0x3e0, 0x1f, 0x8000}
	}
	if (depth == 16 || depth == 32) && size > 12 && rng.IntN(2) == 0 {
		masks, compression = []uint32{0xf800, 0x7e0, 0x1f}, bitFields
		if depth == 32 {
			masks = []uint32{0xffc, 0x3ff000, 0xffc00000, 3}
		}
	}
	if depth > 8 {
		shape.Channels, shape.Depth = len(masks), bits.OnesCount32(masks[1])
	}
	picture, topDown := ct.Picture(rng, shape), size > 12 && rng.IntN(2) == 0

	info := append(le.AppendUint32(nil, uint32(size)), make([]byte, size-4)...)
	if size == 12 {
		le.PutUint64(info[4:], uint64(shape.Width)|uint64(shape.Height)<<16|1<<32|uint64(depth)<<48)
	} else {
		le.PutUint32(info[4:], uint32(shape.Width))
		le.PutUint32(info[8:], uint32(shape.Height))
		le.PutUint64(info[12:], 1|uint64(depth)<<16|uint64(compression)<<32)
	}
	if topDown {
		le.PutUint32(info[8:], uint32(-shape.Height))
	}
	if compression == bitFields {
		info = le.AppendUint32(le.AppendUint32(le.AppendUint32(info[:40], masks[0]), masks[1]), masks[2])
		info = info[:max(size, len(info))]
	}
	var greys []int
	if depth <= 8 {
		greys = rng.Perm(1 << depth)
		for _, g := range greys {
			info = append(info, bytes.Repeat([]byte{byte(g)}, 3+min(size/40, 1))...)
		}
	}
	file := append(le.AppendUint32([]byte("BM12345678"), uint32(14+len(info))), info...)

	for n := range shape.Height {
		y := shape.Height - 1 - n
		if topDown {
			y = n
		}
		row := generateRow(rng, picture, y, depth, masks, greys)
		file = append(append(file, row...), ct.Noise(rng, -len(row)&3)...)
	}
	return append(file, ct.Noise(rng, rng.IntN(4))...), picture
}

// generateRow cuts the picture's samples down to the masks.
func generateRow(rng *rand.Rand, picture *container.Raster, y, depth int, masks []uint32, greys []int) (row []byte) {
	var indices []uint16
	for x := range picture.Width {
		if depth <= 8 {
			indices = append(indices, uint16(slices.Index(greys, int(ct.Pixel(picture, x, y)[0]))))
			continue
		}
		var pixel uint32
		for c, mask := range masks {
			at, shift := picture.Index(x, y, c), bits.TrailingZeros32(mask)
			picture.Set(at, picture.At(at)&uint16(mask>>shift))
			pixel |= uint32(picture.At(at)) << shift
		}
		row = append(row, le.AppendUint32(nil, pixel)[:depth/8]...)
	}
	return append(row, ct.Pack(rng, indices, depth)...)
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 400 {
		file, picture := generate(rng, 40)
		p := ct.Exact(t, Format{}, file)
		ct.SameRasters(t, p.Rasters, []*container.Raster{picture})
		if want := map[int]uint8{1: 1, 4: 8}[picture.Channels]; p.Rasters[0].Keep != want {
			t.Fatalf("%+v keeps channels %b, want %b", picture.Shape, p.Rasters[0].Keep, want)
		}
		ct.Lossy(t, Format{}, file)
		ct.Frugal(t, Format{}, file)
	}
}

func TestGreyRampMayChange(t *testing.T) {
	picture := ct.Picture(rand.New(rand.NewPCG(1, 1)), container.Shape{Width: 37, Height: 21, Channels: 1, Depth: 8})
	var file bytes.Buffer
	if err := xbmp.Encode(&file, &image.Gray{Pix: picture.Pix8, Stride: 37, Rect: image.Rect(0, 0, 37, 21)}); err != nil {
		t.Fatal(err)
	}
	ct.SameRasters(t, ct.Exact(t, Format{}, file.Bytes()).Rasters, []*container.Raster{picture})
	p, joined := ct.Lossy(t, Format{}, file.Bytes())
	decoded, err := xbmp.Decode(bytes.NewReader(joined))
	if err != nil {
		t.Fatal(err)
	}
	if p.Rasters[0].Keep != 0 {
		t.Error("grey levels are kept like indices")
	}
	ct.Shows(t, decoded, p.Rasters[0])
}

func TestHuge(t *testing.T) {
	for _, side := range []uint32{8000, 1 << 24, 1 << 31} {
		file := le.AppendUint32(le.AppendUint32([]byte("BM12345678\x36\x00\x00\x00\x28\x00\x00\x00"), side), side)
		ct.Huge(t, Format{}, append(le.AppendUint32(file, 1|24<<16), make([]byte, 100)...))
	}
}

func TestCorpus(t *testing.T) {
	ct.Routes(t, Format{}, "formats/bmp", map[string]string{"pal4rle.bmp": "compressed", "pal8rle.bmp": "compressed"}, ".bmp")
	ct.Routes(t, Format{}, "bench/text", nil, ".bmp")
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, Format{}, ct.Seeds(20, func(rng *rand.Rand) []byte {
		file, _ := generate(rng, 5)
		return file
	})...)
}
