// Package frames finds JPEG pictures in other files: the frames of a Motion-JPEG
// or a DICOM, the strips of a TIFF, the pages of a PDF.
package frames

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/jpeg"
	"github.com/edged/edged/codec/internal/format/nest"
)

const (
	// frameMemory is about what a frame takes in lists, without its header.
	frameMemory = 256
	// maxGap is how far the search for a movie's next frame goes.
	maxGap = 4 << 20
	// ownPictures is how many pictures in a row count as one photo and its other
	// views, which the JPEG format splits by itself.
	ownPictures = 4
	// maxStack bounds the bytes of a stack, since its format holds them several times.
	maxStack = 4 << 20
)

// Movie is the container for AVI, QuickTime, MP4 and Matroska files of Motion-JPEG.
var Movie container.Format = &nest.Shell{Route: "mjpeg", Matches: isMovie, Empty: errors.New("the movie is not Motion-JPEG")}

func isMovie(head []byte) bool {
	if len(head) < 12 {
		return false
	}
	brands := []string{"ftypqt  ", "ftypisom", "ftypmp41", "ftypmp42"}
	return string(head[:4]) == "RIFF" && string(head[8:12]) == "AVI " ||
		string(head[:4]) == "\x1a\x45\xdf\xa3" || slices.Contains(brands, string(head[4:12]))
}

// FindAll is the nest.Finder for a movie. It goes by the pictures' own markers,
// so it needs to know nothing of what lies between them.
func FindAll(file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	return findAtLeast(1, file, mem)
}

// FindMany is the nest.Finder for a JPEG, which may be the first of many.
func FindMany(file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	return findAtLeast(ownPictures+1, file, mem)
}

func findAtLeast(least int, file *io.SectionReader, mem *container.Allowance) (nest.Found, error) {
	list, w := NewList(file, mem), newWindow(file)
	defer w.close()
	for count, at, last := 0, int64(0), int64(0); ; {
		if at = w.index(at, last+maxGap, start); at < 0 {
			if count < least {
				return nest.Found{}, nil
			}
			return nest.Found{Spans: list.Spans()}, nil
		}
		p := w.picture(at)
		if p.scan > 0 {
			if err := list.add(p, nil, []nest.Piece{{Offset: at, Size: p.end - at}}); err != nil {
				return nest.Found{}, err
			}
			if count, last = count+1, p.end; count == 1 && p.kind() == markerLossless {
				least = 1 // it is of another format
			}
		}
		at = p.end
	}
}

// A List turns pictures into spans. A run of pictures with the same size and
// tables becomes one tall picture with a restart marker between them, so that
// the JPEG model learns from all, and only one pays for the rasters.
type List struct {
	// Lossless is the format for lossless pictures.
	Lossless jpeg.Lossless

	file  *io.SectionReader
	mem   *container.Allowance
	spans []nest.Span

	// The run that is open.
	header header
	first  nest.Span // its first picture by itself
	scans  []nest.Piece
	size   int64
}

// NewList returns an empty list of pictures in file.
func NewList(file *io.SectionReader, mem *container.Allowance) *List {
	return &List{file: file, mem: mem}
}

// Add adds the picture that starts some ranges of the file, if there is one.
// tables is a JPEG of tables alone that the picture relies on, or nil.
func (l *List) Add(tables []byte, ranges ...nest.Piece) error {
	w := newWindow(nest.Open(l.file, ranges))
	defer w.close()
	p := w.picture(0)
	if p.scan == 0 {
		return nil
	}
	if len(ranges) == 1 {
		p.scan, p.scanEnd = ranges[0].Offset+p.scan, ranges[0].Offset+p.scanEnd
	} else {
		p.simple = false
	}
	if len(tables) < 4 {
		return l.add(p, nil, ranges)
	}
	tables = tables[:len(tables)-2] // without their end marker, and the picture without its start
	pieces := nest.Slice(ranges, 2, w.file.Size()-2)
	pieces[0].Prefix = tables
	return l.add(p, tables[2:], pieces)
}

func (l *List) add(p picture, tables []byte, pieces []nest.Piece) error {
	if err := l.mem.Take(frameMemory); err != nil {
		return err
	}
	p.tables = slices.Concat(tables, p.tables)
	mcus, height := p.extent()
	scan := nest.Piece{Offset: p.scan, Size: p.scanEnd - p.scan}
	stackable := p.simple && mcus > 0 && mcus <= 0xffff && scan.Size > 0
	if n := len(l.scans); !stackable || n == 0 || !p.equal(l.header) || (n+1)*height > 0xffff ||
		l.size+scan.Size > maxStack || scan.Offset < l.scans[n-1].Offset+l.scans[n-1].Size {
		l.closeRun()
		l.header, l.first = p.header, nest.Span{Format: jpeg.Format{}, Pieces: pieces}
		if p.kind() == markerLossless {
			l.first.Format, l.first.Memory = l.Lossless, p.samples()
		}
	}
	if !stackable {
		l.spans = append(l.spans, l.first)
		return nil
	}
	l.scans, l.size = append(l.scans, scan), l.size+scan.Size
	return nil
}

func (l *List) closeRun() {
	scans := l.scans
	l.scans, l.size = nil, 0
	switch len(scans) {
	case 0:
		return
	case 1:
		l.spans = append(l.spans, l.first)
		return
	}
	h := l.header
	mcus, height := h.extent()
	frame := bytes.Clone(h.frame)
	binary.BigEndian.PutUint16(frame[5:], uint16(len(scans)*height))
	interval := []byte{0xff, markerInterval, 0, 4, byte(mcus >> 8), byte(mcus)}
	scans[0].Prefix = slices.Concat(start[:2], h.tables, frame, interval, h.scanHeader)
	for i := range scans[1:] {
		scans[i+1].Prefix = []byte{0xff, markerRestart + byte(i%8)}
	}
	l.spans = append(l.spans, nest.Span{Format: jpeg.Format{Stacked: true}, Pieces: scans})
}

// Spans returns the spans of all pictures.
func (l *List) Spans() []nest.Span {
	l.closeRun()
	return l.spans
}
