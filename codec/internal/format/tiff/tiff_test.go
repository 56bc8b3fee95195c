package tiff

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	xtiff "golang.org/x/image/tiff"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

func randomPage(rng *rand.Rand, side int) (*container.Raster, style) {
	often := func() bool { return rng.IntN(3) == 0 }
	shape := container.Shape{Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Channels: 1 + rng.IntN(4), Depth: ct.Pick(rng, 1, 4, 8, 8, 12, 16)}
	s := style{
		compression: ct.Pick(rng, 1, 4, 5, 8, 32773), photometric: rgb,
		tiled: often(), planar: often(), reversed: often(), signed: often(),
		tileWidth: side/4 + rng.IntN(side), tileHeight: side/4 + rng.IntN(side),
	}
	if s.compression == 4 {
		shape.Channels, shape.Depth = 1, 1
	}
	if shape.Channels < 3 {
		s.photometric = rng.IntN(2)
	}
	s.differenced = schemes[Compression(s.compression)].predicts && shape.Depth%8 == 0 && rng.IntN(2) == 0
	return ct.Picture(rng, shape), s
}

func generate(rng *rand.Rand, side int) (file []byte, pictures []*container.Raster, changeable bool) {
	w := newWriter(rng, rng.IntN(4) == 0)
	for range 1 + rng.IntN(5)/3 {
		picture, s := randomPage(rng, side)
		w.page(picture, s)
		pictures, changeable = append(pictures, picture), changeable || s.compression != 4
	}
	return append(w.b, ct.Noise(rng, rng.IntN(4))...), pictures, changeable
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 150 {
		file, pictures, changeable := generate(rng, ct.Pick(rng, 8, 24, 24, 64))
		ct.SameRasters(t, ct.Exact(t, Format{}, file).Rasters, pictures)
		if changeable {
			p, _ := ct.Lossy(t, Format{}, file)
			for _, r := range p.Rasters {
				if want := map[int]uint8{2: 0b10, 4: 0b1000}[r.Channels]; r.Keep != want {
					t.Fatalf("%+v keeps channels %b, want %b", r.Shape, r.Keep, want)
				}
			}
		}
		if i%25 == 0 {
			ct.Frugal(t, Format{}, file)
		}
	}
}

// Changed samples are noisier, so their segments outgrow their places.
func TestAnotherDecoderReadsLossyFiles(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 24 {
		picture := ct.Picture(rng, container.Shape{Width: 90, Height: 70, Channels: ct.Pick(rng, 1, 3, 4), Depth: ct.Pick(rng, 8, 16)})
		s := style{compression: ct.Pick(rng, 1, 5, 8, 32773), photometric: min(picture.Channels, rgb), tileHeight: ct.Pick(rng, 9, 70)}
		s.differenced = schemes[Compression(s.compression)].predicts && rng.IntN(2) == 0
		w := newWriter(rng, false)
		w.page(picture, s)
		p, joined := ct.Lossy(t, Format{}, w.b)
		decoded, err := xtiff.Decode(bytes.NewReader(joined))
		if err != nil {
			t.Fatal(err)
		}
		ct.Shows(t, decoded, p.Rasters[0])
	}
}

func TestEveryGroup4Run(t *testing.T) {
	const width = 2*longestRun + 200
	picture := ct.Picture(rand.New(rand.NewPCG(1, 1)), container.Shape{Width: width, Height: 2 * 145, Channels: 1, Depth: 1})
	for i := range picture.Pix8 {
		x, n := i%width, i/width/2
		run := max(n, 65*(n-63))
		if picture.Pix8[i] = 1; i/width%2 == 1 && run <= x && x < 2*run || n == 144 && x > 0 {
			picture.Pix8[i] = 0
		}
	}
	w := newWriter(rand.New(rand.NewPCG(1, 1)), false)
	w.page(picture, style{compression: 4, tileHeight: picture.Height})
	ct.SameRasters(t, ct.Exact(t, Format{}, w.b).Rasters, []*container.Raster{picture})
}

