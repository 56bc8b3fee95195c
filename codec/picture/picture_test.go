package picture

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	xdraw "golang.org/x/image/draw"
	"golang.org/x/image/tiff"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
)

var red, green, blue, white = color.RGBA{220, 20, 20, 255}, color.RGBA{20, 200, 20, 255}, color.RGBA{20, 20, 220, 255}, color.RGBA{255, 255, 255, 255}

// quarters is red and green above blue and white.
func quarters(w, h int) *image.Paletted {
	m := image.NewPaletted(image.Rect(0, 0, w, h), color.Palette{red, green, blue, white})
	for i := range m.Pix {
		m.Pix[i] = uint8(i%w*2/w + 2*(i/w*2/h))
	}
	return m
}

func encoded(t testing.TB, encode func(io.Writer) error) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := encode(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func jpegOf(t testing.TB, m image.Image) []byte {
	return encoded(t, func(w io.Writer) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 90}) })
}

// shows checks the size, and the colour in the middle of each quarter.
func shows(t *testing.T, name string, file []byte, size image.Point, want ...color.RGBA) {
	t.Helper()
	m, err := Draw(container.InMemory(file), 64, Memory)
	if err != nil || m.Rect.Size() != size {
		t.Errorf("%s: want %v, got an error of %v or another size", name, size, err)
		return
	}
	for i, c := range want {
		got := m.RGBAAt(size.X*(1+i%2*2)/4, size.Y*(1+i/2*2)/4)
		if max(math.Abs(float64(got.R)-float64(c.R)), math.Abs(float64(got.G)-float64(c.G)), math.Abs(float64(got.B)-float64(c.B))) > 8 {
			t.Errorf("%s: quarter %d is %v, want %v", name, i, got, c)
		}
	}
}

// An element is one of those that describe a DICOM's pixels.
type element struct {
	number uint16
	value  string
}

// dicomOf makes a file of 2×2 pixels, in implicit little-endian.
func dicomOf(photometric string, channels byte, pixels []byte, more ...element) (file []byte) {
	add := func(group, element uint16, value []byte) {
		file = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(file, group), element)
		file = append(binary.LittleEndian.AppendUint32(file, uint32(len(value))), value...)
	}
	add(8, 0x16, []byte("1\x00"))
	add(0x28, 2, []byte{channels, 0})
	add(0x28, 4, []byte(photometric))
	add(0x28, 0x10, []byte{2, 0})
	add(0x28, 0x11, []byte{2, 0})
	add(0x28, 0x100, []byte{8, 0})
	for _, e := range more {
		add(0x28, e.number, []byte(e.value))
	}
	add(0x7fe0, 0x10, pixels)
	return file
}

func samples(t testing.TB) map[string][]byte {
	m := quarters(200, 100)
	return map[string][]byte{
		"JPEG":          jpegOf(t, m),
		"large JPEG":    jpegOf(t, quarters(1202, 601)),
		"PNG":           encoded(t, func(w io.Writer) error { return png.Encode(w, m) }),
		"GIF":           encoded(t, func(w io.Writer) error { return gif.Encode(w, m, nil) }),
		"palette BMP":   encoded(t, func(w io.Writer) error { return bmp.Encode(w, m) }),
		"palette TIFF":  encoded(t, func(w io.Writer) error { return tiff.Encode(w, m, nil) }),
		"JPEG in a PDF": slices.Concat([]byte("%PDF-1.4\n"), jpegOf(t, m)),
	}
}

