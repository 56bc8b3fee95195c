package jpeg

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/entropy"
)

// A picture is cut into upright strips that are modelled independently, each on
// a core of its own. A strip has to learn the picture anew, so it must be large.
const (
	maxStrips      = 4
	minStripBlocks = 60_000
	minStripCols   = 16
)

// lag is how many windows the model stays behind the scans that are being read,
// because it looks at the DC of the two below.
const lag = 3

// mcuBlocks counts the blocks of one MCU.
func (p *picture) mcuBlocks() (n int) {
	for _, c := range p.components {
		n += c.h * c.v
	}
	return n
}

func (p *picture) stripCount() int {
	n := 1
	for n < maxStrips && p.cols*p.rows*p.mcuBlocks() >= 2*n*minStripBlocks && p.cols >= 2*n*minStripCols {
		n *= 2
	}
	return n
}

// reserve takes the memory that coding the picture needs, in either direction,
// and makes the DC planes. It first refuses a picture that its scans are too
// short to hold, which ties memory and time to the file's size.
func (p *picture) reserve(mem *container.Allowance) error {
	blocks := int64(p.cols * p.rows * p.mcuBlocks())
	need := blocks*(2+2) + // DC, as planes and as rasters
		int64(p.cols*p.mcuBlocks())*((lag+1)*blockBytes+2*cellBytes) +
		int64(p.stripCount()*len(p.components))*modelBytes
	for _, s := range p.scans {
		least := 0 // bits: each block has a DC code
		for _, m := range s.members {
			cols, rows := p.extent(m.component)
			if s.first == 0 {
				least += cols * rows
			} else if s.refines {
				need += int64(min(cols*rows, maxRun) * (s.last - s.first + 1)) // a scanWriter's corrections
			}
		}
		if s.size < least/8 {
			return errScan
		}
	}
	if err := mem.Take(need); err != nil {
		return fmt.Errorf("a JPEG of %d×%d: %w", p.width, p.height, err)
	}
	for _, c := range p.components {
		c.dc = make([]int16, c.cols*c.rows)
	}
	return nil
}

// newStrips starts a strip from the priors for each part of the picture's width.
func (p *picture) newStrips() []*strip {
	strips := make([]*strip, p.stripCount())
	for i := range strips {
		strips[i] = newStrip(p, p.cols*i/len(strips), p.cols*(i+1)/len(strips), priors().models(len(p.components)))
	}
	return strips
}

// alongside lets the strips code one window, if there is such a row, while work
// is done on another.
func (p *picture) alongside(strips []*strip, w window, row int, work func()) {
	var wg sync.WaitGroup
	for _, s := range strips {
		switch {
		case row < 0 || row >= p.rows:
		case len(strips) == 1:
			s.code(w, row)
		default:
			wg.Go(func() { s.code(w, row) })
		}
	}
	work()
	wg.Wait()
}

// encode reads the scans from file, fills in the DC planes and the scans'
// quirks, and returns each strip's stream. It fails unless writing the scans
// again gives the same bytes.
func (p *picture) encode(file []byte, strips []*strip) ([][]byte, error) {
	checks := make([]scanCheck, len(p.scans))
	for i, s := range p.scans {
		data := file[s.start:s.end]
		checks[i].reader = scanReader{cursor: cursor{scan: s}, bitReader: bitReader{data: data}}
		checks[i].writer.scan, checks[i].unmatched = s, data
	}
	for _, s := range strips {
		s.encoder = entropy.NewBitEncoder()
	}
	var windows [lag + 1]window
	for i := range windows {
		windows[i] = p.newWindow()
	}
	for row, ok := 0, true; row < p.rows+lag; row++ {
		p.alongside(strips, windows[(row+1)%len(windows)], row-lag, func() {
			ok = row >= p.rows || p.readRow(checks, windows[row%len(windows)], row)
		})
		if !ok {
			return nil, errScan
		}
	}
	for i := range checks {
		if !checks[i].finish() {
			return nil, errScan
		}
	}
	streams := make([][]byte, len(strips))
	for i, s := range strips {
		streams[i] = s.encoder.Finish()
	}
	return streams, nil
}

// readRow fills a window from all scans, and reports whether it can be rebuilt.
func (p *picture) readRow(checks []scanCheck, w window, row int) bool {
	for _, blocks := range w {
		clear(blocks)
	}
	for i := range checks {
		r := &checks[i].reader
		r.walk(p, w, row, r)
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
			return false
		}
	}
	return true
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

// decode writes each scan into its place in file, from the DC planes and the
// strips' streams.
func (p *picture) decode(file []byte, streams [][]byte) error {
	strips := p.newStrips()
	for i, s := range strips {
		s.decoder = entropy.NewBitDecoder(streams[i])
	}
	writers := make([]scanWriter, len(p.scans))
	for i, s := range p.scans {
		writers[i].scan, writers[i].out = s, file[s.start:s.start:s.start+s.size]
	}
	windows := [2]window{p.newWindow(), p.newWindow()}
	for row, ok := 0, true; row <= p.rows; row++ {
		p.alongside(strips, windows[row%2], row, func() {
			ok = row == 0 || p.writeRow(writers, windows[(row-1)%2], row-1)
		})
		if !ok {
			return errParts
		}
	}
	for i := range writers {
		w := &writers[i]
		if w.finish(); w.failed || len(w.out) != w.size {
			return errParts
		}
	}
	return nil
}

// writeRow adds a window to all scans, and reports whether they can hold it.
func (p *picture) writeRow(writers []scanWriter, w window, row int) bool {
	for i, c := range p.components {
		for j, dc := range c.dcRow(row) {
			w[i][j].coef[0] = dc
		}
	}
	for i := range writers {
		sw := &writers[i]
		if sw.walk(p, w, row, sw); sw.failed || len(sw.out) > sw.size {
			return false
		}
	}
	return true
}
