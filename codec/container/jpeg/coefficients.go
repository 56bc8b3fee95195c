package jpeg

// maxRung is where a magnitude leaves the ladder for an escape code.
const maxRung = 20

// index keeps a context within a table. Contexts are packed from small levels;
// those of absurd pictures may spill into each other, alike on both ends.
const index = tableSize - 1

// codeMore codes whether any coefficient from k on is not zero.
func (c *coder) codeMore(pl *plane, n *surroundings, src *block, k uint) bool {
	k &= 63
	left, top := &n.gaps[leftEdge], &n.gaps[topEdge]
	gap := abs(left[0]) + abs(left[1]) + abs(left[2]) + abs(top[0]) + abs(top[1]) + abs(top[2])
	inverse, zone := int64(pl.inverse[k]), int32(zigzag[k].zone)
	ahead := ones(n.above.nonzero>>k) + ones(n.left.nonzero>>k)
	own := coarse(n.count)

	t := &pl.more
	t0 := &t[0][(int32(k)<<4|own)&index]
	t1 := &t[1][(coarse(ahead)<<6|own>>1<<3|coarse(n.around-ahead)>>1)&index]
	t2 := &t[2][(coarse(int32(int64(gap)*inverse>>19))<<6|zone<<3|coarse(ones(n.guide.nonzero>>k))&7)&index]
	t3 := &t[3][(coarse(int32(int64(n.activity)*inverse>>17))<<6|zone<<3|n.scale>>2&7)&index]
	more, step := c.ask(*t0+*t1+*t2+*t3, oneIf(src.nonzero>>k != 0))
	*t0 += step
	*t1 += step
	*t2 += step
	*t3 += step
	return more != 0
}

// codeBlock codes the AC coefficients of src into n.here, in zigzag order. At the
// start, and after the first zero of each run, it says whether any others follow.
func (c *coder) codeBlock(pl *plane, n *surroundings, src *block) {
	// This is the innermost loop. It is one function because calls here cost time.
	either := n.above.nonzero | n.left.nonzero
	for k, run := uint(1), int32(1); k < 64; k++ {
		if run == 1 && !c.codeMore(pl, n, src, k) {
			return
		}
		ahead := coarse(2 * ones(either>>k))
		at, inverse, w := zigzag[k], int64(pl.inverse[k]), &pl.linear[k]
		mean, magnitude := n.estimate(w, at, inverse)
		scale := level(magnitude)
		lean := 15 - atMost(scale-level(abs(mean))+10, 30)>>1 // how much of it the mean explains, 0 to 15
		beside := atMost(abs(int32(n.above.coef[k]))+abs(int32(n.left.coef[k])), 7)
		rough := scale * 11 >> 5 // a third

		t := &pl.size
		t0 := &t[0][(scale<<4|lean)&index]
		t1 := &t[1][(int32(k)<<4|rough)&index]
		t2 := &t[2][(int32(at.zone)<<7|atMost(run, 7)<<4|ahead)&index]
		t3 := &t[3][(int32(pl.stepLevel[k])<<7|beside<<4|rough)&index]
		sum := *t0 + *t1 + *t2 + *t3

		value := int32(src.coef[k])
		nonzero, step := c.ask(odds(sum), oneIf(value != 0))
		steps := ladder(step)
		if nonzero != 0 {
			// Where large values are expected, the rungs are wider.
			shift := uint(max((scale-22)>>2, 0)) & 15
			size := abs(value) - 1
			target, rung := size>>shift, int32(0)
			for lane := uint(16); rung < maxRung; lane, rung = min(lane+16, 48), rung+1 {
				past, step := c.ask(odds(sum>>(lane&63)), oneIf(target > rung))
				if steps += ladder(step) << (lane & 63); past == 0 {
					break
				}
			}
			if rung == maxRung {
				rung += c.escape(target - maxRung)
			}
			if shift > 0 {
				rung = c.codeWithinRung(&pl.half[(lean<<1|atMost(rung, 1))&31], rung, size, shift)
			}
			size = min(rung, 1<<15-2) + 1

			// The sign is coded as agreeing with the mean or not.
			flip := mean >> 31
			t := &pl.sign[(lean<<6|(level(size<<6)-scale+8)<<1&60|scale>>4)&index]
			against, step := c.ask(*t, int(uint32(value^flip)>>31))
			*t += step
			flip ^= -int32(against)
			value = size ^ flip - flip
		} else {
			value = 0 // a decoder's src holds an old row
		}
		*t0 += steps
		*t1 += steps
		*t2 += steps
		*t3 += steps
		if n.learns {
			n.learn(w, at, inverse, value, c.rate)
		}
		if run++; value != 0 {
			n.scale, run = scale, 0
			n.note(k, value, pl.step[k])
		}
	}
}

// codeWithinRung codes the low bits of size, and returns it.
func (c *coder) codeWithinRung(half *odds, rung, size int32, bits uint) int32 {
	upper, step := c.ask(*half, int(size>>(bits-1)&1))
	*half += step
	return (rung<<1|int32(upper))<<(bits-1) | c.plain(size, int(bits-1))
}
