package tiff

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

// A writer makes TIFFs, and shares no code with the package except for Group 4.
type writer struct {
	rng   *rand.Rand
	b     []byte
	order binary.AppendByteOrder
	word  int
	link  int // where the next directory's offset goes

	tables []byte // the value of a field for JPEG tables
}

func newWriter(rng *rand.Rand, big bool) *writer {
	w := &writer{rng: rng, b: []byte("II"), order: binary.LittleEndian, word: 4}
	if rng.IntN(2) == 0 {
		w.b, w.order = []byte("MM"), binary.BigEndian
	}
	if big {
		w.word, w.b = 8, w.numbers(w.b, 2, 43, 8, 0)
	} else {
		w.b = w.numbers(w.b, 2, 42)
	}
	w.link, w.b = len(w.b), w.numbers(w.b, w.word, 0)
	return w
}

func (w *writer) numbers(b []byte, width int, values ...int) []byte {
	for _, v := range values {
		switch width {
		case 2:
			b = w.order.AppendUint16(b, uint16(v))
		case 4:
			b = w.order.AppendUint32(b, uint32(v))
		default:
			b = w.order.AppendUint64(b, uint64(v))
		}
	}
	return b
}

func (w *writer) directory(fields map[int][]int) {
	var entries []byte
	for _, tag := range slices.Sorted(maps.Keys(fields)) {
		kind, width := 3, 2
		if slices.Max(fields[tag]) > 0xffff || slices.Contains([]int{tagStripOffsets, tagStripSizes, tagTileOffsets, tagTileSizes}, tag) {
			kind, width = 4, 4
		}
		value := w.numbers(nil, width, fields[tag]...)
		count := len(fields[tag])
		if tag == tagJPEGTables {
			kind, value, count = 7, w.tables, len(w.tables)
		}
		if len(value) > w.word {
			value, w.b = w.numbers(nil, w.word, len(w.b)), append(w.b, value...)
		}
		entries = w.numbers(w.numbers(entries, 2, tag, kind), w.word, count)
		entries = append(append(entries, value...), make([]byte, w.word-len(value))...)
	}
	copy(w.b[w.link:], w.numbers(nil, w.word, len(w.b)))
	w.b = append(w.numbers(w.b, map[int]int{4: 2, 8: 8}[w.word], len(fields)), entries...)
	w.link, w.b = len(w.b), w.numbers(w.b, w.word, 0)
}

// A style is a way to store a picture.
type style struct {
	compression, photometric                     int
	tiled, planar, differenced, reversed, signed bool
	tileWidth, tileHeight                        int
}

func (w *writer) page(picture *container.Raster, s style) {
	fields := map[int][]int{
		tagWidth: {picture.Width}, tagHeight: {picture.Height}, tagSamples: {picture.Channels},
		tagBits:        slices.Repeat([]int{picture.Depth}, picture.Channels),
		tagCompression: {s.compression}, tagPhotometric: {s.photometric},
		274: {6}, // orientation
	}
	for tag, set := range map[int]bool{
		tagPlanar: s.planar, tagPredictor: s.differenced, tagFillOrder: s.reversed, tagSampleFormat: s.signed,
		338: picture.Channels%2 == 0, // alpha
	} {
		if set {
			fields[tag] = []int{2}
		}
	}
	offsets, sizes := tagTileOffsets, tagTileSizes
	if s.tiled {
		fields[tagTileWidth], fields[tagTileHeight] = []int{s.tileWidth}, []int{s.tileHeight}
	} else {
		offsets, sizes, s.tileWidth, fields[tagRowsPerStrip] = tagStripOffsets, tagStripSizes, picture.Width, []int{s.tileHeight}
	}
	group := picture.Channels
	if s.planar {
		group = 1
	}
	var segments [][]byte
	for c := 0; c < picture.Channels; c += group {
		for top := 0; top < picture.Height; top += s.tileHeight {
			for left := 0; left < picture.Width; left += s.tileWidth {
				var rows [][]byte
				for y := top; y < top+s.tileHeight && (s.tiled || y < picture.Height); y++ {
					rows = append(rows, w.row(picture, s, left, y, c, group))
				}
				segments = append(segments, w.compress(rows, s))
			}
		}
	}
	fields[offsets], fields[sizes] = make([]int, len(segments)), make([]int, len(segments))
	for _, i := range w.rng.Perm(len(segments)) {
		fields[offsets][i], fields[sizes][i] = len(w.b), len(segments[i])
		w.b = append(append(w.b, segments[i]...), ct.Noise(w.rng, w.rng.IntN(4)/3)...)
	}
	w.directory(fields)
}