func TestColours(t *testing.T) {
	for name, file := range samples(t) {
		shows(t, name, file, image.Pt(64, 32), red, green, blue, white)
	}
	var ybr []byte
	for _, c := range []color.RGBA{red, green, blue, white} {
		y, cb, cr := color.RGBToYCbCr(c.R, c.G, c.B)
		ybr = append(ybr, y, cb, cr)
	}
	two := image.Pt(2, 2)
	shows(t, "YBR", dicomOf("YBR_FULL", 3, ybr), two, red, green, blue, white)
	shows(t, "YBR 4:2:2", dicomOf("YBR_FULL_422", 3, []byte{ybr[0], ybr[0], ybr[1], ybr[2], 0, 255, 128, 128}), two, red, red, black, white)
	shows(t, "MONOCHROME1", dicomOf("MONOCHROME1 ", 1, []byte{0, 255, 255, 0}), two, white, black, black, white)
	shows(t, "dark 16 bits", []byte("P5 2 1 65535\n\x01\x00\x02\x00"), image.Pt(2, 1), black, white)
	shows(t, "one line", []byte("P5 1000 1 255\n"+strings.Repeat("\xff", 1000)), image.Pt(64, 1), white)
	transparent := encoded(t, func(w io.Writer) error { return png.Encode(w, image.NewNRGBA(image.Rect(0, 0, 640, 100))) })
	shows(t, "transparent", transparent, image.Pt(64, 10), white)
}

// ImageMagick wrote these from quarters, and made the TIFFs half transparent.
func TestColoursOfAnotherEncoder(t *testing.T) {
	pale := func(c color.RGBA) color.RGBA { return color.RGBA{c.R/2 + 127, c.G/2 + 127, c.B/2 + 127, 255} }
	for name, want := range map[string][]color.RGBA{
		"lossy.webp":        {red, green, blue, white},
		"premultiplied.tif": {pale(red), pale(green), pale(blue), white},
		"cmyk-alpha.tif":    {pale(red), pale(green), pale(blue), white},
	} {
		file, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		shows(t, name, file, image.Pt(64, 32), want...)
	}
}

func TestOrientations(t *testing.T) {
	plain := jpegOf(t, quarters(200, 100))
	for orientation, want := range [][]color.RGBA{
		1: {red, green, blue, white}, 2: {green, red, white, blue}, 3: {white, blue, green, red}, 4: {blue, white, red, green},
		5: {red, blue, green, white}, 6: {blue, red, white, green}, 7: {white, green, blue, red}, 8: {green, white, red, blue},
		9: {red, green, blue, white},
	} {
		size := image.Pt(64, 32)
		if orientation >= 5 && orientation <= 8 {
			size = image.Pt(32, 64)
		}
		shows(t, fmt.Sprint("orientation ", orientation), withEXIF(plain, orientation), size, want...)
	}
}

func TestJPEGTakesLittleMemoryBeyondItsBytes(t *testing.T) {
	file := jpegOf(t, image.NewYCbCr(image.Rect(0, 0, 4000, 3000), image.YCbCrSubsampleRatio420))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Draw(container.InMemory(file), 480, 2<<20)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > 3<<20 {
		t.Errorf("12 megapixels took %d bytes: %v", used, err)
	}
}

func TestResultIsAsLargeAsMemoryAllows(t *testing.T) {
	file := jpegOf(t, image.NewGray(image.Rect(0, 0, 1200, 600)))
	for memory, want := range map[int64][2]int{Memory: {1200, 1200}, 2 << 20: {700, 1024}} {
		m, err := Draw(container.InMemory(file), 10_000, memory)
		if err != nil {
			t.Fatal(err)
		}
		if width := m.Rect.Dx(); width < want[0] || width > want[1] {
			t.Errorf("in %d bytes it is %d wide, want %v", memory, width, want)
		}
	}
}

func TestWhatIsNoPictureIsRefused(t *testing.T) {
	for _, file := range []string{"", "text", "P5 1000000 1000000 255\n", "GIF89a\xff\xff\xff\xff\x00\x00\x00", string(samples(t)["PNG"][:60])} {
		if _, err := Draw(container.InMemory([]byte(file)), 64, Memory); err == nil {
			t.Errorf("%q was drawn", file)
		}
	}
}

