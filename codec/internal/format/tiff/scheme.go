package tiff

import (
	"bufio"
	"io"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/zlib"
	"golang.org/x/image/ccitt"
	tifflzw "golang.org/x/image/tiff/lzw"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/packbits"
	"github.com/edged/edged/codec/internal/format/internal/reflate"
)

// A scheme is a way to compress segments.
type scheme struct {
	name            string
	version         int // of the stream that brought it, if later than 1
	bilevel         bool
	predicts        bool  // the predictor field applies
	maxRatio        int64 // of plain to stored bytes
	memoryPerColumn int64

	decoder func(stored *bufio.Reader, s *segment) (io.Reader, error)
	// choices lists what encode may need to be told to give these stored bytes.
	choices func(stored io.Reader, s *segment) [][]byte
	// encode accepts any choice, and writes a valid segment if it is empty.
	encode func(w *bitWriter, plain *plainRows, choice []byte)
}

var (
	uncompressed = &scheme{
		maxRatio: 1,
		decoder:  func(stored *bufio.Reader, _ *segment) (io.Reader, error) { return stored, nil },
		encode:   func(w *bitWriter, plain *plainRows, _ []byte) { w.copy(w, plain) },
	}
	packBits = &scheme{
		name: "PackBits", maxRatio: packbits.MaxPacket / 2,
		decoder: func(stored *bufio.Reader, _ *segment) (io.Reader, error) { return packbits.NewReader(stored), nil },
		choices: func(io.Reader, *segment) [][]byte { return packbits.Rules },
		encode: func(w *bitWriter, plain *plainRows, recipe []byte) {
			_ = packbits.Encode(w, plain, plain.segment.plainSize(), plain.segment.page.stride(), recipe) // only w can fail
		},
	}
	lzw = &scheme{
		name: "LZW", predicts: true, maxRatio: lzwCodes,
		decoder: func(stored *bufio.Reader, _ *segment) (io.Reader, error) {
			return tifflzw.NewReader(stored, tifflzw.MSB, 8), nil
		},
		choices: func(stored io.Reader, _ *segment) [][]byte { return [][]byte{lzwRuns(bufio.NewReader(stored))} },
		encode:  encodeLZW,
	}
	deflate = &scheme{
		predicts: true, maxRatio: reflate.MaxRatio,
		decoder: func(stored *bufio.Reader, _ *segment) (io.Reader, error) { return zlib.NewReader(stored) },
		encode:  encodeDeflate,
	}
	group4 = &scheme{
		name: "Group 4", bilevel: true, maxRatio: container.MaxSide, memoryPerColumn: 2 + 2*4,
		decoder: func(stored *bufio.Reader, s *segment) (io.Reader, error) {
			return ccitt.NewReader(stored, ccitt.MSB, ccitt.Group4, s.page.tileWidth, s.storedRows(), &ccitt.Options{Invert: true}), nil
		},
		choices: func(io.Reader, *segment) [][]byte { return [][]byte{nil} },
		encode:  encodeGroup4,
	}
)

var schemes = map[Compression]*scheme{
	Uncompressed: uncompressed, LZW: lzw, Deflate: deflate, oldDeflate: deflate, PackBits: packBits, Group4: group4,
	Group3:        faxScheme("Group 3", framing{}),
	Group3Mixed:   faxScheme("Group 3", framing{tagged: true}),
	Group3Aligned: faxScheme("Group 3", framing{aligned: true}),
	Group4Aligned: faxScheme("Group 4", framing{aligned: true, twoD: true}),
}

// schemeOf returns nil for a compression that is not split.
func schemeOf(d directory) *scheme {
	c := Compression(d.number(tagCompression, 1))
	if c == Group3 && d.number(tagGroup3Options, 0)&1 == 1 {
		c = Group3Mixed
	}
	return schemes[c]
}

// deflaters saves making a megabyte of tables for each small strip.
var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

func encodeDeflate(w *bitWriter, plain *plainRows, _ []byte) {
	z := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(z)
	z.Reset(w)
	w.copy(z, plain)
	_ = z.Close() // only w can fail, and it keeps its error
}

// encode writes the segment as the file stores it.
func (s *segment) encode(w io.Writer, choice []byte) error {
	out := &bitWriter{w: s.storing(w)}
	s.page.scheme.encode(out, s.plain(), choice)
	out.bits(0, -out.have&7)
	out.flush()
	return out.err
}

// stored reads the segment, with each byte's first bit at the top.
func (s *segment) stored(file io.ReaderAt) io.Reader {
	r := io.NewSectionReader(file, s.offset, s.size)
	if s.page.reversed {
		return reverser{r: r}
	}
	return r
}

// storing is the inverse of stored. It may spoil the bytes written to it.
func (s *segment) storing(w io.Writer) io.Writer {
	if s.page.reversed {
		return reverser{w: w}
	}
	return w
}

// A reverser reverses the bits of each byte that passes.
type reverser struct {
	r io.Reader
	w io.Writer
}

func (r reverser) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	reverse(p[:n])
	return n, err
}

func (r reverser) Write(p []byte) (int, error) { return r.w.Write(reverse(p)) }

func reverse(p []byte) []byte {
	for i, b := range p {
		p[i] = bits.Reverse8(b)
	}
	return p
}

// A bitWriter writes the top bit first. It keeps its first error, and drops all
// that follows.
type bitWriter struct {
	w    io.Writer
	buf  []byte
	acc  uint32
	have int
	err  error
}

const flushAt = 4 << 10

// bits writes a value of n bits, at most 24.
func (w *bitWriter) bits(v uint32, n int) {
	w.acc = w.acc<<n | v
	for w.have += n; w.have >= 8; {
		w.have -= 8
		w.buf = append(w.buf, byte(w.acc>>w.have))
	}
	if len(w.buf) >= flushAt {
		w.flush()
	}
}

// Write may only be called at a byte's border.
func (w *bitWriter) Write(p []byte) (int, error) {
	if w.buf = append(w.buf, p...); len(w.buf) >= flushAt {
		w.flush()
	}
	return len(p), w.err
}

// copy writes all rows to dst, which is w or leads to it.
func (w *bitWriter) copy(dst io.Writer, plain *plainRows) {
	for row := plain.next(); row != nil && w.err == nil; row = plain.next() {
		_, _ = dst.Write(row) // only w can fail
	}
}

func (w *bitWriter) flush() {
	if w.err == nil {
		_, w.err = w.w.Write(w.buf)
	}
	w.buf = w.buf[:0]
}
