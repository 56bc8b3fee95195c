package png

import (
	"bytes"
	"compress/zlib"
	"hash/crc32"
	"image"
	stdpng "image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

func appendChunk(file []byte, kind string, data []byte) []byte {
	body := append([]byte(kind), data...)
	return be.AppendUint32(append(be.AppendUint32(file, uint32(len(data))), body...), crc32.ChecksumIEEE(body))
}

func start(s container.Shape, colourType, interlace byte) []byte {
	ihdr := be.AppendUint32(be.AppendUint32(nil, uint32(s.Width)), uint32(s.Height))
	return appendChunk([]byte(signature), "IHDR", append(ihdr, byte(s.Depth), colourType, 0, 0, interlace))
}

func deflate(plain []byte, level int) []byte {
	var b bytes.Buffer
	z, _ := zlib.NewWriterLevel(&b, level)
	_, _ = z.Write(plain)
	_ = z.Close()
	return b.Bytes()
}

// generate writes a picture whose palette, if any, is shuffled greys.
func generate(rng *rand.Rand, side int) ([]byte, *container.Raster) {
	colourType, interlace := ct.Pick[byte](rng, grey, rgb, indexed, greyAlpha, rgba), byte(rng.IntN(2))
	shape := container.Shape{
		Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side),
		Channels: []int{grey: 1, rgb: 3, indexed: 1, greyAlpha: 2, rgba: 4}[colourType],
		Depth:    ct.Pick(rng, 8, 16),
	}
	if colourType == indexed || colourType == grey && rng.IntN(2) == 0 {
		shape.Depth = 1 << rng.IntN(4)
	}
	picture := ct.Picture(rng, shape)
	file := appendChunk(start(shape, colourType, interlace), "tEXt", []byte("Title\x00before"))
	var greys []int
	if colourType == indexed {
		var palette []byte
		greys = rng.Perm(1 << shape.Depth)
		for _, g := range greys {
			palette = append(palette, bytes.Repeat([]byte{byte(g * 255 / shape.Max())}, 3)...)
		}
		file = appendChunk(file, "PLTE", palette)
	}

	var plain []byte
	for _, p := range [][]pass{{{dx: 1, dy: 1}}, adam7}[interlace] {
		var above []byte
		for y := p.y; y < shape.Height && p.x < shape.Width; y += p.dy {
			var samples []uint16
			for x := p.x; x < shape.Width; x += p.dx {
				pixel := ct.Pixel(picture, x, y)
				if greys != nil {
					pixel[0] = uint16(slices.Index(greys, int(pixel[0])))
				}
				samples = append(samples, pixel...)
			}
			row := ct.Pack(rng, samples, shape.Depth)
			plain, above = appendFiltered(plain, rng.IntN(5), row, above, (shape.Channels*shape.Depth+7)/8), row
		}
	}
	data := deflate(plain, ct.Pick(rng, zlib.NoCompression, zlib.HuffmanOnly, zlib.DefaultCompression, zlib.BestCompression))
	for len(data) > 0 {
		n := min(rng.IntN(3)*rng.IntN(500), len(data))
		file, data = appendChunk(file, "IDAT", data[:n]), data[n:]
	}
	if rng.IntN(4) == 0 {
		file = appendChunk(file, "IDAT", nil)
	}
	file = appendChunk(appendChunk(file, "tEXt", []byte("Title\x00after")), "IEND", nil)
	return append(file, ct.Noise(rng, rng.IntN(20))...), picture
}

// appendFiltered filters a row as the specification words it.
func appendFiltered(plain []byte, filter int, row, above []byte, step int) []byte {
	at := func(b []byte, i int) int {
		if i < 0 || b == nil {
			return 0
		}
		return int(b[i])
	}
	plain = append(plain, byte(filter))
	for i, v := range row {
		a, b, c := at(row, i-step), at(above, i), at(above, i-step)
		away := func(v int) int { return max(a+b-c-v, v-a-b+c) }
		nearest := slices.MinFunc([]int{a, b, c}, func(x, y int) int { return away(x) - away(y) })
		plain = append(plain, v-byte([]int{0, a, b, (a + b) / 2, nearest}[filter]))
	}
	return plain
}

func decode(t *testing.T, file []byte) image.Image {
	t.Helper()
	m, err := stdpng.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 120 {
		file, picture := generate(rng, 40)
		ct.Shows(t, decode(t, file), picture)
		ct.SameRasters(t, ct.Exact(t, Format{}, file).Rasters, []*container.Raster{picture})

		p, joined := ct.Lossy(t, Format{}, file)
		ct.Shows(t, decode(t, joined), p.Rasters[0])
		head, tail := bytes.Index(file, []byte("IDAT"))-4, bytes.Index(file, []byte("tEXtTitle\x00after"))
		if !bytes.HasPrefix(joined, file[:head]) || !bytes.HasSuffix(joined, file[tail:]) {
			t.Fatal("the lossy file has other metadata")
		}
		if i%10 == 0 {
			ct.Frugal(t, Format{}, file)
		}
	}
}

// onePixel is a file with a chunk before its image data.
func onePixel(colourType byte, channels int, kind, data string) []byte {
	file := appendChunk(start(container.Shape{Width: 1, Height: 1, Depth: 8}, colourType, 0), kind, []byte(data))
	return appendChunk(appendChunk(file, "IDAT", deflate(make([]byte, 1+channels), 6)), "IEND", nil)
}

