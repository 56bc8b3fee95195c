package jpeg

import "math/bits"

// A position is a coefficient's place in the 8×8 grid of frequencies.
type position struct {
	u, v uint8 // across and down
	near uint8 // in cell.near
	zone uint8 // a few classes of like positions
}

var zigzag = func() (z [64]position) {
	k := 0
	for sum := range uint8(15) {
		for i := range sum + 1 {
			u, v := i, sum-i
			if sum%2 == 1 {
				u, v = v, u
			}
			if u < 8 && v < 8 {
				z[k] = position{u, v, (v+2)*nearStride + u + 2, min(max(sum, 1)-1, 7)}
				k++
			}
		}
	}
	return z
}()

// relative is v over scale in units of 1/256, given 1<<24/scale.
func relative(v, inverse int32) int32 { return int32(min(max(int64(v)*int64(inverse)>>16, -1<<11), 1<<11)) }

func ones(mask uint64) int32 { return int32(bits.OnesCount64(mask)) }

// codeBlock codes the AC coefficients of src into n.here, in zigzag order. At the
// start, and after each one that is not zero, it says whether any more follow.
func (c *coder) codeBlock(pl *plane, n *neighbours, src *block) {
	var scale int32
	for k := uint(0); k < 63 && c.codeMore(pl, n, k, scale, src.nonzero>>k > 1); {
		for run := uint(0); k < 63; run++ {
			k++
			var v int32
			if v, scale = c.codeCoefficient(pl, n, k&63, run, int32(src.coef[k&63])); v != 0 {
				n.note(pl, k&63, v)
				break
			}
		}
	}
}

// codeMore codes whether any coefficient after k is not zero.
func (c *coder) codeMore(pl *plane, n *neighbours, k uint, scale int32, more bool) bool {
	k &= 63
	here, zone := n.here, uint(zigzag[k].zone)
	if k == 0 {
		zone = 8
	}
	a, l := n.above.nonzero, n.left.nonzero
	ahead := ones(a>>k>>1) + ones(l>>k>>1)
	behind := ones(a) + ones(l) - ahead
	wide := 2*ahead + ones(n.aboveLeft.nonzero>>k>>1) + ones(n.aboveRight.nonzero>>k>>1)
	var gap int32
	for i := range 4 {
		gap += abs(n.leftGap[i]) + abs(n.topGap[i])
	}
	inverse := int64(pl.inverse[(k+1)&63])
	t := &pl.more
	const m = tableSize - 1
	t0 := &t[0][(k<<4|coarse(wide, 15))&m]
	t1 := &t[1][(k<<4|coarse(ones(here.nonzero), 15))&m]
	t2 := &t[2][((coarse(ahead, 9)*10+coarse(behind, 9))*10+coarse(ones(here.nonzero), 9))&m]
	t3 := &t[3][((zone<<4|coarse(int32(int64(gap)*inverse>>19), 15))*7+coarse(wide, 13)>>1)&m]
	t4 := &t[4][(k<<4|coarse(ones(n.guide.nonzero>>k>>1), 7)<<1|uint(count(n.guide.nonzero != 0)))&m]
	t5 := &t[5][((zone<<4|coarse(scale>>2, 15))*7+coarse(abs(int32(here.coef[k])), 6))&m]
	t6 := &t[6][((zone<<4|coarse(int32(int64(n.activity)*inverse>>17), 15))*7+min(uint(ones(here.nonzero<<(63-k)>>56)), 6))&m]
	more, step := c.ask(*t0+*t1+*t2+*t3+*t4+*t5+*t6, more)
	*t0 += step
	*t1 += step
	*t2 += step
	*t3 += step
	*t4 += step
	*t5 += step
	*t6 += step
	return more
}

