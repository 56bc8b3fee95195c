package jpeg

import (
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/spill"
)

// A pace is how fast a strip learns. Its rate falls from first towards last.
type pace struct {
	first, last int32
	skip        int // a block trains the weights if these bits of x+y are zero
}

var codingPace = pace{first: 64, last: 32, skip: 15}

// A strip codes some columns of MCUs, from top to bottom.
type strip struct {
	coder
	pace
	planes  []*plane
	shifted bool
	out     *spill.Buffer // of an encoder
}

// A plane is one component's share of a strip.
type plane struct {
	model
	*component
	from, width int      // in blocks
	cells       [][]cell // the latest rows, each after an empty cell
	guide       *plane   // the component before, if any

	sites [64]site

	history history
}

// newStrip starts the MCU columns from one up to another with the given priors.
func newStrip(p *picture, from, to int, priors *priorSet) *strip {
	s := &strip{pace: codingPace, shifted: p.shifted}
	s.queue.Reset()
	var guide *plane
	for i, c := range p.components {
		pl := &plane{component: c, from: from * c.h, width: (to - from) * c.h, guide: guide}
		pl.model = priors[min(i, len(priors)-1)]
		pl.history = history{rows: p.frameRows() * c.v, past: make([]block, p.frameRows()*c.v*pl.width)}
		for range c.v + 1 {
			pl.cells = append(pl.cells, make([]cell, 1+pl.width))
		}
		for k, q := range c.quant {
			if p.shifted && k > 0 {
				q = min(q<<c.lacking(k), 1<<16-1)
			}
			pl.sites[k] = newSite(k, q)
		}
		s.planes, guide = append(s.planes, pl), pl
	}
	return s
}

// code encodes the strip's part of a window, or decodes into it.
func (s *strip) code(w window, row int) {
	const halfway = 4000 // blocks
	done := int32(row * s.planes[0].v * s.planes[0].width)
	s.rate = s.last + (s.first-s.last)*halfway/(halfway+done)
	for i, pl := range s.planes {
		for y := range pl.v {
			s.codeRow(pl, w[i][y*pl.cols+pl.from:][:pl.width], row*pl.v+y)
		}
	}
	if s.out != nil {
		_ = s.encoder.Drain(s.out) // A Buffer returns no error.
	}
}

func (pl *plane) cellRow(y int) []cell { return pl.cells[(y+len(pl.cells))%len(pl.cells)] }

func (s *strip) codeRow(pl *plane, blocks []block, y int) {
	cells, above := pl.cellRow(y), pl.cellRow(y-1)
	var dc [3][]int16
	for i := range dc {
		dc[i] = pl.dc[min(max(y+i-1, 0), pl.rows-1)*pl.cols:][:pl.cols]
	}
	var guides []cell
	if g := pl.guide; g != nil {
		guides = g.cellRow(y * g.v / pl.v)
	}
	n := surroundings{guide: &cells[0]}
	var shifted block
	for x := range blocks {
		n.here, n.left, n.above = &cells[1+x], &cells[x], &above[1+x]
		if guides != nil {
			n.guide = &guides[1+x*pl.guide.h/pl.h]
		}
		n.learns = (x+y)&s.skip == 0
		n.start(&dc, pl.from+x, pl.sites[0].step)
		src := &blocks[x]
		if s.shifted {
			shifted = pl.shift(*src, false)
			src = &shifted
		}
		if pl.history.rows > 0 {
			s.codeOrRepeat(pl, &n, src, x, y)
		} else {
			s.codeBlock(pl, &n, src)
		}
		if s.decoder == nil {
			if x == len(blocks)-1 || s.queue.Len() > entropy.QueueBits-blockBits {
				s.queue.Flush(s.encoder)
			}
		} else if blocks[x] = n.here.block; s.shifted {
			blocks[x] = pl.shift(blocks[x], true)
		}
	}
}
