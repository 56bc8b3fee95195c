package jpeg

import (
	"bytes"
	"fmt"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/spill"
)

// encode reads the scans from file, fills in the DC planes and the scans'
// quirks, and returns each strip's stream. It fails unless writing the scans
// again gives the same bytes. The streams lie in space, which may be nil.
func (p *picture) encode(file *source, strips []*strip, space *spill.Space, mem *container.Allowance) ([]*spill.Buffer, error) {
	checks := make([]scanCheck, len(p.scans))
	for i, s := range p.scans {
		c := &checks[i]
		c.file, c.matched, c.end, c.ahead = file.fork(), s.start, s.start, p.mostPerRow(s)
		c.reader.scan, c.writer.scan = s, s
		if file.file == nil {
			c.reader.all = file.buf[s.start:s.end]
			c.ahead = s.end - s.start
		} else if err := mem.Hold(int64(stretchSize(c.ahead)), 0, 0); err != nil {
			return nil, fmt.Errorf("reading the JPEG's scans: %w", err)
		}
	}
	streams := make([]*spill.Buffer, len(strips))
	for i, s := range strips {
		streams[i] = spill.NewBuffer(space)
		s.encoder, s.out = entropy.NewBitEncoder(), streams[i]
	}
	workers := startWorkers(p, strips)
	defer workers.stop()
	for row := range p.rows {
		if err := p.readRow(checks, workers.window(row), row, mem); err != nil {
			return nil, err
		}
		if row > 0 {
			workers.start(row - 1) // the model looks at the DC below
		}
	}
	workers.start(p.rows - 1)
	workers.stop()
	for i := range checks {
		if !checks[i].finish() {
			return nil, scanError{i}
		}
	}
	for _, s := range strips {
		_, _ = s.out.Write(s.encoder.Finish()) // A Buffer returns no error.
	}
	return streams, nil
}

// mostPerRow bounds the bytes that a row of MCUs takes in a scan. A coefficient
// has up to 31 bits, each byte may be stuffed, and a block may have a marker.
func (p *picture) mostPerRow(s *scan) int {
	blocks := 0
	for _, m := range s.members {
		blocks += m.cols * m.v
	}
	return min(blocks*(8*(s.last-s.first+1)+16)+64, s.end-s.start)
}

// readRow fills a window from all scans, and checks that they can be rebuilt from it.
func (p *picture) readRow(checks []scanCheck, w window, row int, mem *container.Allowance) error {
	for _, blocks := range w {
		clear(blocks)
	}
	for i := range checks {
		checks[i].refill()
		r := &checks[i].reader
		before := len(r.breaks)
		r.walk(p, w, row, r)
		if err := mem.Take(int64(len(r.breaks)-before) * 2 * breakBytes); err != nil {
			return fmt.Errorf("reading the JPEG's scans: %w", err)
		}
	}
	for i, c := range p.components {
		dc := c.dcRow(row)
		for j := range dc {
			dc[j] = w[i][j].coef[0]
		}
	}
	for i := range checks {
		c := &checks[i]
		if c.writer.walk(p, w, row, &c.writer); !c.match() {
			return scanError{i}
		}
	}
	return p.copyRow(w, row)
}

// A scanCheck reads a scan and writes it again.
type scanCheck struct {
	reader scanReader
	writer scanWriter

	file      *source
	unmatched []byte // the part of the scan that is in memory, and has yet to be written
	// These are where it starts and ends in the file. The reader's data end with it.
	matched, end int
	ahead        int // how many bytes the reader must have before a row
}

// refill gives the reader enough for a row.
func (c *scanCheck) refill() {
	next, last := c.end-len(c.reader.data), c.reader.end
	if len(c.reader.data) >= c.ahead || c.end == last {
		return
	}
	data := c.file.stretch(c.matched, min(next+c.ahead, last)-c.matched)
	c.unmatched = data[:min(len(data), last-c.matched)]
	c.reader.data, c.end = c.unmatched[next-c.matched:], c.matched+len(c.unmatched)
}

// match compares what has been written since the last call with the file.
func (c *scanCheck) match() (ok bool) {
	c.unmatched, ok = bytes.CutPrefix(c.unmatched, c.writer.out)
	c.matched, c.writer.out = c.end-len(c.unmatched), c.writer.out[:0]
	return ok && !c.reader.failed && !c.writer.failed
}

// finish ends the scan. Bytes after its last block are not counted as its own.
func (c *scanCheck) finish() bool {
	c.reader.pad()
	c.writer.finish()
	ok, s := c.match(), c.reader.scan
	s.size = c.matched - s.start
	for n := len(s.pads); n > 1 && s.pads[n-1] == s.pads[n-2]; n-- {
		s.pads = s.pads[:n-1]
	}
	return ok
}
