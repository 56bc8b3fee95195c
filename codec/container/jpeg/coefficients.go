package jpeg

// maxRung is where a magnitude leaves the ladder for an escape code.
const maxRung = 20

// index keeps a context within a table. Contexts are packed from small levels;
// those of absurd pictures may spill into each other, alike on both ends.
const index = tableSize - 1

// codeMore codes whether any coefficient from a site on is not zero. So many are not in the left and upper blocks.
func (c *coder) codeMore(pl *plane, n *surroundings, src *block, at *site, ahead int32) bool {
	left, top := &n.gaps[leftEdge], &n.gaps[topEdge]
	gap := abs(left[0]) + abs(left[1]) + abs(left[2]) + abs(top[0]) + abs(top[1]) + abs(top[2])
	inverse, zone, own := int64(at.inverse), at.zone<<3, coarse(n.count)

	t := &pl.more
	t0 := &t[0][(int32(at.k)<<4|own)&index]
	t1 := &t[1][(coarse(ahead)<<6|own>>1<<3|coarse(n.around-ahead)>>1)&index]
	t2 := &t[2][(coarse(int32(int64(gap)*inverse>>19))<<6|zone|coarse(ones(n.guide.nonzero&-at.bit))&7)&index]
	t3 := &t[3][(coarse(int32(int64(n.activity)*inverse>>17))<<6|zone|n.scale>>2&7)&index]
	more, step := c.ask(*t0+*t1+*t2+*t3, oneIf(src.nonzero >= at.bit))
	*t0 += step
	*t1 += step
	*t2 += step
	*t3 += step
	return more != 0
}

// codeBlock codes the AC coefficients of src into n.here, in zigzag order. At the
// start, and after the first zero of each run, it says whether any others follow.
func (c *coder) codeBlock(pl *plane, n *surroundings, src *block) {
	// This is the innermost loop. It is one function because calls here cost time,
	// and it has c.ask as a closure, which the compiler inlines.
	ask := func(sum odds, bit int) (int, odds) {
		chance := chanceOf(sum)
		if c.decoder != nil {
			bit = c.decoder.DecodeChance(chance)
		} else {
			c.decide(chance, bit)
		}
		return bit, c.stepFor(chance, bit)
	}
	// Of the coefficients to come, how many are not zero in the left or the upper block.
	either := ones(n.above.nonzero | n.left.nonzero)
	for k, run := uint(1), int32(1); k < 64; k++ {
		at, w := &pl.sites[k], &pl.linear[k]
		if run == 1 && !c.codeMore(pl, n, src, at, ones(n.above.nonzero&-at.bit)+ones(n.left.nonzero&-at.bit)) {
			return
		}

		// What is expected of the coefficient and of its magnitude, in 1/64 of its quantiser step.
		u, v, near, inverse := at.u&7, at.v&7, at.near%nearSize, int64(at.inverse)
		left, top := n.gaps[leftEdge][v], n.gaps[topEdge][u]
		mean := int32((int64(w[leftEdge])*int64(left) + int64(w[topEdge])*int64(top) +
			int64(w[rightEdge])*int64(n.gaps[rightEdge][v]) + int64(w[bottomEdge])*int64(n.gaps[bottomEdge][u])) >> 16 * inverse >> 14)
		magnitude := 4 + int32((int64(w[gapWeight])*(int64(abs(left)+abs(top))*inverse>>15)+int64(w[meanWeight])*int64(abs(mean))+
			(int64(w[ownWeight])*int64(n.here.near[near])<<2+
				int64(w[aroundWeight])*int64(uint32(n.above.near[near])+uint32(n.left.near[near]))+
				int64(w[guideWeight])*int64(n.guide.near[near]))<<1)>>16)
		scale := level(magnitude)
		lean := int32(leans[uint8(scale-level(abs(mean)))])
		beside := atMost(abs(int32(n.above.coef[k]))+abs(int32(n.left.coef[k])), 7)
		rough := scale * 11 >> 5 // a third

		t := &pl.size
		t0 := &t[0][(scale<<4|lean)&index]
		t1 := &t[1][(int32(k)<<4|rough)&index]
		t2 := &t[2][(at.zone<<7|run<<4|int32(coarseLevels[uint8(2*either)]))&index]
		t3 := &t[3][(at.stepLevel<<7|beside<<4|rough)&index]
		sum := *t0 + *t1 + *t2 + *t3
		either += -beside >> 31

		value := int32(src.coef[k])
		nonzero, step := ask(odds(sum), oneIf(value != 0))
		steps := ladder(step)
		if nonzero != 0 {
			// Where large values are expected, the rungs are wider.
			shift := uint(max((scale-22)>>2, 0)) & 15
			size := abs(value) - 1
			target, rung := size>>shift, int32(0)
			for lane := uint(16); rung < maxRung; lane, rung = min(lane+16, 48), rung+1 {
				past, step := ask(odds(sum>>(lane&63)), oneIf(target > rung))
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
			against, step := ask(*t, int(uint32(value^flip)>>31))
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
			n.learn(w, at, value, mean, magnitude, c.rate)
		}
		if value != 0 {
			n.scale, run = scale, 0
			n.note(at, value)
		} else {
			run = min(run+1, 7)
		}
	}
}

// leans says how much of a magnitude the mean explains, by the difference of their levels.
var leans = func() (t [256]int8) {
	for i := range t {
		t[i] = int8(15 - min(int(int8(i))+10, 30)>>1)
	}
	return t
}()

// codeWithinRung codes the low bits of size, and returns it.
func (c *coder) codeWithinRung(half *odds, rung, size int32, bits uint) int32 {
	upper, step := c.ask(*half, int(size>>(bits-1)&1))
	*half += step
	return (rung<<1|int32(upper))<<(bits-1) | c.plain(size, int(bits-1))
}
