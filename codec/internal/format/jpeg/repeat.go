package jpeg

// In frames that lie one below the other, much is often the same block for
// block: the text and scales around an ultrasound image, or a frame that a
// recorder has written twice.

// frameRows is how many rows of MCUs a frame of a stacked picture has, or 0.
func (p *picture) frameRows() int {
	if !p.stacked {
		return 0
	}
	return min(p.scans[0].interval/p.cols, p.rows)
}

// A history holds a plane's blocks from one frame ago.
type history struct {
	rows int
	past []block
	same [2][16]odds // by the last answer, and by how many coefficients the block has
	last int
}

// codeOrRepeat is codeBlock for a plane with a history. It first says whether
// the block is the one of a frame ago, if their DC and that block's detail make
// the question worth its cost.
func (s *strip) codeOrRepeat(pl *plane, n *surroundings, src *block, x, y int) {
	h := &pl.history
	old, at := &h.past[y%h.rows*pl.width+x], y*pl.cols+pl.from+x
	if old.nonzero != 0 && pl.dc[at] == pl.dc[at-h.rows*pl.cols] {
		t := &h.same[h.last][coarse(ones(old.nonzero))]
		var step odds
		h.last, step = s.ask(*t, oneIf([63]int16(src.coef[1:]) == [63]int16(old.coef[1:])))
		if *t += 4 * step; h.last == 1 { // it is the only term
			for k := uint(1); k < 64; k++ {
				if old.coef[k] != 0 {
					n.note(&pl.sites[k], int32(old.coef[k]))
				}
			}
			return
		}
	}
	s.codeBlock(pl, n, src)
	*old = n.here.block
}
