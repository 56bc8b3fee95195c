package jpeg

import "math/bits"

// A scanReader decodes a scan and notes its quirks. It is lenient, because what
// it reads is written again and compared.
type scanReader struct {
	cursor
	bitReader
	all     []byte // the scan's data
	run     int32  // blocks that the current end-of-band code has yet to cover
	joinsAt int32  // the block with which the last run could have gone on, or 0
}

func (r *scanReader) block(m *member, b *block) {
	switch {
	case r.first > 0:
	case r.refines:
		b.coef[0] |= int16(r.bit() << r.shift)
	default:
		r.lastDC[m.index] += r.signed(r.symbol(m.dcTable) & 15)
		b.coef[0] = int16(r.lastDC[m.index] << r.shift)
	}
	switch {
	case r.last == 0:
	case r.refines:
		r.refineAC(m.acTable, b)
	case r.run > 0:
		r.run--
	default:
		r.firstAC(m.acTable, b)
	}
}

func (r *scanReader) firstAC(h *huffman, b *block) {
	// Most of a file passes through here, so the reader's bits are kept in variables.
	last, shift, ready, count := uint(r.last), r.shift&15, r.bits, r.count
	for k := uint(max(r.first, 1)); k <= last; k++ {
		e := uint(h.quick[ready>>(64-quickBits)])
		if count < quickBits+16 || e == 0 {
			r.bits, r.count = ready, count
			e = r.symbol(h) << 8
			ready, count = r.bits, r.count
		}
		zeros, size := e>>12, e>>8&15
		ready, count = ready<<(e&63), count-e&63
		if size == 0 && zeros < 15 {
			if r.bits, r.count = ready, count; r.first > 0 {
				r.startRun(zeros, int(k))
				r.run--
			}
			return
		}
		if k += zeros; size == 0 {
			continue
		}
		if k > last || size+shift > 15 {
			r.failed = true
			break
		}
		b.coef[k&63] = int16(extend(uint32(ready>>32), size) << shift)
		b.nonzero |= 1 << (k & 63)
		ready, count = ready<<size, count-size
	}
	r.bits, r.count = ready, count
}

// startRun reads the length of a run that starts at coefficient k.
func (r *scanReader) startRun(size uint, k int) {
	if k == r.first && r.blocks == r.joinsAt && r.blocks > 0 {
		r.breaks = append(r.breaks, r.blocks)
	}
	r.run = 1<<size + r.take(size)
	if r.joinsAt = r.blocks + r.run; r.run == maxRun {
		r.joinsAt = 0
	}
}

func (r *scanReader) refineAC(h *huffman, b *block) {
	ahead := r.band()
	for r.run == 0 && ahead != 0 {
		symbol := r.symbol(h)
		zeros, size := symbol>>4, symbol&15
		if size == 0 && zeros < 15 {
			r.startRun(zeros, bits.TrailingZeros64(ahead))
			break
		}
		value := int16(r.signed(min(size, 1)) << r.shift)
		free := ahead &^ b.nonzero
		for range zeros {
			free &= free - 1
		}
		if free == 0 {
			r.failed = true
			return
		}
		target := free & -free
		r.correct(b, ahead&(target-1))
		ahead &^= target | (target - 1)
		if value != 0 {
			b.coef[bits.TrailingZeros64(target)] = value
			b.nonzero |= target
		}
	}
	if r.run > 0 {
		r.correct(b, ahead)
		r.run--
	}
}

// correct reads one more bit of the coefficients in span that are not zero.
func (r *scanReader) correct(b *block, span uint64) {
	for span &= b.nonzero; span != 0; span &= span - 1 {
		c := &b.coef[bits.TrailingZeros64(span)]
		*c += int16(r.bit()<<r.shift) * (*c>>15 | 1)
	}
}

// pad notes the bits that fill the last byte. Repeating the first of them makes
// the note the same for any length of all ones or all zeros.
func (r *scanReader) pad() {
	pad := byte(0xff)
	if n := r.count % 8; n > 0 {
		pad = byte(int64(r.bits) >> (64 - n))
	} else if len(r.pads) > 0 {
		pad = r.pads[len(r.pads)-1]
	}
	for len(r.pads) <= r.restarts { // a patch may have stood for some markers
		r.pads = append(r.pads, pad)
	}
}

func (r *scanReader) patch(p *patch) { r.data, r.bits, r.count = r.all[p.end:], 0, 0 }

// skip makes the block flat, which costs the least.
func (r *scanReader) skip(m *member, b *block) { b.coef[0] = int16(r.lastDC[m.index]) }

func (r *scanReader) restart() {
	if len(r.data) < 2 {
		r.failed = true
		return
	}
	r.pad()
	r.data, r.bits, r.count = r.data[2:], 0, 0
	r.run, r.joinsAt = 0, 0
}
