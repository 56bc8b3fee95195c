package flir

import (
	"bytes"
	"encoding/binary"
	"image"
	stdpng "image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/png"
	"github.com/edged/edged/codec/internal/format/tiff"
)

var format = ct.Nested(jpeg.Format{}, Find, jpeg.Format{}, png.Format{}, tiff.Format{})

// record starts as one of a picture does.
func record(order binary.AppendByteOrder, width, height int, data []byte) []byte {
	head := order.AppendUint16(order.AppendUint16(order.AppendUint16(nil, 2), uint16(width)), uint16(height))
	return slices.Concat(head, make([]byte, recordHead-len(head)), data)
}

// radiometric puts a thermal and a visual record into a JPEG.
func radiometric(rng *rand.Rand, thermal, visual []byte) []byte {
	order := ct.Pick[binary.AppendByteOrder](rng, binary.BigEndian, binary.LittleEndian)
	fff := append([]byte("FFF\x00"), make([]byte, 16)...)
	fff = order.AppendUint32(order.AppendUint32(order.AppendUint32(fff, 100), fileHead), 2)
	at := fileHead + 2*entrySize
	for i, data := range [][]byte{visual, thermal} {
		entry := append(order.AppendUint16(nil, []uint16{recordVisual, recordThermal}[i]), make([]byte, 10)...)
		entry = order.AppendUint32(order.AppendUint32(entry, uint32(at)), uint32(len(data)))
		fff, at = slices.Concat(fff, entry, make([]byte, entrySize-len(entry))), at+len(data)
	}
	photo := ct.JPEG(rng, 16, 16)
	file := slices.Clone(photo[:2])
	for part := range slices.Chunk(slices.Concat(fff, visual, thermal), 500+rng.IntN(3000)) {
		file = ct.Segment(file, markerFLIR, append([]byte("FLIR\x00\x01\x00\x00"), part...)...)
	}
	return append(file, photo[2:]...)
}

func generate(t testing.TB, rng *rand.Rand) ([]byte, *container.Raster) {
	r := ct.Grain(rng, container.Shape{Width: 40 + rng.IntN(9), Height: 40, Channels: 1, Depth: 16})
	order := ct.Pick[binary.AppendByteOrder](rng, binary.BigEndian, binary.LittleEndian)
	var data []byte
	for _, v := range r.Pix16 {
		data = order.AppendUint16(data, v)
	}
	if rng.IntN(3) == 0 {
		var file bytes.Buffer
		m := &image.Gray16{Pix: slices.Concat(ct.Rows(rng, r)...), Stride: 2 * r.Width, Rect: image.Rect(0, 0, r.Width, r.Height)}
		if err := (&stdpng.Encoder{CompressionLevel: stdpng.NoCompression}).Encode(&file, m); err != nil {
			t.Fatal(err)
		}
		data = file.Bytes()
	}
	return radiometric(rng, record(order, r.Width, r.Height, data), record(order, 48, 48, ct.JPEG(rng, 48, 48))), r
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		file, thermal := generate(t, rng)
		rasters := ct.Exact(t, format, file).Rasters
		if len(rasters) != 3 || rasters[0].Width != 2 || rasters[1].Width != 6 {
			t.Fatalf("%d rasters, want the DC planes of both JPEGs and the thermal plane", len(rasters))
		}
		ct.SameRasters(t, rasters[2:], []*container.Raster{thermal})
		ct.Frugal(t, format, file)
	}
}

func TestAPlaneThatOverrunsItsRecordStaysAsItIs(t *testing.T) {
	file := radiometric(rand.New(rand.NewPCG(1, 1)), record(binary.BigEndian, 65535, 65535, make([]byte, 2000)), nil)
	if p := ct.Exact(t, format, file); len(p.Rasters) != 1 {
		t.Errorf("%d rasters, want the JPEG's alone", len(p.Rasters))
	}
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, format, ct.Seeds(6, func(rng *rand.Rand) []byte {
		file, _ := generate(f, rng)
		return file
	})...)
}
