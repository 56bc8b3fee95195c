package tiff

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/image/ccitt"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/jpeg"
)

var nested = ct.Nested(Format{}, Find, jpeg.Format{}, jpeg.Lossless{})

// splitForVersion1 returns nil if the file is not split.
func splitForVersion1(t *testing.T, file []byte) *container.Parts {
	t.Helper()
	p, err := nested.Split(container.InMemory(file), container.Options{Version: 1}, container.NewAllowance(ct.Plenty))
	if err == nil && p.Version > 1 {
		t.Fatalf("the parts are of version %d", p.Version)
	}
	return p
}

// fax returns a page whose rows have all kinds of leads, and its data if they
// are Group 3 without fill.
func fax(rng *rand.Rand, c Compression, side int) (file, data []byte, r *container.Raster) {
	r = ct.Picture(rng, container.Shape{Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Channels: 1, Depth: 1})
	var out bytes.Buffer
	w, width := &bitWriter{w: &out}, int32(r.Width)
	above, fill := appendChanges(nil, nil, width), rng.IntN(3)
	for _, row := range ct.Rows(rng, r) {
		for i := range row {
			row[i] ^= 0xff // white is zero
		}
		twoD := c == Group4Aligned || c == Group3Mixed && rng.IntN(2) == 0
		if c == Group3Aligned || c == Group4Aligned {
			w.bits(0, -w.have&7)
		} else {
			w.bits(0, []int{0, (4 - w.have) & 7, rng.IntN(20)}[fill])
			w.code(endOfLine)
		}
		if c == Group3Mixed {
			w.bits(map[bool]uint32{false: 1}[twoD], 1)
		}
		here := appendChanges(nil, row, width)
		if twoD {
			encodeChanges(w, here, above, width)
		}
		for i, at := 0, int32(0); at < width && !twoD; i, at = i+1, here[i] {
			w.run(i%2, here[i]-at)
		}
		above = here
	}
	for range 6 * rng.IntN(2) {
		w.code(endOfLine)
	}
	w.bits(0, -w.have&7)
	w.flush()
	if fill == 0 && c == Group3 {
		data = out.Bytes()
	}
	return oneStrip(classic(), out.String(), map[int][]int{
		tagWidth: {r.Width}, tagHeight: {r.Height}, tagBits: {1}, tagPhotometric: {whiteIsZero},
		tagCompression: {int(c & 0xffff)}, tagGroup3Options: {int(c >> 16)},
	}), data, r
}

var faxCompressions = []Compression{Group3, Group3Mixed, Group3Aligned, Group4Aligned}

func TestGroup3(t *testing.T) {
	rng, compared := rand.New(rand.NewPCG(1, 1)), 0
	for i := range 160 {
		file, data, r := fax(rng, faxCompressions[i%4], ct.Pick(rng, 20, 200))
		ct.SameRasters(t, ct.Exact(t, Format{}, file).Rasters, []*container.Raster{r})
		if splitForVersion1(t, file) != nil {
			t.Fatal("version 1 splits Group 3")
		}
		if data == nil {
			continue
		}
		// Another decoder knows the plainest kind.
		in := ccitt.NewReader(bytes.NewReader(data), ccitt.MSB, ccitt.Group3, r.Width, r.Height, nil)
		for y := range r.Height - 1 {
			row := make([]byte, (r.Width+7)/8)
			if _, err := io.ReadFull(in, row); err != nil || row[(r.Width-1)/8]>>(-r.Width&7)&1 != r.Pix8[(y+1)*r.Width-1] {
				t.Fatalf("row %d reads otherwise: %v", y, err)
			}
			compared++
		}
	}
	if compared == 0 {
		t.Error("no row was compared")
	}
}

func TestPackBitsOfAnyEncoder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	r := ct.Picture(rng, container.Shape{Width: 150, Height: 40, Channels: 1, Depth: 8})
	file := oneStrip(classic(), string(ct.PackBits(rng, r.Pix8)), map[int][]int{tagWidth: {150}, tagHeight: {40}, tagCompression: {int(PackBits)}})
	if p := ct.Exact(t, Format{}, file); p.Version != 2 || len(p.Rest) > len(file)/8 || splitForVersion1(t, file) != nil {
		t.Errorf("%d of %d bytes are carried, in version %d", len(p.Rest), len(file), p.Version)
	}
	ct.Frugal(t, Format{}, file)
}

// dng returns a thumbnail, and a page with some fields in its sub-directory.
func dng(data string, fields map[int][]int) []byte {
	w := classic()
	first := w.link
	oneStrip(w, data, fields)
	sub := slices.Clone(w.b[first:][:4])
	if w.link = first; w.b[0] == 'I' {
		slices.Reverse(sub)
	}
	return oneStrip(w, "thumbnail", map[int][]int{tagSubDirectories: {int(sub[2])<<8 | int(sub[3])}})
}

var mosaic = map[int][]int{tagWidth: {4}, tagHeight: {2}, tagPhotometric: {colourFilters}}

