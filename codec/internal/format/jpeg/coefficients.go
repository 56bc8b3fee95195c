package jpeg

// maxRung is where a magnitude leaves the ladder for an escape code.
const maxRung = 20

// index keeps a context within a table. Contexts are packed from small levels;
// those of absurd pictures may spill into each other, alike on both ends.
const index = tableSize - 1

// codeMore codes whether any coefficient from a site on is not zero.
func (c *coder) codeMore(pl *plane, n *surroundings, src *block, at *site) bool {
	ahead, guided := ones(n.above.nonzero&-at.bit)+ones(n.left.nonzero&-at.bit), ones(n.guide.nonzero&-at.bit)
	left, top := &n.gaps[leftEdge], &n.gaps[topEdge]
	gap := abs(left[0]) + abs(left[1]) + abs(left[2]) + abs(top[0]) + abs(top[1]) + abs(top[2])
	inverse, zone, own := int64(at.inverse), at.zone<<3, few(n.count)

	t := &pl.more
	t0 := &t[0][(int32(at.k)<<4|own)&index]
	t1 := &t[1][(few(ahead)<<6|own>>1<<3|few(n.around-ahead)>>1)&index]
	t2 := &t[2][(coarse(int32(int64(gap)*inverse>>19))<<6|zone|few(guided)&7)&index]
	t3 := &t[3][(coarse(int32(int64(n.activity)*inverse>>17))<<6|zone|n.scale>>2&7)&index]
	chance, more := chanceOf(*t0+*t1+*t2+*t3), oneIf(src.nonzero >= at.bit)
	if c.decoder != nil {
		more = c.decoder.DecodeChance(chance)
	} else {
		c.queue.Put(uint64(chance), uint64(more))
	}
	step := c.stepFor(chance, more)
	*t0 += step
	*t1 += step
	*t2 += step
	*t3 += step
	return more != 0
}

// codeBlock codes the AC coefficients of src into n.here, in zigzag order. At the
// start, and after the first zero of each run, it says whether any others follow.
func (c *coder) codeBlock(pl *plane, n *surroundings, src *block) {
	// This is the innermost loop. Calls here cost time, so it and codeMore spell out c.ask.
	// Of the coefficients to come, how many are not zero in the left or the upper block.
	either := ones(n.above.nonzero | n.left.nonzero)
	for k, run := uint(1), int32(1); k < 64; k++ {
		at, w := &pl.sites[k], &pl.linear[k]
		if run == 1 && !c.codeMore(pl, n, src, at) {
			return
		}

		scale, lean, beside := n.estimate(w, at)
		rough := scale * 11 >> 5 // a third
		t := &pl.size
		t0 := &t[0][(scale<<4|lean)&index]
		t1 := &t[1][(int32(k)<<4|rough)&index]
		t2 := &t[2][(at.zone<<7|atMost(run, 7)<<4|few(2*either))&index]
		t3 := &t[3][(at.stepLevel<<7|beside<<4|rough)&index]
		sum := *t0 + *t1 + *t2 + *t3
		either += -beside >> 31

		value := int32(src.coef[k])
		chance, nonzero := chanceOf(odds(sum)), oneIf(value != 0)
		if c.decoder != nil {
			nonzero = c.decoder.DecodeChance(chance)
		} else {
			c.queue.Put(uint64(chance), uint64(nonzero))
		}
		steps := ladder(c.stepFor(chance, nonzero))
		if nonzero != 0 {
			// Where large values are expected, the rungs are wider.
			shift := uint(max((scale-22)>>2, 0)) & 15
			size := abs(value) - 1
			target, rung := size>>shift, int32(0)
			for lane := uint(16); rung < maxRung; lane, rung = 48-16*uint(oneIf(rung == 0)), rung+1 {
				chance, past := chanceOf(odds(sum>>(lane&63))), oneIf(target > rung)
				if c.decoder != nil {
					past = c.decoder.DecodeChance(chance)
				} else {
					c.queue.Put(uint64(chance), uint64(past))
				}
				if steps += ladder(c.stepFor(chance, past)) << (lane & 63); past == 0 {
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
			flip := n.mean >> 31
			t := &pl.sign[(lean<<6|(level(size<<6)-scale+8)<<1&60|scale>>4)&index]
			chance, against := chanceOf(*t), int(uint32(value^flip)>>31)
			if c.decoder != nil {
				against = c.decoder.DecodeChance(chance)
			} else {
				c.queue.Put(uint64(chance), uint64(against))
			}
			*t += c.stepFor(chance, against)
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
			n.learn(w, at, value, c.rate)
		}
		if run++; value != 0 {
			n.scale, run = scale, 0
			n.note(at, value)
		}
	}
}

// codeWithinRung codes the low bits of size, and returns it.
func (c *coder) codeWithinRung(half *odds, rung, size int32, bits uint) int32 {
	upper, step := c.ask(*half, int(size>>(bits-1)&1))
	*half += step
	return (rung<<1|int32(upper))<<(bits-1) | c.plain(size, int(bits-1))
}
