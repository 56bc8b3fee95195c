package jpeg

import (
	"bytes"
	"fmt"
	"io"
)

const (
	// wholeFile is the size up to which a file is read at once.
	wholeFile = 1 << 20
	// leastRead holds the longest segment.
	leastRead = 128 << 10
)

// A source is a file of which a stretch is in memory. After a read has failed,
// the file seems to go on with zeros.
type source struct {
	file *io.SectionReader // nil if all of it is in memory
	size int
	from int
	buf  []byte
	err  *error // shared with the forks
}

func inMemory(data []byte) *source { return &source{size: len(data), buf: data, err: new(error)} }

// fork returns the same file, with a stretch of its own.
func (s *source) fork() *source {
	if s.file == nil {
		return s
	}
	return &source{file: s.file, size: s.size, err: s.err}
}

// stretch returns the file from an offset on: at least n bytes, if it has them.
// They last until the next call.
func (s *source) stretch(at, n int) []byte {
	n = min(n, s.size-at)
	if at < s.from || at+n > s.from+len(s.buf) {
		var kept []byte
		if at >= s.from && at < s.from+len(s.buf) {
			kept = s.buf[at-s.from:]
		}
		size := min(stretchSize(n), s.size-at)
		if size > cap(s.buf) {
			s.buf = make([]byte, size)
		}
		s.from, s.buf = at, s.buf[:size]
		copy(s.buf, kept)
		s.read(s.buf[len(kept):], at+len(kept))
	}
	return s.buf[at-s.from:]
}

// stretchSize is the memory for reading n bytes at a time.
func stretchSize(n int) int { return max(n+n/4, leastRead) }

func (s *source) read(p []byte, at int) {
	if s.file == nil {
		copy(p, s.buf[at:])
	} else if n, err := s.file.ReadAt(p, int64(at)); n < len(p) {
		clear(p)
		*s.err = fmt.Errorf("reading the JPEG: %w", err)
	}
}

// load brings all of the file into memory, which the caller has taken.
func (s *source) load() {
	if s.file != nil {
		data := make([]byte, s.size)
		s.read(data, 0)
		s.file, s.from, s.buf = nil, 0, data
	}
}

// nextMarker skips entropy-coded data, restart markers and filling.
func (s *source) nextMarker(at int) int {
	for at+1 < s.size {
		data := s.stretch(at, 2)
		i := bytes.IndexByte(data[:len(data)-1], 0xff)
		if i < 0 {
			at += len(data) - 1
			continue
		}
		if m := data[i+1]; m != 0 && m != 0xff && m&^7 != markerRestart {
			return at + i
		}
		at += i + 1
	}
	return s.size
}

func nextMarker(file []byte, at int) int { return (&source{size: len(file), buf: file}).nextMarker(at) }
