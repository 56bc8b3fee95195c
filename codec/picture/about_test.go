package picture

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"os"
	"slices"
	"testing"

	"github.com/edged/edged/codec/container"
)

var le, be = binary.LittleEndian, binary.BigEndian

func exifOf(orientation int) []byte {
	return fmt.Appendf(nil, "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00%c\x00\x00\x00\x00\x00\x00\x00", orientation)
}

func withEXIF(jpeg []byte, orientation int) []byte {
	exif := append([]byte("Exif\x00\x00"), exifOf(orientation)...)
	return slices.Concat(jpeg[:2], []byte{0xff, 0xe1, 0, byte(2 + len(exif))}, exif, jpeg[2:])
}

func TestOrientationInChunks(t *testing.T) {
	png, exif := samples(t)["PNG"], exifOf(6)
	chunk := append([]byte("eXIf"), exif...)
	chunk = slices.Concat(be.AppendUint32(nil, uint32(len(exif))), chunk, be.AppendUint32(nil, crc32.ChecksumIEEE(chunk)))
	webp, err := os.ReadFile("testdata/lossy.webp")
	if err != nil {
		t.Fatal(err)
	}
	inWebP := func(exif []byte) []byte {
		body := slices.Concat(webp[8:], []byte("EXIF"), le.AppendUint32(nil, uint32(len(exif))), exif)
		return append(le.AppendUint32([]byte("RIFF"), uint32(len(body))), body...)
	}
	const header, end = 33, 12
	for name, file := range map[string][]byte{
		"PNG":                   slices.Concat(png[:header], chunk, png[header:]),
		"PNG, after its pixels": slices.Concat(png[:len(png)-end], chunk, png[len(png)-end:]),
		"WebP":                  inWebP(exif),
		"WebP, with a label":    inWebP(append([]byte("Exif\x00\x00"), exif...)),
	} {
		shows(t, name, file, image.Pt(32, 64), blue, red, white, green)
		if !Turned(container.InMemory(file)) {
			t.Errorf("%s is not said to be turned", name)
		}
	}
	if Turned(container.InMemory(png)) || Turned(container.InMemory(webp)) {
		t.Error("a file without EXIF data is said to be turned")
	}
}

// A tiffPage is 8×8 pixels, of which the top left quarter is black.
type tiffPage struct{ kind, orientation, across, down uint32 }

func tiffOf(pages ...tiffPage) []byte {
	file := []byte("II*\x00\x10\x00\x00\x00\x0f\x0f\x0f\x0f\xff\xff\xff\xff")
	for i, p := range pages {
		const short, long, fraction, count = 3, 4, 5, 9
		end := uint32(len(file) + 2 + 12*count + 4)
		file = le.AppendUint16(file, count)
		for _, f := range [count][3]uint32{
			{254, long, p.kind}, {256, long, 8}, {257, long, 8}, {262, short, 1}, {273, long, 8},
			{274, short, p.orientation}, {279, long, 8}, {282, fraction, end}, {283, fraction, end + 8},
		} {
			file = le.AppendUint32(le.AppendUint32(le.AppendUint32(file, f[0]|f[1]<<16), 1), f[2])
		}
		next := end + 16
		if i == len(pages)-1 {
			next = 0
		}
		file, _ = binary.Append(file, le, []uint32{next, p.across, 1, 10 * p.down, 10})
	}
	return file
}

func TestOblongPixels(t *testing.T) {
	corner := []color.RGBA{black, white, white, white}
	shows(t, "a standard fax", tiffOf(tiffPage{0, 1, 204, 98}), image.Pt(8, 17), corner...)
	shows(t, "a superfine fax", tiffOf(tiffPage{0, 1, 204, 391}), image.Pt(15, 8), corner...)
	shows(t, "a turned fax", tiffOf(tiffPage{0, 6, 200, 100}), image.Pt(16, 8), white, black, white, white)
	for _, down := range []uint32{0, 1, 300} {
		shows(t, fmt.Sprint("300 by ", down), tiffOf(tiffPage{0, 1, 300, down}), image.Pt(8, 8), corner...)
	}
	for _, e := range []element{{0x30, `0.5\0.25`}, {0x34, `2\1 `}} {
		shows(t, "DICOM of "+e.value, dicomOf("MONOCHROME2 ", 1, []byte{0, 255, 255, 255}, e), image.Pt(2, 4), corner...)
	}
}

func TestPages(t *testing.T) {
	pdfs := pdfPages(t)
	for name, c := range map[string]struct {
		file []byte
		want int
	}{
		"nothing":                 {nil, 1},
		"JPEG":                    {samples(t)["JPEG"], 1},
		"PDF without pages":       {samples(t)["JPEG in a PDF"], 1},
		"PDF":                     {pdfs["first page comes last"].file, 2},
		"TIFF":                    {tiffOf(tiffPage{kind: 2}, tiffPage{kind: 2}, tiffPage{kind: 2}), 3},
		"TIFF with its thumbnail": {tiffOf(tiffPage{}, tiffPage{kind: 1}), 1},
		"DICOM":                   {dicomOf("MONOCHROME2 ", 1, make([]byte, 48), element{8, "12"}), 12},
	} {
		if got := Pages(container.InMemory(c.file), Memory); got != c.want {
			t.Errorf("%s has %d pages, want %d", name, got, c.want)
		}
	}
}