// codeCoefficient codes coefficient k, which follows run zeros. It also returns
// the magnitude that was expected, in 1/64.
func (c *coder) codeCoefficient(pl *plane, n *neighbours, k, run uint, value int32) (coded, scale int32) {
	k &= 63
	at, here := zigzag[k], n.here
	u, v, near := at.u&7, at.v&7, at.near&(nearSize-1)
	inverse := int64(pl.inverse[k])
	steps := func(edge int32) int32 { return int32(int64(edge) * inverse >> 14) }
	above, left, guide := int32(n.above.coef[k]), int32(n.left.coef[k]), int32(n.guide.coef[k])

	hints := [features]int32{
		steps(n.leftGap[v]), steps(n.topGap[u]),
		steps(n.rightGoal[v] - here.right[v]), steps(n.bottomGoal[u] - here.bottom[u]),
		above << 6, left << 6, guide * pl.guideRatio[k] >> 2, int32(n.aboveRight.coef[k]) << 6,
	}
	if v == 0 {
		hints[7] = steps(n.trendX)
	} else if u == 0 {
		hints[7] = steps(n.trendY)
	}
	mean := pl.mean[k].dot(&hints)
	sizes := [features]int32{
		int32(here.near[near]) << 3,
		(int32(n.above.near[near]) + int32(n.left.near[near])) << 2,
		(abs(above) + abs(left)) << 5,
		(abs(int32(n.aboveLeft.coef[k])) + abs(int32(n.aboveRight.coef[k]))) << 5,
		int32(n.guide.near[near])<<1 + abs(guide)<<4,
		(abs(hints[0]) + abs(hints[1])) >> 1,
		steps(n.activity),
		abs(mean),
	}
	scale = min(max(pl.scale[k].dot(&sizes), 0), 1<<20) + 4
	perScale := 1 << 24 / (scale + 24)
	lean := relative(mean, perScale)
	scaleLevel, leanLevel := min(level(scale)-4, 47), coarse(abs(lean)>>4, 11)

	t := &pl.size
	const m = tableSize - 1
	zone := uint(at.zone)
	t0 := &t[0][(scaleLevel*12+leanLevel)&m]
	t1 := &t[1][(k<<4|scaleLevel/3)&m]
	t2 := &t[2][((zone<<3|min(run, 7))<<4|coarse(ones(n.above.nonzero>>k)+ones(n.left.nonzero>>k), 15))&m]
	t3 := &t[3][((coarse(abs(above), 7)<<3|coarse(abs(left), 7))<<4|scaleLevel/3)&m]
	t4 := &t[4][((coarse(int32(here.near[near]), 15)<<3|zone)<<3|coarse(ones(here.nonzero), 14)>>1)&m]
	t5 := &t[5][((uint(pl.stepLevel[k])>>1<<3|coarse(abs(guide), 7))<<4|scaleLevel/3)&m]

	// Rung 0 is zero. Where large values are expected, later rungs are wider.
	shift := max(bits.Len32(uint32(scale))-8, 0)
	size := abs(value)
	target := (size-1)>>shift + 1
	var rung int32
	for ; rung < maxRung; rung++ {
		i := min(rung, rungs-1) & (rungs - 1)
		past, step := c.ask(t0[i]+t1[i]+t2[i]+t3[i]+t4[i]+t5[i], target > rung)
		t0[i] += step
		t1[i] += step
		t2[i] += step
		t3[i] += step
		t4[i] += step
		t5[i] += step
		if !past {
			break
		}
	}
	if rung == maxRung {
		rung += c.escape(target - maxRung)
	}
	if rung > 0 {
		low := size - 1
		size = rung - 1
		if shift > 0 {
			t := &pl.low[leanLevel&15][count(rung > 1)]
			upper, step := c.ask(*t, low>>(shift-1)&1 != 0)
			*t += step
			size = (size<<1|int32(count(upper)))<<(shift-1) | c.plain(low, shift-1)
		}
		size = min(size, 1<<15-2) + 1

		flip := mean >> 31
		t := &pl.sign
		s0 := &t[0][(min(level(abs(lean)>>2), 31)<<4|coarse(relative(size<<6, perScale)>>5, 15))&m]
		s1 := &t[1][(k<<4|leanLevel)&m]
		agree := func(v int32) uint { return uint(min(max(v^flip-flip, -1), 1) + 1) }
		s2 := &t[2][((((zone*3+agree(above))*3+agree(left))*3+agree(guide))*3+agree(int32(n.aboveLeft.coef[k])))&m]
		against, step := c.ask(*s0+*s1+*s2, value^flip < 0)
		*s0 += step
		*s1 += step
		*s2 += step
		flip ^= -int32(count(against))
		coded = size ^ flip - flip
	}
	if n.learns {
		miss := relative(coded<<6-mean, perScale) * c.rate
		sizeMiss := relative(abs(coded)<<6-scale, perScale) * c.rate
		for i := range features {
			pl.mean[k][i] += int32((int64(miss)*int64(relative(hints[i], perScale)) + 1<<(15+Tune[3])) >> (16+Tune[3]))
			pl.scale[k][i] = max(0,pl.scale[k][i]+int32((int64(sizeMiss)*int64(relative(sizes[i], perScale)) + 1<<(15+Tune[4])) >> (16+Tune[4])))
		}
	}
	return coded, scale
}

// maxRung is where a magnitude leaves the ladder for an escape code.
const maxRung = 20

// note records that coefficient k is value, which is not zero.
func (n *neighbours) note(pl *plane, k uint, value int32) {
	at, here := zigzag[k], n.here
	here.coef[k] = int16(value)
	here.nonzero |= 1 << k

	u, v := at.u&7, at.v&7
	across, down := value*pl.step[k]*edgeWeight[u], value*pl.step[k]*edgeWeight[v]
	n.leftGap[v] -= across
	n.topGap[u] -= down
	here.right[v] += across * (1 - int32(u&1)*2)
	here.bottom[u] += down * (1 - int32(v&1)*2)

	size := uint16(min(abs(value), 2047))
	const row = nearStride
	around := (*[4*row + 1]uint16)(here.near[at.near-2*row:])
	around[0] += size
	around[row-1] += size
	around[row] += 3 * size
	around[row+1] += size
	around[2*row-2] += size
	around[2*row-1] += 3 * size
	around[2*row+1] += 3 * size
	around[2*row+2] += size
	around[3*row-1] += size
	around[3*row] += 3 * size
	around[3*row+1] += size
	around[4*row] += size
}
