package jpeg

import (
	"math/bits"

	"github.com/edged/edged/codec/container/internal/rest"
	"github.com/edged/edged/codec/entropy"
)

// decode writes each scan into its place in file, from the DC planes and the
// strips' streams, or from the spectrum.
func (p *picture) decode(file []byte, streams [][]byte) error {
	strips := p.newStrips()
	for i, s := range strips {
		s.decoder = entropy.NewBitDecoder(streams[i])
	}
	fills := make([]scanFill, len(p.scans))
	for i, s := range p.scans {
		fills[i].writer.scan, fills[i].room = s, file[s.start:s.start+s.size]
	}
	workers := startWorkers(p, strips)
	defer workers.stop()
	for row, started := 0, 0; row < p.rows; row++ {
		for ; started < min(row+windowCount, p.rows); started++ {
			workers.start(started)
		}
		if !p.writeRow(fills, workers.window(row), row) {
			return rest.ErrMismatch
		}
	}
	for i := range fills {
		f := &fills[i]
		if f.writer.finish(); !f.store() || len(f.room) > 0 {
			return rest.ErrMismatch
		}
	}
	return nil
}

// writeRow adds a window to all scans, and reports whether they can hold it.
func (p *picture) writeRow(fills []scanFill, w window, row int) bool {
	if p.apart() {
		p.loadRow(w, row)
	} else if p.copyRow(w) != nil {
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
	room   []byte
}

// store moves what has been written since the last call, if it fits.
func (f *scanFill) store() bool {
	n := copy(f.room, f.writer.out)
	fits := n == len(f.writer.out)
	f.room, f.writer.out = f.room[n:], f.writer.out[:0]
	return fits && !f.writer.failed
}
