package dicom

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
)

type writer struct {
	b        []byte
	order    binary.AppendByteOrder
	explicit bool
}

func (w *writer) start(t tag, kind string, size uint32) {
	w.b = w.order.AppendUint16(w.order.AppendUint16(w.b, uint16(t>>16)), uint16(t))
	switch {
	case !w.explicit || kind == "":
		w.b = w.order.AppendUint32(w.b, size)
	case kind == "OW", kind == "SQ", kind == "UN":
		w.b = w.order.AppendUint32(append(w.b, kind+"\x00\x00"...), size)
	default:
		w.b = w.order.AppendUint16(append(w.b, kind...), uint16(size))
	}
}

func (w *writer) add(t tag, kind, value string) {
	value += " "[:len(value)%2]
	w.start(t, kind, uint32(len(value)))
	w.b = append(w.b, value...)
}

func (w *writer) number(t tag, v int) { w.add(t, "US", string(w.order.AppendUint16(nil, uint16(v)))) }

// icon writes a sequence with an image of its own, which is not the file's.
func (w *writer) icon(kind string) {
	w.start(0x0088_0200, kind, undefinedLength)
	inner := *w
	if kind == "UN" {
		inner.order, inner.explicit = binary.LittleEndian, false
	}
	inner.start(item, "", undefinedLength)
	inner.number(rowCount, 1)
	inner.add(pixelData, "OW", "icon")
	inner.start(0xfffe_e00d, "", 0)
	inner.start(sequenceEnd, "", 0)
	w.b = inner.b
}

func newWriter(rng *rand.Rand) *writer {
	w := &writer{order: binary.LittleEndian, explicit: true}
	syntax := ct.Pick(rng, "", ".1", ".2")
	if syntax == ".2" || rng.IntN(4) > 0 {
		w.b = append(ct.Noise(rng, preambleSize), magic...)
		w.add(transferSyntax, "UI", "1.2.840.10008.1.2"+syntax)
	}
	if w.explicit = syntax != ""; syntax == ".2" {
		w.order = binary.BigEndian
	}
	w.add(0x0008_0008, "CS", "DERIVED")
	return w
}

// generate also reports whether it put junk into unused bits.
func generate(rng *rand.Rand, side int) (file []byte, picture *container.Raster, junk bool) {
	allocated, frames, rows := ct.Pick(rng, 8, 16, 16), 1+rng.IntN(3), 1+rng.IntN(side)
	shape := container.Shape{Width: 1 + rng.IntN(side), Height: rows * frames, Channels: ct.Pick(rng, 1, 3), Depth: allocated - ct.Pick(rng, 0, 1, 4)}
	isSigned, isPlanar := rng.IntN(2), rng.IntN(2)
	picture, junk = ct.Picture(rng, shape), shape.Depth < allocated && rng.IntN(2) == 0

	w := newWriter(rng)
	w.number(samplesPerPixel, shape.Channels)
	w.number(planar, isPlanar)
	w.add(frameCount, "IS", fmt.Sprint(frames))
	w.number(rowCount, rows)
	w.number(columnCount, shape.Width)
	w.number(bitsAllocated, allocated)
	w.number(bitsStored, shape.Depth)
	w.number(highBit, shape.Depth-1)
	w.number(signed, isSigned)
	w.icon(ct.Pick(rng, "SQ", "UN"))

	var pixels []byte
	area := rows * shape.Width
	for i := range int(shape.Samples()) {
		at := i
		if isPlanar == 1 {
			at = (i/area/shape.Channels*area+i%area)*shape.Channels + i/area%shape.Channels
		}
		cell := int(picture.At(at)) - isSigned<<(shape.Depth-1)
		if junk && (i%7 == 6 || i == int(shape.Samples())-1) {
			cell ^= 1 << (allocated - 1)
		}
		if allocated == 8 {
			pixels = append(pixels, byte(cell))
		} else {
			pixels = w.order.AppendUint16(pixels, uint16(cell))
		}
	}
	w.add(pixelData, "OW", string(pixels))
	return append(w.b, ct.Noise(rng, rng.IntN(20))...), picture, junk
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 400 {
		file, picture, junk := generate(rng, 20)
		p := ct.Exact(t, Format{}, file)
		ct.SameRasters(t, p.Rasters[:1], []*container.Raster{picture})
		if junk != (len(p.Rasters) == 2) {
			t.Fatalf("%d rasters, with junk: %v", len(p.Rasters), junk)
		}
		if p, err := ct.Split(Format{}, file, true); err != nil || p.Lossy {
			t.Fatalf("asked for lossy parts: %v", err)
		}
		ct.Frugal(t, Format{}, file)
	}
}