// oneStrip is a grey page of one strip, with fields that replace the usual ones.
func oneStrip(w *writer, data string, more map[int][]int) []byte {
	fields := map[int][]int{
		tagWidth: {len(data)}, tagHeight: {1}, tagBits: {8}, tagPhotometric: {blackIsZero},
		tagStripOffsets: {len(w.b)}, tagStripSizes: {len(data)},
	}
	maps.Copy(fields, more)
	w.b = append(w.b, data...)
	w.directory(fields)
	return w.b
}

func classic() *writer { return newWriter(rand.New(rand.NewPCG(1, 1)), false) }

func TestPaletteIsSortedAndKept(t *testing.T) {
	falling := []int{3, 2, 1, 0}
	file := oneStrip(classic(), "\x1b", map[int][]int{
		tagWidth: {4}, tagBits: {2}, tagPhotometric: {paletted}, tagColourMap: slices.Repeat(falling, 3),
	})
	if r := ct.Exact(t, Format{}, file).Rasters[0]; !bytes.Equal(r.Pix8, []byte{3, 2, 1, 0}) || r.Keep != 1 {
		t.Errorf("the samples are %v, and Keep is %b", r.Pix8, r.Keep)
	}
}

func TestFiveChannelsBecomeFiveRasters(t *testing.T) {
	file := oneStrip(classic(), "cmykaCMYKA", map[int][]int{tagWidth: {2}, tagSamples: {5}, tagPhotometric: {cmyk}})
	var got []string
	for _, r := range ct.Exact(t, Format{}, file).Rasters {
		got = append(got, fmt.Sprintf("%s%d", r.Pix8, r.Keep))
	}
	if want := "cC0 mM0 yY0 kK0 aA1"; strings.Join(got, " ") != want {
		t.Errorf("samples and Keep are %v, want %v", got, want)
	}
}

func TestOtherPagesStayAsTheyAre(t *testing.T) {
	w := classic()
	oneStrip(w, "a JPEG thumbnail", map[int][]int{tagCompression: {7}})
	if p := ct.Exact(t, Format{}, oneStrip(w, "samples", nil)); len(p.Rasters) != 1 || string(p.Rasters[0].Pix8) != "samples" {
		t.Errorf("the rasters are %v", p.Rasters)
	}
}

func TestDeclined(t *testing.T) {
	for reason, file := range map[string][]byte{
		"compression 7": oneStrip(classic(), "data", map[int][]int{tagCompression: {7}}),
		"not integers":  oneStrip(classic(), "data", map[int][]int{tagSampleFormat: {3}}),
		"subsampled":    oneStrip(classic(), "data", map[int][]int{tagPhotometric: {yCbCr}}),
		"cut short":     oneStrip(classic(), "data", map[int][]int{tagStripOffsets: {1000}}),
		"overlap":       oneStrip(classic(), "data", map[int][]int{tagStripOffsets: {10}}),
	} {
		if _, err := ct.Split(Format{}, file, false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("Split says %v, want %q", err, reason)
		}
	}
}

func TestHuge(t *testing.T) {
	for compression := range schemes {
		ct.Huge(t, Format{}, oneStrip(classic(), "data", map[int][]int{
			tagWidth: {20000}, tagHeight: {20000}, tagBits: {1}, tagCompression: {int(compression)},
		}))
		ct.Huge(t, Format{}, oneStrip(classic(), strings.Repeat("data", 100), map[int][]int{
			tagTileWidth: {1 << 16}, tagTileHeight: {1 << 16}, tagBits: {1}, tagCompression: {int(compression)},
		}))
	}
}

func TestCorpus(t *testing.T) {
	ct.Routes(t, Format{}, "formats/tiff", map[string]string{"jpeg-ycbcr.tif": "compression 7", "rgb-float32.tif": "not integers"}, ".tif")
	ct.Routes(t, Format{}, "bench/text", nil, ".tif")
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, Format{}, ct.Seeds(40, func(rng *rand.Rand) []byte {
		file, _, _ := generate(rng, 6)
		return file
	})...)
}
