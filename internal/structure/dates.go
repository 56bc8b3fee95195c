package structure

import (
	"bytes"
	"cmp"
	"compress/flate"
	"io"
	"iter"
	"slices"
	"strings"
)

// A Date is the text with which a file says when its picture was made. It may be blank, or nonsense.
type Date struct {
	Text, Zone string
	DICOM      bool // otherwise EXIF
}

// Dates yields those in a file's EXIF or DICOM data, the nearest to the exposure first.
func Dates(file io.ReaderAt, size int64) iter.Seq[Date] {
	r := newReader(file, size)
	if r.has(128, "DICM") {
		return slices.Values(dicomDates(r))
	}
	if exif := exifOf(r); exif != nil {
		return slices.Values(exifDates(newReader(exif, exif.Size())))
	}
	return slices.Values([]Date(nil))
}

// EXIF returns a file from the start of its EXIF data, which are laid out as a TIFF, or nil.
func EXIF(file io.ReaderAt, size int64) *io.SectionReader { return exifOf(newReader(file, size)) }

func exifOf(r *reader) *io.SectionReader {
	at := findEXIF(r)
	if at < 0 {
		return nil
	}
	if r.has(at, exifMagic) {
		at += int64(len(exifMagic))
	}
	return io.NewSectionReader(r.file, at, r.size-at)
}

const (
	exifMagic = "Exif\x00\x00"
	// Dates lie near a file's start. These bound the work on a file that has none.
	maxSteps, maxHead = 4096, 256 << 10
)

// findEXIF returns where a file's EXIF data are, or -1.
func findEXIF(r *reader) int64 {
	switch {
	case r.has(0, "II"), r.has(0, "MM"):
		return 0
	case r.has(0, jpegMagic), r.has(1, jpegMagic):
		for at, n := r.find(2, 0xff), 0; n < maxSteps && r.big(at, 1) == 0xff && r.big(at+1, 1) != 0xda; n++ {
			if r.big(at+1, 1) == 0xff { // padding
				at++
			} else if r.has(at+4, exifMagic) {
				return at + 4
			} else {
				at += 2 + r.big(at+2, 2)
			}
		}
	case r.has(0, "\x89PNG"):
		for at, n := int64(8), 0; n < maxSteps && r.holds(at, 8); at, n = at+12+r.big(at, 4), n+1 {
			if r.has(at+4, "eXIf") {
				return at + 8
			}
		}
	case r.has(0, "RIFF") && r.has(8, "WEBP"):
		for at, n := int64(12), 0; n < maxSteps && r.holds(at, 8); at, n = at+8+(r.little(at+4, 4)+1)&^1, n+1 {
			if r.has(at, "EXIF") {
				return at + 8
			}
		}
	case r.has(4, "ftyp"): // HEIC and AVIF, whose writers put the data before the picture as a rule
		for at := range min(r.size, maxHead) {
			// They follow their name, or the offset 0 that stands for its absence.
			if (r.has(at, "MM\x00*") || r.has(at, "II*\x00")) && (r.has(at-6, exifMagic) || r.has(at-4, "\x00\x00\x00\x00")) {
				return at
			}
		}
	}
	return -1
}

func exifDates(r *reader) []Date {
	const (
		modified, original, digitized             = 0x0132, 0x9003, 0x9004
		modifiedZone, originalZone, digitizedZone = 0x9010, 0x9011, 0x9012
		exifDirectory                             = 0x8769
	)
	t := newTIFFReader(r)
	fields, _ := t.directory(t.get(t.word, t.word))
	exif, _ := t.directory(t.get(fields[exifDirectory].at, fields[exifDirectory].size))
	text := func(tag int64) string {
		f := cmp.Or(exif[tag], fields[tag])
		length := min(f.count, 32)
		value, _, _ := strings.Cut(string(r.before(f.at+length, int(length))), "\x00")
		return value
	}
	return []Date{
		{Text: text(original), Zone: text(originalZone)}, {Text: text(digitized), Zone: text(digitizedZone)},
		{Text: text(modified), Zone: text(modifiedZone)},
	}
}

func dicomDates(r *reader) []Date {
	const (
		study, acquisition, series, content = 0x0008_0020, 0x0008_0022, 0x0008_0021, 0x0008_0023
		toTime                              = 0x10 // from the tag of a date to that of its time of day
		acquisitionDateTime, zone           = 0x0008_002a, 0x0008_0201
	)
	values := map[int64]string{}
	note := func(tag int64, value string) {
		if tag <= zone {
			values[tag] = value
		}
	}
	walkDICOM(r, 132, note, func(r *reader, at int64) Shape {
		head, _ := io.ReadAll(io.LimitReader(flate.NewReader(io.NewSectionReader(r.file, at, r.size-at)), maxHead))
		return walkDICOM(newReader(bytes.NewReader(head), int64(len(head))), 0, note, func(*reader, int64) Shape { return Shape{} })
	})
	both := Date{values[acquisitionDateTime], values[zone], true}
	if i := strings.IndexAny(both.Text, "+-"); i >= 0 {
		both.Text, both.Zone = both.Text[:i], both.Text[i:]
	}
	dates, days := []Date{both}, []Date(nil)
	for _, tag := range []int64{acquisition, content, series, study} {
		if day, clock := values[tag], values[tag+toTime]; clock == "" {
			days = append(days, Date{day, values[zone], true})
		} else if day != "" {
			dates = append(dates, Date{day + clock, values[zone], true})
		}
	}
	return append(dates, days...)
}