func TestAMosaicInASubDirectoryBecomesFourChannels(t *testing.T) {
	file := dng("rgRGgbGB", mosaic)
	p, _ := ct.Lossy(t, Format{}, file)
	if r := ct.Exact(t, Format{}, file).Rasters[1]; string(r.Pix8) != "rggbRGGB" || r.Channels != 4 || p.Rasters[1].Keep != 0b1111 {
		t.Errorf("the raster is %+v", r)
	}
	if p := splitForVersion1(t, file); len(p.Rasters) != 1 {
		t.Errorf("version 1 has %d rasters", len(p.Rasters))
	}
}

func TestADamagedSubDirectoryStaysAsItIs(t *testing.T) {
	for _, fields := range []map[int][]int{{tagStripOffsets: {9999}}, {tagCompression: {int(Deflate)}}} {
		if p := ct.Exact(t, Format{}, dng("data", fields)); len(p.Rasters) != 1 || p.Version > 1 {
			t.Errorf("%d rasters of version %d", len(p.Rasters), p.Version)
		}
	}
}

func losslessDNG(rng *rand.Rand) []byte {
	r := ct.Grain(rng, container.Shape{Width: 20, Height: 40, Channels: 2, Depth: 12})
	return dng(string(ct.LosslessJPEG(r, 1, 0)), map[int][]int{tagWidth: {40}, tagHeight: {40}, tagPhotometric: {colourFilters}, tagCompression: {newJPEG}})
}

func TestALosslessJPEGMosaicIsFound(t *testing.T) {
	rasters := ct.Exact(t, nested, losslessDNG(rand.New(rand.NewPCG(1, 1)))).Rasters
	if got := rasters[len(rasters)-1].Shape; got != (container.Shape{Width: 20, Height: 20, Channels: 4, Depth: 16}) {
		t.Errorf("the raster is %+v", got)
	}
}

// jpegStrips adds a page whose strips share their quantiser, as libtiff writes them.
func jpegStrips(w *writer, heights ...int) []byte {
	fields := map[int][]int{tagWidth: {96}, tagHeight: {1}, tagCompression: {newJPEG}}
	for _, height := range heights {
		strip := ct.JPEG(w.rng, 96, height)
		frame := bytes.Index(strip, []byte{0xff, 0xc0})
		w.tables = slices.Concat(strip[:frame], []byte{0xff, 0xd9})
		fields[tagStripOffsets], fields[tagStripSizes] = append(fields[tagStripOffsets], len(w.b)), append(fields[tagStripSizes], 2+len(strip)-frame)
		w.b = append(append(w.b, strip[:2]...), strip[frame:]...)
	}
	fields[tagJPEGTables] = []int{0}
	w.directory(fields)
	return w.b
}

func TestJPEGStripsAreSplitBesideOtherPages(t *testing.T) {
	for seed := range uint64(8) {
		w := newWriter(rand.New(rand.NewPCG(seed, 1)), seed%2 == 0)
		picture := ct.Picture(w.rng, container.Shape{Width: 30, Height: 30, Channels: 1, Depth: 8})
		w.page(picture, style{compression: 1, photometric: blackIsZero, tileHeight: 30})
		file := jpegStrips(w, 32, 32, 32, 24)
		got := ct.Exact(t, nested, file).Rasters
		if len(got) != 3 || got[1].Height != 12 || got[2].Height != 3 {
			t.Fatalf("%d rasters, want the page, three strips in one, and the last", len(got))
		}
		ct.SameRasters(t, got[:1], []*container.Raster{picture})
		ct.Frugal(t, nested, file)
	}
}

func TestLossyGivesWayOnlyToALargeJPEG(t *testing.T) {
	for side, want := range map[int]bool{30: false, 200: true} {
		w := classic()
		w.page(ct.Picture(w.rng, container.Shape{Width: side, Height: side, Channels: 1, Depth: 8}), style{compression: 1, photometric: blackIsZero, tileHeight: side})
		if p, err := ct.Split(nested, jpegStrips(w, 32), true); err != nil || p.Lossy != want {
			t.Errorf("beside a page of %d, Split gives %v, and lossy is not %v", side, err, want)
		}
	}
}

func TestPremultipliedColoursAreKeptUnlessAllIsOpaque(t *testing.T) {
	for _, c := range []struct {
		pixels string
		kind   int
		keep   uint8
	}{{"abc\xffdef\xfe", associatedAlpha, 0b1111}, {"abc\xffdef\xff", associatedAlpha, 0b1000}, {"abc\xffdef\xfe", 2, 0b1000}} {
		file := oneStrip(classic(), c.pixels, map[int][]int{tagWidth: {2}, tagSamples: {4}, tagPhotometric: {rgb}, tagExtraSamples: {c.kind}})
		if p, _ := ct.Lossy(t, Format{}, file); p.Rasters[0].Keep != c.keep {
			t.Errorf("%+v keeps %b", c, p.Rasters[0].Keep)
		}
	}
}

func FuzzDevices(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 1))
	seeds := [][]byte{dng("rgRGgbGB", mosaic), losslessDNG(rng), jpegStrips(classic(), 16, 16)}
	for _, c := range slices.Repeat(faxCompressions, 2) {
		file, _, _ := fax(rng, c, 24)
		seeds = append(seeds, file)
	}
	ct.Fuzz(f, nested, seeds...)
}
