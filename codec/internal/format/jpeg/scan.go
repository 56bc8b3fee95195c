package jpeg

// A block holds the coefficients of 8×8 samples, in zigzag order.
type block struct {
	coef    [64]int16
	nonzero uint64 // bit k is set if AC coefficient k is not zero
}

// A window holds the blocks of one row of MCUs, by component. All scans pass
// over one window before the next, so the picture's coefficients are never in
// memory together, even if it is progressive.
type window [][]block

// blockBytes is the size of a block in memory.
const blockBytes = 64*2 + 8

func (p *picture) newWindow() window {
	w := make(window, len(p.components))
	for i, c := range p.components {
		w[i] = make([]block, c.cols*c.v)
	}
	return w
}

// maxRun is the most blocks that one end-of-band code can cover.
const maxRun = 1<<15 - 1

// A cursor is the progress of reading or writing a scan.
type cursor struct {
	*scan
	mcus     int      // done since the last restart marker
	restarts int      // markers passed
	blocks   int32    // done in all
	lastDC   [4]int32 // by component

	done    int32 // MCUs in all
	patched int   // patches passed
	covered int32 // MCUs left of the latest patch, with the one that follows it
}

// A scanCoder reads or writes a scan.
type scanCoder interface {
	block(m *member, b *block)
	restart()
	patch(p *patch)
	skip(m *member, b *block) // a block that a patch stands for
}

// extent is the size in blocks of a component that has a scan to itself, which
// leaves out the padding to whole MCUs.
func (p *picture) extent(c *component) (cols, rows int) {
	return ceilDiv(p.width*c.h, 8*p.maxH), ceilDiv(p.height*c.v, 8*p.maxV)
}

// walk hands the blocks of one window to the coder in the scan's order.
func (c *cursor) walk(p *picture, w window, row int, coder scanCoder) {
	if len(c.members) == 1 {
		m := &c.members[0]
		cols, rows := p.extent(m.component)
		for y := range min(m.v, rows-row*m.v) {
			for x := range cols {
				if b := &w[m.index][y*m.cols+x]; c.startMCU(coder) {
					coder.block(m, b)
				} else {
					coder.skip(m, b)
				}
				c.blocks++
			}
		}
		return
	}
	// Each block of an MCU, with the blocks that follow it in the window.
	type place struct {
		*member
		blocks []block
	}
	places := make([]place, 0, 10)
	for i := range c.members {
		m := &c.members[i]
		for n := range m.v * m.h {
			places = append(places, place{m, w[m.index][n/m.h*m.cols+n%m.h:]})
		}
	}
	for col := range p.cols {
		if c.startMCU(coder) {
			for i := range places {
				coder.block(places[i].member, &places[i].blocks[col*places[i].h])
			}
		} else {
			for _, at := range places {
				coder.skip(at.member, &at.blocks[col*at.h])
			}
		}
	}
}

// startMCU reports whether the scan holds the next MCU, and not a patch in its place.
func (c *cursor) startMCU(coder scanCoder) bool {
	if c.patched < len(c.patches) && c.patches[c.patched].at == c.done {
		p := &c.patches[c.patched]
		coder.patch(p)
		c.patched, c.covered = c.patched+1, p.skip+1
	}
	if c.mcus == c.interval && c.interval > 0 {
		if c.covered == 0 {
			coder.restart()
		}
		c.restarts++
		c.mcus, c.lastDC = 0, [4]int32{}
	}
	c.mcus, c.done, c.covered = c.mcus+1, c.done+1, max(c.covered-1, 0)
	return c.covered == 0
}

// band has a bit set for each AC coefficient of the scan.
func (s *scan) band() uint64 { return ^uint64(0) >> (63 - s.last) >> s.first << s.first &^ 1 }
