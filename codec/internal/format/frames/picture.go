package frames

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"
)

// Marker codes, from ITU-T T.81 table B.1.
const (
	markerBaseline = 0xc0
	markerExtended = 0xc1
	markerLossless = 0xc3
	markerHuffman  = 0xc4
	markerRestart  = 0xd0 // the first of eight
	markerStart    = 0xd8
	markerEnd      = 0xd9
	markerScan     = 0xda
	markerQuant    = 0xdb
	markerInterval = 0xdd
)

// start is a picture's first marker and half of the next.
var start = []byte{0xff, markerStart, 0xff}

// maxTables is more than the code tables and quantisers of any one scan.
const maxTables = 3 << 10

// A header is the segments that decoding a picture's first scan needs, with their markers.
type header struct{ tables, frame, scanHeader []byte }

func (h header) equal(other header) bool {
	return bytes.Equal(h.tables, other.tables) && bytes.Equal(h.frame, other.frame) && bytes.Equal(h.scanHeader, other.scanHeader)
}

func (h header) kind() byte      { return h.frame[1] }
func (h header) components() int { return int(h.frame[9]) }
func (h header) height() int     { return int(binary.BigEndian.Uint16(h.frame[5:])) }
func (h header) width() int      { return int(binary.BigEndian.Uint16(h.frame[7:])) }

// samples is the memory that the picture's samples take.
func (h header) samples() int64 {
	return int64(h.width()) * int64(h.height()) * int64(h.components()) * int64((h.frame[4]+7)/8)
}

// extent counts the picture's MCUs, and the rows of pixels that they cover.
func (h header) extent() (mcus, height int) {
	across, down := 8, 8
	for i := 0; i < h.components() && h.components() > 1; i++ {
		factors := int(h.frame[11+3*i])
		across, down = max(across, factors>>4*8), max(down, factors&15*8)
	}
	rows := (h.height() + down - 1) / down
	return rows * ((h.width() + across - 1) / across), rows * down
}

// A picture is the place of one in a file.
type picture struct {
	header
	scan, scanEnd int64 // of its data; scan is 0 if this is no picture
	end           int64 // always after its start
	// simple says that it is one sequential scan without restart markers.
	simple bool
}

// picture reads the markers of the picture that starts at an offset.
func (w *window) picture(at int64) (p picture) {
	p.end = at + 2
	if !bytes.HasPrefix(w.from(at, len(start)), start) {
		return p
	}
	restarts := false
	for p.scanHeader == nil {
		b := w.from(p.end, 4)
		if len(b) < 4 || b[0] != 0xff || b[1] < markerBaseline || b[1] == markerStart || b[1] == markerEnd {
			return p
		}
		if b[1] == 0xff { // filling
			p.end++
			continue
		}
		marker, size := b[1], 2+int(binary.BigEndian.Uint16(b[2:]))
		if marker&0xf0 == 0xc0 || marker == markerScan || marker == markerQuant || marker == markerInterval {
			if b = w.from(p.end, maxTables); size > min(len(b), maxTables-len(p.tables)) || size < 6 {
				return p
			}
			switch b = b[:size]; marker {
			case markerHuffman, markerQuant:
				p.tables = append(p.tables, b...)
			case markerInterval:
				restarts = b[4]|b[5] != 0
			case markerScan:
				p.scanHeader = bytes.Clone(b)
			default:
				p.frame = bytes.Clone(b)
			}
		}
		p.end += int64(size)
	}
	if len(p.frame) < 10 || len(p.frame) != 10+3*p.components() {
		return p
	}
	p.scan, p.simple = p.end, !restarts && p.kind() <= markerExtended && int(p.scanHeader[4]) == p.components()
	w.findEnd(&p)
	return p
}

// findEnd goes on to the picture's end marker, the next picture or the end of the file.
func (w *window) findEnd(p *picture) {
	for at := p.scan; ; at++ {
		if at = w.index(at, w.file.Size(), start[:1]); at < 0 {
			p.scanEnd, p.end = w.file.Size(), w.file.Size()
			return
		}
		switch b := w.from(at, len(start)); {
		case len(b) < 2 || b[1] == 0:
		case b[1] == markerEnd:
			p.scanEnd, p.end = at, at+2
			return
		case bytes.HasPrefix(b, start):
			p.scanEnd, p.end = at, at
			return
		default:
			p.simple = false
		}
	}
}

const windowSize = 16 << 10

var buffers = sync.Pool{New: func() any { return new([windowSize]byte) }}

// A window holds a part of a file. What cannot be read counts as its end.
type window struct {
	file   *io.SectionReader
	buf    *[windowSize]byte
	offset int64
	data   []byte
}

func newWindow(file *io.SectionReader) *window {
	return &window{file: file, buf: buffers.Get().(*[windowSize]byte)}
}

func (w *window) close() { buffers.Put(w.buf) }

// from returns bytes from an offset on: at least n, if the file has them.
func (w *window) from(at int64, n int) []byte {
	if at < w.offset || at+int64(n) > w.offset+int64(len(w.data)) {
		read, _ := w.file.ReadAt(w.buf[:], at)
		w.offset, w.data = at, w.buf[:read]
	}
	return w.data[at-w.offset:]
}

// index returns where a pattern next starts, or -1 if that is far past limit.
func (w *window) index(at, limit int64, pattern []byte) int64 {
	for at < limit {
		b := w.from(at, len(pattern))
		if i := bytes.Index(b, pattern); i >= 0 {
			return at + int64(i)
		}
		if len(b) < len(pattern) {
			break
		}
		at += int64(len(b) - len(pattern) + 1)
	}
	return -1
}
