package structure_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/edged/edged/internal/structure"
)

func shapeOf(t testing.TB, content string) structure.Shape {
	t.Helper()
	shape, err := structure.Of(strings.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

func le16(n int) string { return string(binary.LittleEndian.AppendUint16(nil, uint16(n))) }
func le32(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
func le64(n int) string { return le32(n) + le32(0) }

func box(name, body string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(8+len(body)))) + name + body
}

func encoded(t testing.TB, encode func(io.Writer, image.Image) error) string {
	picture := image.NewGray(image.Rect(0, 0, 24, 16))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	var b strings.Builder
	if err := encode(&b, picture); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// tiffOf puts each directory before its strip, as a scanner that streams does.
func tiffOf(pages int) string {
	file := "II*\x00" + le32(8)
	for page := range pages {
		strip, next := len(file)+30, len(file)+30+len(data)
		if page == pages-1 {
			next = 0
		}
		file += le16(2) + le16(273) + le16(4) + le32(1) + le32(strip) + le16(279) + le16(4) + le32(1) + le32(len(data)) + le32(next) + data
	}
	return file
}

func dicomOf(syntax, elements string) string {
	return strings.Repeat("\x00", 128) + "DICM" + le16(2) + le16(0x10) + "UI" + le16(len(syntax)) + syntax + elements
}

var data = strings.Repeat("data", 25)

type sample struct {
	content string
	want    structure.Shape
}

func samples(t testing.TB) map[string]sample {
	photo := encoded(t, func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) })
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	w, err := z.Create("a")
	if err == nil {
		_, err = io.WriteString(w, data)
	}
	if err := errors.Join(err, z.SetComment("comment"), z.Close()); err != nil {
		t.Fatal(err)
	}
	var header string
	for _, card := range []string{"SIMPLE  = T", "BITPIX  = -32 / floats", "NAXIS   = 2", "NAXIS1  = 5", "NAXIS2  = 5", "END"} {
		header += fmt.Sprintf("%-80s", card)
	}
	rows, pixels := le16(0x28)+le16(0x10), le16(0x7fe0)+le16(0x10)
	item, end := le16(0xfffe)+le16(0xe000), le16(0xfffe)+le16(0xe0dd)+le32(0)
	document := "%PDF-1.4\n1 0 obj\n" + data + "\nendobj\n%%EOF"
	closed, one := structure.Shape{Kind: structure.Closed}, structure.Shape{Kind: structure.Extensible, Extent: 1}
	paged := func(n int) structure.Shape { return structure.Shape{Kind: structure.Paged, Extent: int64(n)} }
	return map[string]sample{
		"JPEG":                  {photo, structure.Shape{Kind: structure.Closed, Extent: 1}},
		"JPEG with a thumbnail": {"\xff\xd8\xff\xe1\x00\x06\xff\xd8\xff\xd9" + photo[2:], structure.Shape{Kind: structure.Closed, Extent: 1}},
		"PNG":                   {encoded(t, png.Encode), closed},
		"GIF":                   {encoded(t, func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) }), closed},
		"BMP":                   {encoded(t, bmp.Encode), closed},
		"TIFF":                  {encoded(t, func(w io.Writer, m image.Image) error { return tiff.Encode(w, m, nil) }), paged(1)},
		"TIFF of three pages":   {tiffOf(3), paged(3)},
		"BigTIFF": {"II+\x00" + le32(8) + le64(16) + le64(2) + le16(324) + le16(16) + le64(1) + le64(72) +
			le16(325) + le16(16) + le64(1) + le64(len(data)) + le64(0) + data, paged(1)},
		"PDF":            {document, paged(len(document))},
		"linearized PDF": {"%PDF-1.4\n<</Linearized 1/L 50/N 1>>\n%%EOF\n...%%EOF", paged(50)},
		"PGM":            {"P5\n# a comment\n10 5\n65535\n" + data, one},
		"PBM":            {"P4 75 10\n" + data, one},
		"plain PPM":      {"P3 1 2 255\n10 20 30\n40 50 6", one},
		"PAM":            {"P7\nWIDTH 5\nHEIGHT 5\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n" + data, one},
		"WebP":           {"RIFF" + le32(104) + "WEBP" + data, closed},
		"AVI":            {"RIFF" + le32(104) + "AVI " + data, structure.Shape{Kind: structure.Extensible, Extent: 112}},
		"HEIC":           {box("ftyp", "heic") + box("meta", data) + box("mdat", data), closed},
		"MP4":            {box("ftyp", "isom") + box("mdat", data) + box("moov", data), structure.Shape{Kind: structure.Extensible, Extent: 3}},
		"ZIP":            {archive.String(), one},
		"FITS":           {fmt.Sprintf("%-2880s", header) + data, one},
		"implicit DICOM": {dicomOf("1.2.840.10008.1.2\x00", rows+le32(2)+le16(10)+pixels+le32(len(data))+data), one},
		"encapsulated DICOM": {dicomOf("1.2.840.10008.1.2.4.50", rows+"US"+le16(2)+le16(10)+
			pixels+"OB\x00\x00"+le32(-1)+item+le32(0)+item+le32(len(data))+data+end), one},
	}
}

