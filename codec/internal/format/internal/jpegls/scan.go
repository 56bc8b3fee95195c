package jpegls

import (
	"cmp"
	"math/bits"

	"github.com/edged/edged/codec/container"
)

// parameters are the standard's MAXVAL, NEAR, RESET and T1 to T3. A zero asks for the default.
type parameters struct {
	most, near, reset int
	thresholds        [3]int
}

// A context holds the standard's A, B, C and N. In one for the end of a run, b is its Nn.
type context struct{ a, b, c, n int }

// runBits is the standard's J.
var runBits = [32]int{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 9, 10, 11, 12, 13, 14, 15}

type scan struct {
	parameters
	step, span      int // of the quantised errors
	limit, spanBits int // of a Golomb code

	regular [365]context
	runEnd  [2]context

	data    []byte
	current byte
	left    int // bits in current
	damaged bool
}

func newScan(data []byte, p parameters, most int) *scan {
	p.most, p.reset = cmp.Or(p.most, most), cmp.Or(p.reset, 64)
	least := p.near + 1
	for i, basic := range []int{3, 7, 21} {
		t := (min(p.most, 4095)+128)/256*(basic-2-i) + 2 + i + (3+2*i)*p.near
		if p.most < 128 {
			t = max(2+i, basic/(256/(p.most+1))+(3+2*i)*p.near)
		}
		if t > p.most || t < least {
			t = least
		}
		least = cmp.Or(p.thresholds[i], t)
		p.thresholds[i] = least
	}
	s := &scan{parameters: p, data: data, step: 2*p.near + 1}
	s.span = (p.most+2*p.near)/s.step + 1
	depth := max(2, bits.Len(uint(p.most)))
	s.limit, s.spanBits = 2*(depth+max(8, depth)), bits.Len(uint(s.span-1))
	start := context{a: max(2, (s.span+32)/64), n: 1}
	s.runEnd = [2]context{start, start}
	for i := range s.regular {
		s.regular[i] = start
	}
	return s
}

// A line is one channel's row and the row above, each with a sample beyond either end.
type line struct{ above, row []int }

// decode fills so many channels from the first, which alternate by sample or else by line.
func (s *scan) decode(r *container.Raster, first, channels int, bySample, signed bool) bool {
	lines, runIndex := make([]line, channels), make([]int, channels)
	for c := range lines {
		lines[c] = line{make([]int, r.Width+2), make([]int, r.Width+2)}
	}
	together, flip := 1, 0
	if bySample {
		together = channels
	}
	if signed {
		flip = 1 << (r.Depth - 1)
	}
	for y := 0; y < r.Height && !s.damaged; y++ {
		for c := range lines {
			l := &lines[c]
			l.above, l.row = l.row, l.above
			l.row[0], l.above[r.Width+1] = l.above[1], l.above[r.Width]
		}
		for c := 0; c < channels; c += together {
			s.decodeLines(lines[c:c+together], r.Width, &runIndex[c])
		}
		for c, l := range lines {
			for x, v := range l.row[1:][:r.Width] {
				r.Set(r.Index(x, y, first+c), uint16(v^flip))
			}
		}
	}
	return !s.damaged
}

func (s *scan) decodeLines(lines []line, width int, runIndex *int) {
	for x := 1; x <= width; x++ {
		var contexts [4]int
		for c, l := range lines {
			contexts[c] = 81*s.quantise(l.above[x+1]-l.above[x]) + 9*s.quantise(l.above[x]-l.above[x-1]) + s.quantise(l.above[x-1]-l.row[x-1])
		}
		if contexts != [4]int{} {
			for c, l := range lines {
				a, b := l.row[x-1], l.above[x]
				l.row[x] = s.sample(contexts[c], min(max(a+b-l.above[x-1], min(a, b)), max(a, b)))
			}
			continue
		}
		for end := x + s.run(width+1-x, runIndex); x < end; x++ {
			for _, l := range lines {
				l.row[x] = l.row[x-1]
			}
		}
		if x <= width {
			for _, l := range lines {
				l.row[x] = s.endOfRun(l.row[x-1], l.above[x], len(lines) == 1, *runIndex)
			}
			*runIndex = max(*runIndex-1, 0)
		}
	}
}