func (w *writer) row(picture *container.Raster, s style, left, y, c, group int) []byte {
	var samples []uint16
	for x := left; x < left+s.tileWidth; x++ {
		samples = append(samples, ct.Pixel(picture, x%picture.Width, y%picture.Height)[c:c+group]...)
	}
	for i := range samples {
		if s.photometric == whiteIsZero {
			samples[i] = uint16(picture.Max()) - samples[i]
		}
		if s.signed {
			samples[i] -= 1 << (picture.Depth - 1)
		}
	}
	for i := len(samples) - 1; s.differenced && i >= group; i-- {
		samples[i] -= samples[i-group]
	}
	if picture.Depth < 16 {
		return ct.Pack(w.rng, samples, picture.Depth)
	}
	var row []byte
	for _, v := range samples {
		row = w.order.AppendUint16(row, v)
	}
	return row
}

func (w *writer) compress(rows [][]byte, s style) []byte {
	b := bytes.Join(rows, nil)
	switch schemes[Compression(s.compression)] {
	case deflate:
		var out bytes.Buffer
		z := zlib.NewWriter(&out)
		_, _ = z.Write(b)
		_ = z.Close()
		b = out.Bytes()
	case lzw:
		b = simpleLZW(b, ct.Pick(w.rng, 100, 1000, usualRun, usualRun+1))
	case packBits:
		b = simplePackBits(rows, 2+w.rng.IntN(2))
	case group4:
		b = faxRows(rows, s.tileWidth)
	}
	if s.compression != 1 && w.rng.IntN(4) == 0 {
		b = append(b, 0)
	}
	if s.reversed {
		reverse(b)
	}
	return b
}

func simpleLZW(plain []byte, run int) []byte {
	var digits []uint16
	var table map[string]int
	put := func(code int) {
		width := 9
		for 258+len(table) >= 1<<width && width < 12 {
			width++
		}
		for i := width - 1; i >= 0; i-- {
			digits = append(digits, uint16(code>>i&1))
		}
	}
	for len(plain) > 0 {
		if table == nil || len(table) == run {
			put(256)
			table = map[string]int{}
		}
		n, code := 1, int(plain[0])
		for ; n < len(plain) && table[string(plain[:n+1])] > 0; n++ {
			code = table[string(plain[:n+1])]
		}
		put(code)
		key := "" // after the last code
		if n < len(plain) {
			key = string(plain[:n+1])
		}
		table[key], plain = 258+len(table), plain[n:]
	}
	put(257)
	return ct.Pack(rand.New(rand.NewPCG(1, 1)), digits, 1)
}

func simplePackBits(rows [][]byte, least int) (b []byte) {
	for _, row := range rows {
		for literal := -1; len(row) > 0; {
			n := 1
			for n < min(len(row), 128) && row[n] == row[0] {
				n++
			}
			switch {
			case n >= least:
				b, literal = append(b, byte(1-n), row[0]), -1
			case literal < 0 || b[literal] == 127:
				b, literal, n = append(b, 0, row[0]), len(b), 1
			default:
				b, n = append(b, row[0]), 1
				b[literal]++
			}
			row = row[n:]
		}
	}
	return b
}

// faxRows uses the package's encoder. The decoder that Split reads it with is another's.
func faxRows(rows [][]byte, width int) []byte {
	var out bytes.Buffer
	w := &bitWriter{w: &out}
	above := appendChanges(nil, nil, int32(width))
	for _, row := range rows {
		here := appendChanges(nil, row, int32(width))
		encodeChanges(w, here, above, int32(width))
		above = here
	}
	w.code(endOfLine)
	w.code(endOfLine)
	w.bits(0, 7)
	w.flush()
	return out.Bytes()
}
