package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/ascii85"
	"fmt"
	"image"
	"image/color"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
)

var black = color.RGBA{A: 255}

func deflated(plain string) string {
	var b bytes.Buffer
	z := zlib.NewWriter(&b)
	_, _ = io.WriteString(z, plain)
	_ = z.Close()
	return b.String()
}

func pdfStream(entries, data string) string {
	return fmt.Sprintf("<<%s/Length %d>>\nstream\n%s\nendstream", entries, len(data), data)
}

// pdfImage is an image of 64×32.
func pdfImage(entries, data string) string {
	return pdfStream("/Subtype/Image/Width 64/Height 32"+entries, data)
}

// pdfOf numbers objects from 1, which is the catalog.
func pdfOf(objects ...string) []byte {
	file := []byte("%PDF-1.5\n")
	for i, object := range objects {
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return append(file, "trailer<</Root 1 0 R>>\n%%EOF\n"...)
}

const fillPage = "200 0 0 100 0 0 cm /A Do"

// onePage is a page of 200×100. Its content knows the objects, which count from 5, as /A and /B.
func onePage(entries, content string, objects ...string) []byte {
	return pdfOf(append([]string{
		"<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 200.0 100]>>",
		"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</XObject<</A 5 0 R/B 6 0 R>>>>" + entries + ">>",
		pdfStream("/Filter/FlateDecode", deflated(content)),
	}, objects...)...)
}

// quartered returns 32 rows. Each is a prefix, and then so many repeats of the bytes of its two quarters.
func quartered(prefix string, repeats int, quarters ...string) (rows string) {
	for half := range slices.Chunk(quarters, 2) {
		rows += strings.Repeat(prefix+strings.Repeat(half[0], repeats)+strings.Repeat(half[1], repeats), 16)
	}
	return rows
}

type pdfPage struct {
	file []byte
	size image.Point
	want []color.RGBA
}

func pdfPages(t testing.TB) map[string]pdfPage {
	const (
		grey, rgb, flate = "/ColorSpace/DeviceGray", "/ColorSpace/DeviceRGB/BitsPerComponent 8", "/Filter/FlateDecode"
		bit, fax         = grey + "/BitsPerComponent 1", "/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 64"
		table            = "\xdc\x14\x14\x14\xc8\x14\x14\x14\xdc\xff\xff\xff"
	)
	jpegFile := jpegOf(t, quarters(64, 32))
	photo, turnedJPEG := pdfImage(rgb+"/Filter/DCTDecode", string(jpegFile)), string(withEXIF(jpegFile, 6))
	bits, indices := quartered("", 4, "\x00", "\xff", "\xff", "\xff"), quartered("", 8, "\x00", "\x55", "\xaa", "\xff")
	colours := quartered("", 32, table[:3], table[3:6], table[6:9], table[9:])
	whiteFax := strings.Repeat("\xff", 4) // each row is as the white one above it
	text85 := make([]byte, ascii85.MaxEncodedLen(len(jpegFile)))
	text85 = text85[:ascii85.Encode(text85, jpegFile)]

	lying, standing := image.Pt(64, 32), image.Pt(32, 64)
	plain, corner, inverse := []color.RGBA{red, green, blue, white}, []color.RGBA{black, white, white, white}, []color.RGBA{white, black, black, black}
	page := func(want []color.RGBA, objects ...string) pdfPage {
		return pdfPage{onePage("", fillPage, objects...), lying, want}
	}
	packed := []string{"<</Type/Catalog/Pages 8 0 R>> ", "<</Type/Pages/Kids[9 0 R]/Count 1>> "}
	index := fmt.Sprintf("7 0 8 %d 9 %d ", len(packed[0]), len(packed[0]+packed[1]))
	return map[string]pdfPage{
		"plain":              page(plain, photo),
		"rotated by 90":      {onePage("/Rotate 90", fillPage, photo), standing, []color.RGBA{blue, red, white, green}},
		"rotated by 180":     {onePage("/Rotate 180", fillPage, photo), lying, []color.RGBA{white, blue, green, red}},
		"rotated by -90":     {onePage("/Rotate -90", fillPage, photo), standing, []color.RGBA{green, white, red, blue}},
		"placed upside down": {onePage("", "200 0 0 -100 0 100 cm /A Do", photo), lying, []color.RGBA{blue, white, red, green}},
		"placed on its side": {onePage("/MediaBox[0 0 100 200]", "1 0 0 1 100 0 cm 0 200 -100 0 0 0 cm /A Do", photo), standing, []color.RGBA{green, white, red, blue}},
		"oblong pixels":      {onePage("/MediaBox[0 0 100 100]", "100 0 0 100 0 0 cm /A Do", photo), image.Pt(64, 64), plain},
		"cropped":            {onePage("/CropBox[100 50 200 100]", fillPage, photo), image.Pt(32, 16), []color.RGBA{green, green, green, green}},
		"EXIF is ignored":    page(plain, pdfImage(rgb+"/Filter/DCTDecode", turnedJPEG)),
		"in a form":          {onePage("", "/B Do", photo, pdfStream("/Subtype/Form/BBox[0 0 1 1]/Matrix[200 0 0 100 0 0]", "/A Do")), lying, plain},
		"in two strips": {
			onePage("", "q 200 0 0 50 0 50 cm /A Do Q BT (Q /A Do) Tj ET 200 0 0 50 0 0 cm /B Do", pdfImage(rgb, strings.Repeat(table[:3], 64*32)), pdfImage(rgb, strings.Repeat(table[6:9], 64*32))),
			lying, []color.RGBA{red, red, blue, blue},
		},

		"one bit":             page(corner, pdfImage(bit+flate, deflated(bits))),
		"one bit, inverted":   page(inverse, pdfImage(bit+"/Decode[1 0]", bits)),
		"one bit, predicted":  page(corner, pdfImage(bit+flate+"/DecodeParms<</Predictor 15/Columns 64/BitsPerComponent 1>>", deflated(quartered("\x00", 4, "\x00", "\xff", "\xff", "\xff")))),
		"fax":                 page([]color.RGBA{white}, pdfImage(bit+fax+">>", whiteFax)),
		"fax, black is 1":     page([]color.RGBA{black}, pdfImage(bit+fax+"/BlackIs1 true>>", whiteFax)),
		"fax, inverted twice": page([]color.RGBA{white}, pdfImage(bit+"/Decode[1 0]"+fax+"/BlackIs1 true>>", whiteFax)),
		"RGB":                 page(plain, pdfImage(rgb+flate, deflated(colours))),
		"CMYK":                page(inverse, pdfImage("/ColorSpace/DeviceCMYK/BitsPerComponent 8", quartered("", 32, "\x00\x00\x00\x00", "\xff\xff\xff\xff", "\xff\xff\xff\xff", "\xff\xff\xff\xff"))),
		"one ink":             page(inverse, pdfImage("/ColorSpace[/Separation/Black/DeviceGray<</FunctionType 2/Domain[0 1]/C0[1]/C1[0]/N 1>>]/BitsPerComponent 1", bits)),
		"inverted JPEG":       page([]color.RGBA{{35, 235, 235, 255}}, pdfImage(rgb+"/Decode[1 0 1 0 1 0]/Filter/DCTDecode", string(jpegFile))),
		"JPEG as text":        page(plain, pdfImage(rgb+"/Filter[/ASCII85Decode/DCTDecode]", string(text85)+"~>")),
		"samples as text":     page(plain, pdfImage(rgb+"/Filter/ASCIIHexDecode", fmt.Sprintf("% x>", colours))),
		"palette in digits":   page(plain, pdfImage(fmt.Sprintf("/ColorSpace[/Indexed/DeviceRGB 3<% x>]/BitsPerComponent 2", table), indices)),
		"palette in escapes":  page(plain, pdfImage(`/ColorSpace[/Indexed/DeviceRGB 3(\334\24\024\24\310\24\24\24\334`+table[9:]+")]/BitsPerComponent 2", indices)),
		"palette in a stream": page(plain, pdfImage("/ColorSpace[/Indexed/DeviceRGB 3 6 0 R]/BitsPerComponent 2", indices), pdfStream(flate, deflated(table))),

		"stencil over a photo": {onePage("", fillPage+" .08 .08 .86 rg /B Do", photo, pdfImage("/ImageMask true", bits)), lying, []color.RGBA{blue, green, blue, white}},
		"masked":               page([]color.RGBA{red, white, white, white}, pdfImage(rgb+"/Mask 6 0 R", colours), pdfImage("/ImageMask true", bits)),
		"softly masked":        page([]color.RGBA{white, green, blue, white}, pdfImage(rgb+"/SMask 6 0 R", colours), pdfImage(bit, bits)),

		"first page comes last": {pdfOf(
			"<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[4 0 R 3 0 R]/Count 2/Rotate 180/MediaBox[0 0 200 100]>>",
			"<</Type/Page/Parent 2 0 R/Contents 5 0 R/Resources<</XObject<</A 6 0 R>>>>>>",
			"<</Type/Page/Parent 2 0 R/Contents[5 0 R]/Resources<</XObject<</A 7 0 R>>>>>>",
			pdfStream("", fillPage), photo, pdfImage(bit, bits),
		), lying, []color.RGBA{white, white, white, black}},
		"in an object stream": {pdfOf(pdfStream("", fillPage), photo, pdfStream(fmt.Sprint("/Type/ObjStm/N 3/First ", len(index), flate),
			deflated(index+packed[0]+packed[1]+"<</Type/Page/Rotate 180/MediaBox[0 0 200 100]/Contents 1 0 R/Resources<</XObject<</A 2 0 R>>>>>>")),
		), lying, []color.RGBA{white, blue, green, red}},
	}
}

func TestPDFPages(t *testing.T) {
	for name, page := range pdfPages(t) {
		shows(t, name, page.file, page.size, page.want...)
	}
}

func TestLongPDFTakesLittleMemory(t *testing.T) {
	photo := pdfImage("/ColorSpace/DeviceRGB/Filter/DCTDecode", string(jpegOf(t, quarters(64, 32))))
	file := onePage("/Rotate 90", fillPage, pdfStream("", strings.Repeat("x", 4<<20)), photo)
	file = bytes.Replace(file, []byte("/A 5 0 R"), []byte("/A 6 0 R"), 1)
	if m, err := Draw(container.InMemory(file), 64, 1<<20); err != nil || m.Rect.Dx() != 32 {
		t.Errorf("not upright, or %v", err)
	}
}

func refusedPDFs(t testing.TB) map[string][]byte {
	photo := pdfImage("/ColorSpace/DeviceRGB/Filter/DCTDecode", string(jpegOf(t, quarters(64, 32))))
	return map[string][]byte{
		"text in an unknown coding":  onePage("", fillPage+" /B Do", photo, pdfImage("/ImageMask true/Filter/JBIG2Decode", "?")),
		"painted over and over":      onePage("", fillPage+strings.Repeat(" /A Do", 100), photo),
		"a form that draws itself":   onePage("", "/A Do", pdfStream("/Subtype/Form", strings.Repeat("/A Do ", 1000))),
		"forms that draw each other": onePage("", "/A Do", pdfStream("/Subtype/Form", "/B Do /B Do /B Do"), pdfStream("/Subtype/Form", "/A Do /A Do /A Do")),
	}
}

func TestPDFPagesThatCannotBeDrawnAreRefused(t *testing.T) {
	for name, file := range refusedPDFs(t) {
		if _, err := Draw(container.InMemory(file), 64, Memory); err == nil {
			t.Errorf("%s was drawn", name)
		}
	}
}