// plainImage is a file with one sample a pixel, and any further elements.
func plainImage(rows, columns, bits int, pixels string, more func(*writer)) []byte {
	w := newWriter(rand.New(rand.NewPCG(1, 1)))
	w.number(rowCount, rows)
	w.number(columnCount, columns)
	w.number(bitsAllocated, bits)
	more(w)
	w.add(pixelData, "OW", pixels)
	return w.b
}

func TestBitsRunAcrossRows(t *testing.T) {
	p := ct.Exact(t, Format{}, plainImage(9, 3, 1, "\x11\x01\x80\x05", func(*writer) {}))
	want := make([]byte, 24)
	want[0], want[4], want[8], want[23] = 1, 1, 1, 1
	if got := p.Rasters[0].Pix8; !bytes.Equal(got, want) {
		t.Errorf("the samples are %v", got)
	}
}

func TestPaletteIsSorted(t *testing.T) {
	p := ct.Exact(t, Format{}, plainImage(1, 2, 8, "\x00\xfe", func(w *writer) {
		var falling []byte
		for i := range 256 {
			falling = w.order.AppendUint16(falling, uint16(255-i)<<8)
		}
		w.add(photometric, "CS", "PALETTE COLOR")
		for t := redPalette; t <= bluePalette; t++ {
			w.add(t, "OW", string(falling))
		}
	}))
	if got := p.Rasters[0].Pix8; !bytes.Equal(got, []byte{255, 1}) {
		t.Errorf("the samples are %v", got)
	}
}

func TestHuge(t *testing.T) {
	file := plainImage(9000, 9000, 16, "1234", func(*writer) {})
	ct.Huge(t, Format{}, file)
	copy(file[len(file)-8:], "\xf0\xf0\xf0\xf0") // the length of the pixel data
	ct.Huge(t, Format{}, file)
	ct.Huge(t, Format{}, plainImage(9, 9, 16, "1234", func(w *writer) { w.add(frameCount, "IS", "2000000000") }))
}

func TestCorpus(t *testing.T) {
	declined := map[string]string{"dose-32bit-multi-frame.dcm": "32 bits", "report-no-pixels.dcm": "no image"}
	for name := range strings.FieldsSeq(`deflated jpeg-lossless mr-jpeg-ls mr-jpeg2000-lossless mr-rle
		rgb-jpeg-baseline rgb-rle-two-frames us-jpeg-multi-frame`) {
		declined[name+".dcm"] = "already compressed"
	}
	ct.Routes(t, Format{}, "formats/dicom", declined, ".dcm")
	ct.Routes(t, Format{}, "bench/medical", nil, ".dcm")
}

func TestEncodingsOfOneImageAgree(t *testing.T) {
	groups := [][]string{
		{"mr-explicit-big.dcm", "mr-explicit-little.dcm", "mr-implicit-little.dcm", "mr-padded.dcm"},
		{"mr-multi-frame-big-endian.dcm", "mr-multi-frame.dcm"},
		{"us-rgb-interleaved.dcm", "us-rgb-planar.dcm"},
	}
	first := make([][]*container.Raster, len(groups))
	ct.Corpus(t, "formats/dicom", func(t *testing.T, name string, file []byte) {
		i := slices.IndexFunc(groups, func(g []string) bool { return slices.Contains(g, name) })
		if i < 0 {
			return
		}
		if rasters := ct.Exact(t, Format{}, file).Rasters; first[i] == nil {
			first[i] = rasters
		} else {
			ct.SameRasters(t, rasters, first[i])
		}
	})
}

func FuzzFormat(f *testing.F) {
	seeds := ct.Seeds(16, func(rng *rand.Rand) []byte {
		file, _, _ := generate(rng, 3)
		return file
	})
	ct.Fuzz(f, Format{}, append(seeds,
		plainImage(9, 3, 1, "1234", func(*writer) {}),
		plainImage(2, 2, 8, "12345678", func(w *writer) { w.add(photometric, "CS", "YBR_FULL_422") }),
	)...)
}