func (s *scan) quantise(gradient int) int {
	size, q := abs(gradient), 1
	if size <= s.near {
		return 0
	}
	for q < 4 && size >= s.thresholds[q-1] {
		q++
	}
	return sign(gradient) * q
}

func (s *scan) sample(q, predicted int) int {
	c := &s.regular[abs(q)]
	predicted = min(max(predicted+sign(q)*c.c, 0), s.most)
	k := order(c.n, c.a)
	mapped := s.golomb(k, s.limit)
	e := mapped>>1 ^ -(mapped & 1)
	if s.near == 0 && k == 0 && 2*c.b <= -c.n {
		e = ^e
	}
	c.a, c.b = c.a+abs(e), c.b+e*s.step
	c.count(s.reset)
	if c.b <= -c.n {
		c.b, c.c = max(c.b+c.n, 1-c.n), max(c.c-1, -128)
	} else if c.b > 0 {
		c.b, c.c = min(c.b-c.n, 0), min(c.c+1, 127)
	}
	return s.rebuild(predicted, sign(q)*e)
}

func (s *scan) run(left int, index *int) (length int) {
	for s.bits(1) == 1 {
		if length += 1 << runBits[*index]; length <= left {
			*index = min(*index+1, len(runBits)-1)
		}
		if length >= left {
			return left
		}
	}
	return min(length+s.bits(runBits[*index]), left)
}

func (s *scan) endOfRun(a, b int, alone bool, index int) int {
	kind, predicted, direction := 0, b, sign(b-a)
	if alone && abs(a-b) <= s.near {
		kind, predicted, direction = 1, a, 1
	}
	c := &s.runEnd[kind]
	k := order(c.n, c.a+c.n>>1*kind)
	mapped := s.golomb(k, s.limit-runBits[index]-1)
	e := (mapped + kind + 1) / 2
	if odd := (mapped+kind)&1 == 1; odd == (k != 0 || 2*c.b >= c.n) && e != 0 {
		e = -e
		c.b++
	}
	c.a += (mapped + 1 - kind) >> 1
	c.count(s.reset)
	return s.rebuild(predicted, direction*e)
}

func (c *context) count(reset int) {
	if c.n == reset {
		c.a, c.b, c.n = c.a>>1, c.b>>1, c.n>>1
	}
	c.n++
}

func (s *scan) rebuild(predicted, e int) int {
	v := predicted + e*s.step
	if v < -s.near {
		v += s.span * s.step
	} else if v > s.most+s.near {
		v -= s.span * s.step
	}
	return min(max(v, 0), s.most)
}

func order(n, a int) (k int) {
	for k < 24 && n<<k < a {
		k++
	}
	return k
}

func (s *scan) golomb(k, limit int) int {
	zeros := 0
	for s.bits(1) == 0 && !s.damaged {
		zeros++
	}
	if zeros >= limit-s.spanBits-1 {
		return s.bits(s.spanBits) + 1
	}
	return zeros<<k + s.bits(k)
}

// bits reads n bits. A byte after 0xff has only seven, or else it is a marker.
func (s *scan) bits(n int) (v int) {
	for range n {
		if s.left == 0 {
			if len(s.data) == 0 || s.current == 0xff && s.data[0] >= 0x80 {
				s.damaged = true
				return 0
			}
			if s.left = 8; s.current == 0xff {
				s.left = 7
			}
			s.current, s.data = s.data[0], s.data[1:]
		}
		s.left--
		v = v<<1 | int(s.current>>s.left&1)
	}
	return v
}

func abs(n int) int { return max(n, -n) }

// sign takes 0 for positive.
func sign(n int) int { return n>>(bits.UintSize-1) | 1 }
