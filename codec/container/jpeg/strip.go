package jpeg

// A cell is what a coded block tells its neighbours.
type cell struct {
	block
	// near sums the magnitudes of the frequencies around each one, on a grid with
	// a margin.
	near [nearSize]uint16
	// right and bottom are the spectra of the block's edges.
	right, bottom [8]int32
}

const (
	nearStride = 10
	nearSize   = 128
	cellBytes  = blockBytes + 2*nearSize + 2*8*4
)

// A strip codes some columns of MCUs, from top to bottom.
type strip struct {
	coder
	planes []*plane
	done   int32 // blocks of the first component
	// Learning slows down from one rate to the other.
	firstRate, lastRate int32
}

// A plane is one component's share of a strip.
type plane struct {
	*component
	*model
	from, width int      // in blocks
	cells       [][]cell // the latest rows, with an empty cell at each end
	guide       *plane   // the component before, if any
	step        [64]int32
	inverse     [64]int32 // 65536/step
	guideRatio  [64]int32 // the guide's step over ours, in 1/256
	stepLevel   [64]uint8
}

func newStrip(p *picture, from, to int, models []*model) *strip {
	s := &strip{firstRate: 32 + Tune[1], lastRate: 12 + Tune[0]}
	var guide *plane
	for i, c := range p.components {
		pl := &plane{component: c, model: models[i], from: from * c.h, width: (to - from) * c.h, guide: guide}
		for range c.v + 1 {
			pl.cells = append(pl.cells, make([]cell, pl.width+2))
		}
		for k, q := range c.quant {
			pl.step[k] = max(q, 1)
			pl.inverse[k] = 1 << 16 / pl.step[k]
			pl.stepLevel[k] = uint8(coarse(pl.step[k], 15))
			if guide != nil {
				pl.guideRatio[k] = guide.step[k] << 8 / pl.step[k]
			}
		}
		s.planes, guide = append(s.planes, pl), pl
	}
	return s
}

var Tune = [16]int32{}

// code encodes the strip's part of a window, or decodes into it.
func (s *strip) code(w window, row int) {
	s.rate = s.lastRate + (s.firstRate-s.lastRate)*4000/(4000+s.done)
	for i, pl := range s.planes {
		for y := range pl.v {
			s.codeRow(pl, w[i][y*pl.cols+pl.from:][:pl.width], row*pl.v+y)
		}
	}
	s.done = min(s.done+int32(s.planes[0].width*s.planes[0].v), 1<<24)
}

func (pl *plane) cellRow(y int) []cell { return pl.cells[(y+len(pl.cells))%len(pl.cells)] }

func (s *strip) codeRow(pl *plane, blocks []block, y int) {
	cells, above := pl.cellRow(y), pl.cellRow(y-1)
	var dc [4][]int16
	for i := range dc {
		dc[i] = pl.dc[min(max(y+i-1, 0), pl.rows-1)*pl.cols:][:pl.cols]
	}
	var guides []cell
	if g := pl.guide; g != nil {
		guides = g.cellRow(y * g.v / pl.v)
	}
	var n neighbours
	for x := range blocks {
		n.here, n.left, n.guide = &cells[x+1], &cells[x], &cells[0]
		n.aboveLeft, n.above, n.aboveRight = &above[x], &above[x+1], &above[x+2]
		if guides != nil {
			n.guide = &guides[1+x*pl.guide.h/pl.h]
		}
		*n.here = cell{}
		n.survey(&dc, pl.from+x, pl.step[0], x == 0, y == 0)
		n.learns = (x+y)&int(Tune[2]) == 0
		s.codeBlock(pl, &n, &blocks[x])
		if s.decoder != nil {
			blocks[x] = n.here.block
		}
	}
}

// neighbours is what is known around a block while it is coded.
type neighbours struct {
	here, left, above, aboveLeft, aboveRight, guide *cell

	// leftGap and topGap are the steps across those edges that the coefficients
	// so far leave unexplained, by frequency along the edge.
	leftGap, topGap [8]int32
	// rightGoal and bottomGoal are the other two edges, as far as DC tells.
	rightGoal, bottomGoal [8]int32
	// trend is the slope of DC past the right and bottom edges.
	trendX, trendY int32
	activity       int32 // of DC all around
	learns         bool  // whether this block trains the linear estimates
}

// edgeWeight is what a cosine of each frequency adds to the near edge of its
// block, in 1/16. Odd ones take as much from the far edge.
var edgeWeight = [8]int32{11, 16, 17, 17, 16, 14, 11, 6}

// survey starts a block's edges from the four rows of DC around it.
func (n *neighbours) survey(dc *[4][]int16, x int, step int32, leftmost, topmost bool) {
	last := len(dc[1]) - 1
	west, east := max(x-1, 0), min(x+1, last)
	unit := step * edgeWeight[0]
	c := int32(dc[1][x])
	l, r, u, d := int32(dc[1][west])-c, int32(dc[1][east])-c, int32(dc[0][x])-c, int32(dc[2][x])-c
	ul, ur, dl, dr := int32(dc[0][west])-c, int32(dc[0][east])-c, int32(dc[2][west])-c, int32(dc[2][east])-c

	// Edges are kept relative to their own block's DC.
	n.leftGap, n.topGap = n.left.right, n.above.bottom
	n.leftGap[0] += l * unit
	n.topGap[0] += u * unit
	n.rightGoal[0], n.bottomGoal[0] = r*unit, d*unit
	n.rightGoal[1], n.bottomGoal[1] = (ur-dr)*unit>>2, (dl-dr)*unit>>2
	n.rightGoal[2], n.bottomGoal[2] = (ur+dr-2*r)*unit>>4, (dl+dr-2*d)*unit>>4
	n.trendX, n.trendY = (int32(dc[1][min(x+2, last)])-c-r)*unit, (int32(dc[3][x])-c-d)*unit
	n.activity = (2*(abs(l)+abs(r)+abs(u)+abs(d)) + abs(ul) + abs(ur) + abs(dl) + abs(dr)) * step
}