func TestWholeFilesAreWholeAndNoPartOfOneIs(t *testing.T) {
	for name, s := range samples(t) {
		if got := shapeOf(t, s.content); got.Kind != s.want.Kind || got.Extent != s.want.Extent {
			t.Errorf("%s is %+v, want %+v", name, got, s.want)
		}
		first := 1 // of the cuts that can be told
		if strings.Contains(name, "DICOM") {
			first = 132
		} else if s.content[4:8] == "ftyp" {
			first = 8
		}
		for n := first; n < len(s.content); n++ {
			if got := shapeOf(t, s.content[:n]); got.Kind != structure.Unfinished {
				t.Errorf("%d of the %d bytes of %s are %+v", n, len(s.content), name, got)
				break
			}
		}
	}
}

func TestWhatFollowsAnImage(t *testing.T) {
	all := samples(t)
	photo, zeros := all["JPEG"].content, strings.Repeat("\x00", 40_000)
	for name, c := range map[string]struct {
		content string
		want    structure.Kind
	}{
		"nothing at all":        {"", structure.Blank},
		"zeros alone":           {zeros, structure.Blank},
		"text":                  {"Pears and BMWs\n", structure.Unknown},
		"padding":               {photo + zeros, structure.Closed},
		"a video":               {photo + all["MP4"].content, structure.Extensible},
		"half of a second JPEG": {photo + photo[:300], structure.Unfinished},
		"half of a second PGM":  {all["PGM"].content + all["PGM"].content[:50], structure.Unfinished},
		"half of a PDF's page":  {all["PDF"].content + "\n2 0 obj\n", structure.Unfinished},
		"room for a JPEG":       {photo[:300] + zeros, structure.Unfinished},
		"room for a PNG":        {all["PNG"].content[:100] + zeros, structure.Unfinished},
		"room for a PGM":        {"P5 200 200 255\nrow" + zeros, structure.Paged},
	} {
		if got := shapeOf(t, c.content); got.Kind != c.want {
			t.Errorf("%s: %+v, want kind %d", name, got, c.want)
		}
	}
}

func TestCorpusFilesAreWholeAndTheirHalvesAreNot(t *testing.T) {
	corpus := os.Getenv("EDGED_CORPUS")
	if corpus == "" {
		t.Skip("EDGED_CORPUS is not set")
	}
	for _, set := range []string{"formats", "devices"} {
		err := filepath.WalkDir(filepath.Join(corpus, set), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.Ext(path) == ".tsv" {
				return err
			}
			content, err := os.ReadFile(path)
			cut := strings.HasSuffix(path, "-lost.jpg") || strings.HasSuffix(path, "no-end-mark.jpg")
			if got := shapeOf(t, string(content)); got.Whole() == cut && !strings.Contains(path, "invalid") {
				t.Errorf("%s is %+v", path, got)
			}
			if got := shapeOf(t, string(content[:len(content)/2])); got.Whole() && !strings.Contains(path, "mjpeg-frame") { // it is mostly padding
				t.Errorf("half of %s is %+v", path, got)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzOf(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.content)
	}
	f.Add("II*\x00" + le32(8) + le16(1) + le16(330) + le16(4) + le32(1) + le32(8) + le32(8)) // a loop
	f.Fuzz(func(t *testing.T, content string) {
		if blank := strings.Trim(content, "\x00") == ""; blank != (shapeOf(t, content).Kind == structure.Blank) {
			t.Errorf("blank is %v, but the shape says otherwise", blank)
		}
	})
}
