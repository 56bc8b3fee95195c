package jpeg

import (
	"bytes"
	"fmt"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
)

// encode reads the scans from file, fills in the DC planes and the scans'
// quirks, and returns each strip's stream. It fails unless writing the scans
// again gives the same bytes.
func (p *picture) encode(file []byte, strips []*strip, mem *container.Allowance) ([][]byte, error) {
	checks := make([]scanCheck, len(p.scans))
	for i, s := range p.scans {
		data := file[s.start:s.end]
		checks[i].reader = scanReader{cursor: cursor{scan: s}, all: data, bitReader: bitReader{data: data}}
		checks[i].writer.scan, checks[i].unmatched = s, data
	}
	for _, s := range strips {
		s.encoder = entropy.NewBitEncoder()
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
	streams := make([][]byte, len(strips))
	for i, s := range strips {
		streams[i] = s.encoder.Finish()
	}
	return streams, nil
}

// readRow fills a window from all scans, and checks that they can be rebuilt from it.
func (p *picture) readRow(checks []scanCheck, w window, row int, mem *container.Allowance) error {
	for _, blocks := range w {
		clear(blocks)
	}
	for i := range checks {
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
	return p.copyRow(w)
}

// A scanCheck reads a scan and writes it again.
type scanCheck struct {
	reader    scanReader
	writer    scanWriter
	unmatched []byte
}

// match compares what has been written since the last call with the file.
func (c *scanCheck) match() (ok bool) {
	c.unmatched, ok = bytes.CutPrefix(c.unmatched, c.writer.out)
	c.writer.out = c.writer.out[:0]
	return ok && !c.reader.failed && !c.writer.failed
}

// finish ends the scan. Bytes after its last block are not counted as its own.
func (c *scanCheck) finish() bool {
	c.reader.pad()
	c.writer.finish()
	ok, s := c.match(), c.reader.scan
	s.size = s.end - s.start - len(c.unmatched)
	for n := len(s.pads); n > 1 && s.pads[n-1] == s.pads[n-2]; n-- {
		s.pads = s.pads[:n-1]
	}
	return ok
}
