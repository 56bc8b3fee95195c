package dicom

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/format/internal/packbits"
	"github.com/edged/edged/codec/internal/format/internal/replay"
	"github.com/edged/edged/codec/internal/format/internal/rest"
)

// rleHeader is the size of the count of a frame's segments and their offsets.
const rleHeader = 64

var errRLE = errors.New("the DICOM's RLE data are damaged")

// RLE is the container for one frame of DICOM's run-length code. Each byte of
// each channel is a segment of PackBits. Only Find can make one that splits.
type RLE struct {
	shape  container.Shape
	signed bool
}

// Name implements container.Format.
func (RLE) Name() string { return "dicom-rle" }

// Match implements container.Format. A frame is never a file of its own.
func (RLE) Match([]byte) bool { return false }

// Split implements container.Format. The parts are never lossy.
func (f RLE) Split(file *io.SectionReader, _ container.Options, mem *container.Allowance) (*container.Parts, error) {
	var header [rleHeader]byte
	count := f.shape.Channels * f.shape.Depth / 8
	number := func(i int) int64 { return int64(binary.LittleEndian.Uint32(header[4*i:])) }
	if n, _ := file.ReadAt(header[:], 0); n < rleHeader || f.shape.Depth%8 != 0 || number(0) != int64(count) ||
		number(1) > file.Size() || f.shape.Bytes() > file.Size()*packbits.MaxPacket/2 {
		return nil, errRLE
	}
	r, err := container.NewBandedRaster(f.shape, mem)
	if err != nil {
		return nil, err
	}
	if err := mem.Take(2 * file.Size()); err != nil { // for a recipe
		return nil, err
	}
	out := rest.NewWriter(mem)
	flip := uint16(0)
	if f.signed {
		flip = 1 << (f.shape.Depth - 1)
	}
	out.Int(int64(flip))
	out.Copy(file, 0, number(1))
	for i := range count {
		from, to := number(1+i), file.Size()
		if i+1 < count {
			to = number(2 + i)
		}
		if to < from || to > file.Size() {
			return nil, errRLE
		}
		stored := func() io.Reader { return io.NewSectionReader(file, from, to-from) }
		s := newSegment(r, i, flip)
		if _, err := io.CopyN(&s, packbits.NewReader(bufio.NewReader(stored())), s.size()); err != nil {
			return nil, errRLE
		}
		recipe := packbits.Describe(stored, s.size(), int64(r.Width))
		same, err := replay.Same(stored(), newSegment(r, i, flip).encoder(recipe))
		if err != nil {
			return nil, err
		}
		out.Bytes(recipe)
		out.Int(same)
		out.Copy(file, from+same, to)
	}
	p := &container.Parts{Version: 2, Rasters: []*container.Raster{r}}
	p.Rest, err = out.Finish()
	return p, err
}

// Join implements container.Format.
func (RLE) Join(w io.Writer, p *container.Parts, _ *container.Allowance) error {
	if len(p.Rasters) != 1 {
		return rest.ErrMismatch
	}
	in, r := rest.NewReader(p.Rest), p.Rasters[0]
	flip := uint16(in.Int(int64(r.Max())))
	_, err := w.Write(in.Bytes())
	for i := 0; i < r.Channels*(r.Depth/8) && err == nil; i++ {
		recipe, same := in.Bytes(), in.Int(1<<48)
		err = replay.Write(w, same, in.Bytes(), newSegment(r, i, flip).encoder(recipe))
	}
	return errors.Join(err, in.Err())
}

// A segment reads or writes one byte of one channel, in each pixel.
type segment struct {
	raster *container.Raster
	y, at  int // the row of the next sample, and its place in that
	shift  int
	flip   byte
}

// newSegment returns the ith segment. A channel's high byte comes first.
func newSegment(r *container.Raster, i int, flip uint16) segment {
	size := r.Depth / 8
	shift := 8 * (size - 1 - i%size)
	return segment{raster: r, at: i / size, shift: shift, flip: byte(flip >> shift)}
}

func (s segment) size() int64 { return int64(s.raster.Width) * int64(s.raster.Height) }

func (s segment) encoder(recipe []byte) func(io.Writer) error {
	return func(w io.Writer) error { return packbits.Encode(w, &s, s.size(), int64(s.raster.Width), recipe) }
}

// run returns where the next bytes lie, up to the end of their row, and passes them.
func (s *segment) run(p []byte) (y, at int, run []byte) {
	r := s.raster
	y, at, run = s.y, s.at, p[:min(len(p), r.Width-s.at/r.Channels)]
	if s.at += len(run) * r.Channels; s.at >= r.Width*r.Channels {
		s.y, s.at = y+1, at%r.Channels
	}
	return y, at, run
}

func (s *segment) Write(p []byte) (n int, _ error) {
	for n < len(p) {
		y, at, run := s.run(p[n:])
		s.raster.Edit(y, func(row container.Row) {
			for _, b := range run {
				row.Set(at, row.At(at)|uint16(b^s.flip)<<s.shift)
				at += s.raster.Channels
			}
		})
		n += len(run)
	}
	return n, nil
}

func (s *segment) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		if s.y == s.raster.Height {
			return n, io.EOF
		}
		y, at, run := s.run(p[n:])
		row := s.raster.Row(y)
		for i := range run {
			run[i] = byte(row.At(at+i*s.raster.Channels)>>s.shift) ^ s.flip
		}
		n += len(run)
	}
	return n, nil
}
