package taken

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"image"
	"image/jpeg"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

func of(file []byte) string {
	text, _ := Of(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), time.Time{}).MarshalText()
	return string(text)
}

func stamped(t testing.TB, text string) []byte {
	t.Helper()
	var plain bytes.Buffer
	when, err := Parse(text)
	if err != nil || jpeg.Encode(&plain, image.NewGray(image.Rect(0, 0, 8, 8)), nil) != nil {
		t.Fatal(err)
	}
	return when.Stamp(plain.Bytes())
}

// dicom returns a file with elements of group 8, as pairs of a number and a text.
func dicom(syntax string, elements ...any) []byte {
	element := func(group, number int, value string, explicit bool) []byte {
		b := binary.LittleEndian.AppendUint32(nil, uint32(number<<16|group))
		if explicit {
			return append(binary.LittleEndian.AppendUint16(append(b, "LO"...), uint16(len(value))), value...)
		}
		return append(binary.LittleEndian.AppendUint32(b, uint32(len(value))), value...)
	}
	var set []byte
	for pair := range slices.Chunk(elements, 2) {
		set = append(set, element(8, pair[0].(int), pair[1].(string), syntax != "")...)
	}
	if syntax == ".1.99" {
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, 1)
		_, _ = w.Write(set)
		w.Close()
		set = packed.Bytes()
	}
	return slices.Concat(make([]byte, 128), []byte("DICM"), element(2, 0x10, "1.2.840.10008.1.2"+syntax, true), set)
}

func samples(t testing.TB) map[string][][]byte {
	photo := stamped(t, "2026-05-01 18:30:07")
	exif := photo[12 : 4+binary.BigEndian.Uint16(photo[4:])]
	be, le := binary.BigEndian.AppendUint32(nil, uint32(len(exif))), binary.LittleEndian.AppendUint32(nil, uint32(len(exif)))
	return map[string][][]byte{
		"exif 2026-05-01T18:30:07": {
			photo, exif,
			slices.Concat(photo[:2], []byte("\xff\xe0\x00\x04ab\xff"), photo[2:]),
			bytes.Replace(photo, []byte("2026:05:01"), []byte("2026/05/01"), 1),
			slices.Concat([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x01IHDR.crc."), be, []byte("eXIf"), exif),
			slices.Concat([]byte("RIFF....WEBPVP8X\x01\x00\x00\x00..EXIF"), le, exif),
			slices.Concat([]byte("....ftypavif....mdat\x00\x00\x00\x00"), exif),
			slices.Concat([]byte("....ftypheic....Exif....Exif\x00\x00"), exif),
		},
		"exif 2026-05-01T18:30:07-03:30": {stamped(t, "2026-05-01T18:30:07-03:30")},
		"dicom 2026-05-01T18:30:07": {
			dicom("", 0x20, "20200101", 0x23, "20260501", 0x30, "010101", 0x33, "183007.25 "),
			dicom(".1", 0x20, "2026.05.01", 0x22, "20200101", 0x30, "18:30:07"),
			dicom(".1.99", 0x22, "20260501", 0x32, "183007"),
		},
		"dicom 2026-05-01T18:30:00+02:00": {dicom(".1", 0x2a, "202605011830+0200"), dicom("", 0x21, "20260501", 0x31, "1830", 0x201, "+0200 ")},
		"dicom 2026-05-01T00:00:00":       {dicom("", 0x20, "20260501", 0x33, "1830")},
		"": {
			nil, []byte("text"), photo[:40], dicom(".1", 0x20, "", 0x30, "1830"),
			bytes.Replace(photo, []byte("2026:05:01"), []byte("0000:00:00"), 1),
			bytes.Replace(photo, []byte("2026:05:01 18:30:07"), []byte("    :  :     :  :  "), 1),
		},
	}
}

func TestTimesAreReadAsTheyWereWritten(t *testing.T) {
	for want, files := range samples(t) {
		for i, file := range files {
			if got := of(file); got != want {
				t.Errorf("file %d has %q, want %q", i, got, want)
			}
		}
	}
	modified := time.Unix(1e9, 5)
	if got := Of(io.NewSectionReader(strings.NewReader("text"), 0, 4), modified); got.Source != File || got.String() != modified.Format(time.RFC3339) {
		t.Errorf("a file without a date has %s %s", got.Source, got)
	}
	if _, err := jpeg.Decode(bytes.NewReader(stamped(t, "2026-05-01T18:30:07Z"))); err != nil {
		t.Errorf("a stamped JPEG: %v", err)
	}
}

func TestAnEndTakesInAllThatItNames(t *testing.T) {
	for text, want := range map[string]string{
		"2026-12-31": "2027-01-01T00:00:00", "2026-05-01 18:30": "2026-05-01T18:31:00", "2026-05-01T18:30:07.5Z": "2026-05-01T18:30:08Z",
		"yesterday": "", "2026-02-30": "", "": "",
	} {
		if got, err := ParseEnd(text); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q ends at %q (%v), want %q", text, got, err, want)
		}
	}
}

func FuzzOf(f *testing.F) {
	for _, files := range samples(f) {
		for _, file := range files {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		var stored Time
		text := of(file)
		_ = stored.UnmarshalText([]byte(text))
		if again, _ := stored.MarshalText(); string(again) != text {
			t.Errorf("%q is stored as %q", text, again)
		}
	})
}
