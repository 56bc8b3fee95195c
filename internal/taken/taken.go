// Package taken says when a picture was taken, in the words of its camera.
// Such a time sorts and finds what a person looks at, and decides nothing else.
package taken

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/edged/edged/internal/structure"
)

// Where a time comes from. These names are stored and sent.
const (
	EXIF  = "exif"
	DICOM = "dicom"
	File  = "file" // its modification time
)

// A Time is what a clock showed, to the second. Many cameras know no zone.
type Time struct {
	Source string // empty for a time that a person gave
	clock  time.Time
	zoned  bool // otherwise clock is in UTC, which stands for no zone
}

const (
	withoutZone = "2006-01-02T15:04:05"
	withZone    = time.RFC3339
)

// Of returns the time in a file's EXIF or DICOM data, or else modified.
func Of(file *io.SectionReader, modified time.Time) Time {
	for date := range structure.Dates(file, file.Size()) {
		if t, ok := fromDate(date); ok {
			return t
		}
	}
	return OfFile(modified.Local())
}

// OfFile returns a modification time in its own zone, or the zero Time if that is not known.
func OfFile(modified time.Time) Time {
	if modified.Year() < 1902 || modified.Year() > 2261 {
		return Time{}
	}
	t, _ := Parse(modified.Format(withZone)) // which has whole seconds, and a zone of whole minutes
	t.Source = File
	return t
}

// fromDate reads the digits alone, since cameras part them in many ways.
func fromDate(d structure.Date) (t Time, ok bool) {
	const layout = "20060102150405"
	digits := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, d.Text)
	t.Source = EXIF
	if d.DICOM {
		t.Source = DICOM
	}
	if len(digits) < len("20060102") {
		return t, false
	}
	digits = (digits + "000000")[:len(layout)] // DICOM may leave out the seconds, or more
	clock, err := time.Parse(layout+"-0700", digits+strings.ReplaceAll(d.Zone, ":", ""))
	if t.zoned = err == nil; !t.zoned {
		clock, err = time.Parse(layout, digits)
	}
	t.clock = clock
	return t, err == nil && clock.Year() >= 1800
}

// Parse reads a day, or a day and a time of day with or without a zone.
func Parse(text string) (Time, error) {
	t, _, err := parse(text)
	return t, err
}

// ParseEnd is Parse, but returns the first time after the day, minute or second that the text names.
func ParseEnd(text string) (Time, error) {
	t, length, err := parse(text)
	t.clock = t.clock.Add(length)
	return t, err
}

func parse(text string) (t Time, length time.Duration, err error) {
	layouts := map[string]time.Duration{time.DateOnly: 24 * time.Hour, "2006-01-02T15:04": time.Minute, withoutZone: time.Second}
	for layout, length := range layouts {
		for _, zone := range []string{"", "Z07:00"} {
			if clock, err := time.Parse(layout+zone, strings.Replace(text, " ", "T", 1)); err == nil {
				return Time{clock: clock.Truncate(time.Second), zoned: zone != ""}, length, nil
			}
		}
	}
	return t, 0, fmt.Errorf(`%.40q is no time: write it as 2026-05-01, "2026-05-01 18:30" or 2026-05-01T18:30:00+02:00`, text)
}

// IsZero reports whether the time is unknown.
func (t Time) IsZero() bool { return t.clock.IsZero() }

// String is as in RFC 3339, but has a zone only if the time does. It is empty for the zero Time.
func (t Time) String() string {
	switch {
	case t.IsZero():
		return ""
	case t.zoned:
		return t.clock.Format(withZone)
	}
	return t.clock.Format(withoutZone)
}

// HasZone reports whether the time names an instant.
func (t Time) HasZone() bool { return t.zoned }

// Shown returns the seconds from the year 1 to the time as it is shown, whatever its zone.
func (t Time) Shown() int64 {
	_, offset := t.clock.Zone()
	return t.clock.Unix() + int64(offset) - time.Time{}.Unix()
}

// Before compares two instants if both times have a zone, and otherwise what is shown.
func (t Time) Before(other Time) bool {
	if t.zoned && other.zoned {
		return t.clock.Before(other.clock)
	}
	return t.Shown() < other.Shown()
}

// MarshalText gives the source, a space and the time.
func (t Time) MarshalText() ([]byte, error) {
	if t.IsZero() {
		return nil, nil
	}
	return []byte(t.Source + " " + t.String()), nil
}

// UnmarshalText takes what it cannot read for the zero Time, since a peer may have sent it.
func (t *Time) UnmarshalText(text []byte) error {
	source, clock, _ := strings.Cut(string(text), " ")
	*t = Time{}
	if source == EXIF || source == DICOM || source == File {
		*t, _ = Parse(clock)
		t.Source = source
	}
	return nil
}
