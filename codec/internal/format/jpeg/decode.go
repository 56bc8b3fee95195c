package jpeg

import (
	"bufio"
	"cmp"
	"io"
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/format/internal/rest"
	"github.com/edged/edged/codec/internal/spill"
)

// decode writes file with each scan in its place, from the DC planes and the
// strips' streams, or from the spectrum. All scans advance together, so all but
// the first wait in space, which may be nil.
func (p *picture) decode(w io.Writer, file []byte, streams []*io.SectionReader, space *spill.Space) error {
	strips := p.newStrips()
	for i, s := range strips {
		s.decoder = entropy.ReadBits(streams[i])
	}
	out := bufio.NewWriterSize(w, 32<<10) // Its first error sticks, and Flush reports it.
	_, _ = out.Write(file[:p.scans[0].start])
	fills, waiting := make([]scanFill, len(p.scans)), make([]*spill.Buffer, len(p.scans))
	for i, s := range p.scans {
		fills[i].writer.scan, fills[i].out, fills[i].room = s, out, s.size
		if i > 0 {
			waiting[i] = spill.NewBuffer(space)
			fills[i].out = waiting[i]
		}
	}
	workers := startWorkers(p, strips)
	defer workers.stop()
	for row, started := 0, 0; row < p.rows; row++ {
		for ; started < min(row+windowCount, p.rows); started++ {
			workers.start(started)
		}
		if !p.writeRow(fills, workers.window(row), row) {
			return cmp.Or(out.Flush(), rest.ErrMismatch)
		}
	}
	for i, s := range p.scans {
		f := &fills[i]
		if f.writer.finish(); !f.store() || f.room > 0 {
			return cmp.Or(out.Flush(), rest.ErrMismatch)
		}
		if i > 0 {
			_, _ = out.ReadFrom(spill.Reader(waiting[i]))
		}
		next := len(file)
		if i+1 < len(p.scans) {
			next = p.scans[i+1].start
		}
		_, _ = out.Write(file[s.start:next])
	}
	return out.Flush()
}

// writeRow adds a window to all scans, and reports whether they can hold it.
func (p *picture) writeRow(fills []scanFill, w window, row int) bool {
	if p.apart() {
		p.loadRow(w, row)
	} else if p.copyRow(w, row) != nil {
		return false
	}
	complete := p.complete()
	for i, c := range p.components {
		for j, dc := range c.dcRow(row) {
			if w[i][j].coef[0] = dc; !complete && !c.carries(&w[i][j]) {
				return false
			}
		}
	}
	for i := range fills {
		f := &fills[i]
		if f.writer.walk(p, w, row, &f.writer); !f.store() {
			return false
		}
	}
	return true
}

// carries reports whether the scans hold every bit of a block. If they did not
// have to, a forged stream could make work without ever filling them.
func (c *component) carries(b *block) bool {
	for left := b.nonzero; left != 0; left &= left - 1 {
		k := bits.TrailingZeros64(left)
		if c.known[k] == 0 || bits.TrailingZeros16(uint16(b.coef[k])) < int(c.known[k])-1 {
			return false
		}
	}
	return true
}

// A scanFill writes a scan into the room that the file has for it.
type scanFill struct {
	writer scanWriter
	out    io.Writer
	room   int
}

// store moves what has been written since the last call, if it fits.
func (f *scanFill) store() bool {
	if f.room -= len(f.writer.out); f.room < 0 || f.writer.failed {
		return false
	}
	_, err := f.out.Write(f.writer.out)
	f.writer.out = f.writer.out[:0]
	return err == nil
}