func TestKeep(t *testing.T) {
	for _, c := range []struct {
		file []byte
		keep uint8
	}{
		{onePixel(grey, 1, "gAMA", "1234"), 0},
		{onePixel(rgb, 3, "PLTE", "123"), 0},
		{onePixel(grey, 1, "tRNS", "12"), 0b1},
		{onePixel(rgb, 3, "tRNS", "123456"), 0b111},
		{onePixel(indexed, 1, "PLTE", "123"), 0b1},
		{onePixel(greyAlpha, 2, "gAMA", "1234"), 0b10},
		{onePixel(rgba, 4, "gAMA", "1234"), 0b1000},
	} {
		if p, _ := ct.Lossy(t, Format{}, c.file); p.Rasters[0].Keep != c.keep {
			t.Errorf("%q keeps channels %b, want %b", c.file[25:41], p.Rasters[0].Keep, c.keep)
		}
	}
}

func TestLossyFileDropsTheChunksThatAreUnsafeToCopy(t *testing.T) {
	for kind, want := range map[string]int{"iDOT": 0, "dSIG": 0, "caBX": 0, "prVT": 0, "prVt": 2, "tEXt": 2, "gAMA": 2, "iCCP": 2} {
		file := onePixel(rgb, 3, kind, "data")
		file = appendChunk(appendChunk(file[:len(file)-12], kind, []byte("data")), "IEND", nil)
		ct.Exact(t, Format{}, file)
		_, joined := ct.Lossy(t, Format{}, file)
		if decode(t, joined); bytes.Count(joined, []byte(kind)) != want {
			t.Errorf("%s is there %d times, want %d", kind, bytes.Count(joined, []byte(kind)), want)
		}
	}
}

func TestOddImageData(t *testing.T) {
	with := func(data []byte) []byte {
		return appendChunk(start(container.Shape{Width: 2, Height: 2, Depth: 8}, grey, 0), "IDAT", data)
	}
	good := deflate([]byte{0, 1, 2, 0, 3, 4}, 6)
	ct.Exact(t, Format{}, with(append(slices.Clone(good), "left over"...)))
	for name, file := range map[string][]byte{
		"too few rows":   with(deflate([]byte{0, 1, 2}, 6)),
		"too many rows":  with(deflate(make([]byte, 9), 6)),
		"unknown filter": with(deflate([]byte{0, 1, 2, 5, 3, 4}, 6)),
		"no checksum":    with(good[:len(good)-4]),
		"wrong checksum": with(append(slices.Clone(good[:len(good)-4]), "1234"...)),
		"wrong CRC":      append(with(good)[:41+len(good)], "1234"...),
	} {
		for _, lossy := range []bool{false, true} {
			if _, err := ct.Split(Format{}, file, lossy); err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestHuge(t *testing.T) {
	for _, c := range []struct{ side, data int }{{8000, 100}, {1 << 24, 100}, {20000, 1 << 20}} {
		head := start(container.Shape{Width: c.side, Height: c.side, Depth: 8}, grey, 0)
		ct.Huge(t, Format{}, appendChunk(head, "IDAT", make([]byte, c.data)))
	}
}

func TestCorpus(t *testing.T) {
	declined := map[string]string{"invalid/xcsn0g01.png": "CRC", "invalid/xhdn0g08.png": "CRC", "invalid/xdtn0g01.png": "no image data"}
	for name := range strings.FieldsSeq("xc1n0g08 xc9n2c08 xcrn0g04 xd0n2c08 xd3n2c08 xd9n2c08 xlfn0g04 xs1n0g01 xs2n0g01 xs4n0g01 xs7n0g01") {
		declined["invalid/"+name+".png"] = "header is damaged"
	}
	ct.Routes(t, Format{}, "formats/png", declined, ".png")
	ct.Routes(t, Format{}, "bench/text", nil, ".png")
	ct.Routes(t, Format{}, "bench/medical", nil, ".png")
}

// repair corrects the CRCs of a file's chunks, and deflates each "rows" chunk
// into an IDAT.
func repair(file []byte) []byte {
	at := min(len(file), len(signature))
	fixed := slices.Clone(file[:at])
	for whole := container.InMemory(file); ; {
		c, err := chunkAt(whole, int64(at))
		if err != nil {
			return append(fixed, file[at:]...)
		}
		data := file[at+chunkHead:][:c.size]
		if c.kind == "rows" {
			c.kind, data = "IDAT", deflate(data, zlib.HuffmanOnly)
		}
		fixed, at = appendChunk(fixed, c.kind, data), int(c.end())
	}
}

func FuzzFormat(f *testing.F) {
	seeds := ct.Seeds(12, func(rng *rand.Rand) []byte {
		file, _ := generate(rng, 9)
		return file
	})
	ct.FuzzRepaired(f, Format{}, repair, append(seeds,
		appendChunk(start(container.Shape{Width: 2, Height: 2, Depth: 8}, rgb, 0), "rows", []byte("\x01abcdef\x04ghijkl")),
		appendChunk(start(container.Shape{Width: 2, Height: 2, Depth: 2}, indexed, 1), "rows", []byte("\x01a\x02b\x03c")),
		onePixel(grey, 1, "iDOT", "offsets"),
	)...)
}