func FuzzDraw(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(file)
	}
	for _, page := range pdfPages(f) {
		f.Add(page.file)
	}
	for _, file := range refusedPDFs(f) {
		f.Add(file)
	}
	f.Add(dicomOf("YBR_FULL_422", 3, make([]byte, 8)))
	f.Fuzz(func(t *testing.T, file []byte) {
		Pages(container.InMemory(file), 4<<20)
		m, err := Draw(container.InMemory(file), 64, 4<<20)
		if err != nil && strings.Contains(err.Error(), codec.ErrInternal.Error()) || err == nil && max(m.Rect.Dx(), m.Rect.Dy()) > 64 {
			t.Errorf("too large, or %v", err)
		}
	})
}

func corpus(t testing.TB, pattern string) (files [][]byte) {
	if os.Getenv("EDGED_CORPUS") == "" {
		t.Skip("set EDGED_CORPUS")
	}
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("EDGED_CORPUS"), pattern))
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		t.Fatal("the corpus has no ", pattern)
	}
	return files
}

// psnr compares a picture with another, to whose size it is scaled.
func psnr(m image.Image, want *image.RGBA) float64 {
	got := image.NewRGBA(want.Rect)
	xdraw.CatmullRom.Scale(got, got.Rect, m, m.Bounds(), draw.Src, nil)
	var sum float64
	for i, level := range got.Pix {
		d := float64(level) - float64(want.Pix[i])
		sum += d * d
	}
	return 10 * math.Log10(255*255*float64(len(got.Pix)*3/4)/sum)
}

func TestCorpusJPEGsMatchTheStandardLibrary(t *testing.T) {
	for i, file := range corpus(t, "formats/jpeg/*.jpg") {
		full, err := jpeg.Decode(bytes.NewReader(file))
		if err != nil {
			continue
		}
		for _, side := range []int{40, 300} {
			src, err := open(container.InMemory(file), side, container.NewAllowance(Memory))
			if err != nil {
				t.Fatal(err)
			}
			src.orientation = 0
			if got := psnr(shrink(src, 40), shrink(fromImage(full), 40)); got < 20 {
				t.Errorf("file %d at %d: %.1f dB", i, side, got)
			}
		}
	}
}

// BenchmarkPreview sets a preview against the autoencoder's latents of the
// smallest picture that costs as much. Both are scored at 640 pixels.
func BenchmarkPreview(b *testing.B) {
	files := corpus(b, "sequences/bench/trap-peru-a/*.jpg")
	send := func(file []byte, fidelity codec.Fidelity) (cost int, _ image.Image) {
		var frames []codec.Frame
		result, err := codec.Encode(b.Context(), container.InMemory(file), codec.EncodeOptions{Quality: codec.Quality{Fidelity: fidelity}}, func(f codec.Frame) error {
			frames, cost = append(frames, codec.Frame{Kind: f.Kind, Data: bytes.Clone(f.Data)}), cost+len(f.Data)
			return nil
		})
		if err != nil {
			b.Fatal(err)
		}
		result.Close()
		m, _, _ := image.Decode(bytes.NewReader(encoded(b, func(w io.Writer) error {
			result, err := codec.Decode(b.Context(), w, func() (f codec.Frame, _ error) { f, frames = frames[0], frames[1:]; return f, nil }, codec.DecodeOptions{})
			if err == nil {
				result.Close()
			}
			return err
		})))
		return cost, m
	}
	for b.Loop() {
		sums := map[string]float64{}
		for _, file := range files {
			want, _ := Draw(container.InMemory(file), 640, Memory)
			preview, _, _ := Preview(container.InMemory(file), 0, 0, Memory)
			budget, m := send(preview, codec.Exact)
			sums["jpeg-bytes"] += float64(budget)
			sums["jpeg-dB"] += psnr(m, want)
			cost := 0
			for side := 352; cost < budget; side += 32 {
				small, _ := Draw(container.InMemory(file), side, Memory)
				cost, m = send(encoded(b, func(w io.Writer) error { return png.Encode(w, small) }), codec.Latent)
			}
			sums["latent-bytes"] += float64(cost)
			sums["latent-dB"] += psnr(m, want)
		}
		for unit, sum := range sums {
			b.ReportMetric(sum/float64(len(files)), unit)
		}
	}
}
