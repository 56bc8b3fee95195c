package pdf

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
	ct "github.com/edged/edged/codec/internal/format/containertest"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/png"
	"github.com/edged/edged/codec/internal/format/tiff"
)

var format = ct.Nested(Format, Find, jpeg.Format{}, png.Format{}, tiff.Format{})

type writer struct {
	rng   *rand.Rand
	b     []byte
	later []byte // objects that images refer to
	count int
}

func newWriter(rng *rand.Rand) *writer {
	return &writer{rng: rng, b: []byte("%PDF-1.4\n%\xe2\xe3\n1 0 obj\n<</Title (a \\) (nested) >> stream) /ID [<00ff> null]>>\nendobj\n"), count: 1}
}

// value returns v, or a reference to it.
func (w *writer) value(v any) any {
	if w.rng.IntN(3) > 0 {
		return v
	}
	w.count++
	w.later = fmt.Appendf(w.later, "%d 0 obj %v endobj\n", w.count, v)
	return fmt.Sprint(w.count, " 0 R")
}

func (w *writer) image(s container.Shape, filter, params string, data []byte) {
	entries := fmt.Sprintf("/Subtype/Image %% a comment\n/Width %v/Height %v /BitsPerComponent %v", w.value(s.Width), w.value(s.Height), w.value(s.Depth))
	if list := ct.Pick(w.rng, "%v", "[%v]"); filter != "" {
		entries += fmt.Sprintf("/Filter "+list+"/DecodeParms "+list, w.value(filter), w.value("<<"+params+">>"))
	}
	w.count++
	w.b = fmt.Appendf(w.b, "%d 0 obj<<%s>>stream%s%s%sendstream\nendobj\n", w.count, entries, ct.Pick(w.rng, "\n", "\r\n"), data, ct.Pick(w.rng, "", "\n", "\r\n"))
}

func (w *writer) finish() []byte { return slices.Concat(w.b, w.later, []byte("%%EOF\n")) }

func deflate(plain []byte) []byte {
	var out bytes.Buffer
	z, _ := zlib.NewWriterLevel(&out, zlib.NoCompression)
	_, _ = z.Write(plain)
	_ = z.Close()
	return out.Bytes()
}

// stripes writes a fax page of runs of four pixels, and returns it.
func (w *writer) stripes() *container.Raster {
	r := ct.Picture(w.rng, container.Shape{Width: 136, Height: 100, Channels: 1, Depth: 1})
	for i := range r.Pix8 {
		r.Pix8[i] = byte(1 - i/4%2)
	}
	const endOfLine = "000000000001"
	runs, params := strings.Repeat("1011"+"011", r.Width/8), ""
	var code string
	switch w.rng.IntN(6) {
	case 0:
		code = strings.Repeat(runs, r.Height)
	case 1:
		code, params = strings.Repeat(endOfLine+runs, r.Height), "/EndOfLine true"
	case 2:
		code, params = strings.Repeat(runs+"0", r.Height), "/EncodedByteAlign true"
	case 3: // each change of a row that is coded by the one above is a single bit
		code, params = strings.Repeat(endOfLine+"1"+runs+endOfLine+"0"+strings.Repeat("1", r.Width/4), r.Height/2), "/K 2"
	default:
		r.Height *= 4
		r.Pix8 = bytes.Repeat(r.Pix8, 4)
		first, next := strings.Repeat("001"+"1011"+"011", r.Width/8), strings.Repeat("1", r.Width/4)
		if params = "/K -1"; w.rng.IntN(2) == 0 {
			first, next, params = first+"000000", next+"000000", params+"/EncodedByteAlign true"
		}
		code = first + strings.Repeat(next, r.Height-1)
	}
	var digits []uint16
	for _, c := range code + "0000000" {
		digits = append(digits, uint16(c-'0'))
	}
	w.image(r.Shape, "/CCITTFaxDecode", fmt.Sprint(params, "/Columns ", r.Width), ct.Pack(w.rng, digits, 1)[:len(digits)/8])
	return r
}

// page returns the raster that the image must become, or nil for a JPEG.
func (w *writer) page() *container.Raster {
	r := ct.Grain(w.rng, container.Shape{Width: 33 + w.rng.IntN(8), Height: 36, Channels: ct.Pick(w.rng, 1, 3, 4), Depth: ct.Pick(w.rng, 8, 16)})
	rows := ct.Rows(w.rng, r)
	switch plain := slices.Concat(rows...); w.rng.IntN(7) {
	case 0:
		w.image(r.Shape, "", "", plain)
	case 1:
		w.image(r.Shape, "/FlateDecode", "", deflate(plain))
	case 2:
		w.image(r.Shape, "/FlateDecode", "/Predictor 15", deflate(append([]byte{0}, bytes.Join(rows, []byte{0})...)))
	case 3:
		w.image(r.Shape, "/RunLengthDecode", "", append(ct.PackBits(w.rng, plain), 128))
	case 4:
		w.image(r.Shape, "/DCTDecode", "", ct.JPEG(w.rng, 48, 48))
		return nil
	default:
		return w.stripes()
	}
	return r
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 60 {
		w := newWriter(rng)
		first, second := w.page(), w.page()
		file := w.finish()
		got := ct.Exact(t, format, file).Rasters
		if first == nil && second == nil {
			continue // they are stacked
		}
		for n, want := range []*container.Raster{first, second} {
			if len(got) != 2 {
				t.Fatalf("file %d has %d rasters", i, len(got))
			} else if want != nil {
				ct.SameRasters(t, got[n:n+1], []*container.Raster{want})
			}
		}
		if i%10 == 0 {
			ct.Frugal(t, format, file)
		}
	}
}

func TestOtherImagesStayAsTheyAre(t *testing.T) {
	w := newWriter(rand.New(rand.NewPCG(1, 1)))
	shape := container.Shape{Width: 40, Height: 40, Depth: 8}
	for _, filter := range []string{"/JPXDecode", "/ASCII85Decode /DCTDecode", "/FlateDecode", "/DCTDecode"} { // the last two as if encrypted
		w.image(shape, filter, "", ct.Noise(w.rng, 2000))
	}
	if _, err := ct.Split(format, w.finish(), false); err == nil || !strings.Contains(err.Error(), "holds no image") {
		t.Errorf("Split says %v", err)
	}
	w.stripes()
	ct.Exact(t, format, w.finish())
}

func TestHuge(t *testing.T) {
	for _, filter := range []string{"", "/FlateDecode", "/CCITTFaxDecode", "/RunLengthDecode", "/LZWDecode"} {
		w := newWriter(rand.New(rand.NewPCG(1, 1)))
		w.image(container.Shape{Width: 1 << 20, Height: 1 << 20, Depth: 1}, filter, "/Columns 1048576", deflate(make([]byte, 2000)))
		ct.Huge(t, format, w.finish())
	}
	ct.Huge(t, format, []byte("%PDF-1.4 1 0 obj"+strings.Repeat("[<<", 100_000)))
}

func FuzzFormat(f *testing.F) {
	ct.Fuzz(f, format, ct.Seeds(16, func(rng *rand.Rand) []byte {
		w := newWriter(rng)
		w.page()
		return w.finish()
	})...)
}
