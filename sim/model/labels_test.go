package model

import (
	"bytes"
	"image/jpeg"
	"maps"
	"os"
	"slices"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var (
	tagsArrived  = newEffect("files arrived with their tags")
	exifArrived  = newEffect("files arrived with the time in their EXIF")
	smallPreview = newEffect("previews arrived at the size that was asked for")
)

func (o options) tags() map[string]string {
	if o.tag == "" {
		return nil
	}
	return map[string]string{"site": o.tag}
}

// shutterTime is when a file was taken, if it says so.
func shutterTime(number int) time.Time {
	return time.Date(2026, 5, 1, 18, 30, number, 0, time.UTC)
}

// withEXIF gives a JPEG a segment that holds only its DateTimeOriginal.
func withEXIF(picture []byte, taken time.Time) []byte {
	const segment = "\xff\xe1\x00\x48Exif\x00\x00" + "MM\x00\x2a\x00\x00\x00\x08" +
		"\x00\x01" + "\x87\x69\x00\x04\x00\x00\x00\x01\x00\x00\x00\x1a" + "\x00\x00\x00\x00" +
		"\x00\x01" + "\x90\x03\x00\x02\x00\x00\x00\x14\x00\x00\x00\x2c" + "\x00\x00\x00\x00"
	return slices.Concat(picture[:2], []byte(segment+taken.Format("2006:01:02 15:04:05\x00")), picture[2:])
}

// labels are what an arrival and a preview both say of a file.
type labels interface {
	GetTags() map[string]string
	GetTaken() string
}

// checkLabels requires that a file comes with its tags, and with the time at which it was taken.
func (m *machine) checkLabels(t *transfer, got labels) {
	if t.first().exif {
		if want := shutterTime(t.number).Format("2006-01-02T15:04:05"); got.GetTaken() != want {
			m.Errorf("%v was taken at %s, and is listed as %v", t, want, got)
		}
		m.done.saw(exifArrived)
	}
	// A receiver that has lost a file's record lists it anew from the file alone. A forwarded file has the hub's labels.
	if t.receiverForgot || t.previous != nil {
		return
	}
	if !maps.Equal(got.GetTags(), t.tags()) {
		m.Errorf("%v has the tags %v, and is listed as %v", t, t.tags(), got)
	} else if t.tag != "" {
		m.done.saw(tagsArrived)
	}
	if taken, _ := time.Parse(time.RFC3339, got.GetTaken()); !t.exif && !t.snapshot && taken.Unix() != t.modified.Unix() {
		m.Errorf("%v was written at %s, and is listed as %v", t, t.modified, got)
	}
}

// checkPreview requires that a preview has its original's labels, and a whole picture of the right size.
func (m *machine) checkPreview(p *adminv1.Preview) {
	t := m.original(p)
	m.checkLabels(t, p)
	data, err := os.ReadFile(p.Path)
	if err != nil {
		return // it has none, or its original has come just now
	}
	want := pictureWidth
	if t.previewSize != 0 {
		want = int(t.previewSize)
		m.done.saw(smallPreview)
	}
	if picture, err := jpeg.Decode(bytes.NewReader(data)); err != nil {
		m.Errorf("the preview of %v is no picture: %v", t, err)
	} else if picture.Bounds().Dx() != want {
		m.Errorf("the preview of %v is %d pixels wide, and not %d", t, picture.Bounds().Dx(), want)
	}
}
