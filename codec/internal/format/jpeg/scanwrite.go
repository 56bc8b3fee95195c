package jpeg

import "math/bits"

// A scanWriter codes a scan as libjpeg would, but for the scan's quirks.
type scanWriter struct {
	cursor
	bitWriter
	run         int32  // blocks that wait for an end-of-band code
	corrections []byte // their refinement bits, which follow that code
	nextBreak   int
	marker      byte // the number of the next restart marker
}

const (
	endOfBlock   = 0x00
	sixteenZeros = 0xf0
)

func (w *scanWriter) block(m *member, b *block) {
	if w.last-w.first == 63 && w.shift == 0 && !w.refines {
		w.whole(m, b)
		return
	}
	switch dc := int32(b.coef[0]) >> w.shift; {
	case w.first > 0:
	case w.refines:
		w.put(uint32(dc&1), 1)
	default:
		change := dc - w.lastDC[m.index]
		w.value(m.dcTable, 0, abs(change), change>>31)
		w.lastDC[m.index] = dc
	}
	if w.last == 0 {
		return
	}
	if w.nextBreak < len(w.breaks) && w.breaks[w.nextBreak] == w.blocks {
		w.nextBreak++
		w.endRun()
	}
	if w.refines {
		w.refineAC(m.acTable, b)
	} else {
		w.firstAC(m.acTable, b)
	}
}

// value writes the count of zeros before a coefficient and the coefficient, which
// is negative if sign is -1 and not if it is 0.
func (w *scanWriter) value(h *huffman, zeros uint, magnitude, sign int32) {
	size := uint(bits.Len32(uint32(magnitude)))
	w.symbol(h, zeros<<4|size, magnitude^sign, size)
}

// sizes has the bits of each int8's magnitude. Counting them is slow on some processors.
var sizes = func() (t [256]uint8) {
	for i := range t {
		t[i] = uint8(bits.Len32(uint32(abs(int32(int8(i))))))
	}
	return t
}()

// whole is what block does for a scan that has all of each block. Most files have no other kind.
func (w *scanWriter) whole(m *member, b *block) {
	h, v, zeros := m.dcTable, int32(b.coef[0])-w.lastDC[m.index], uint(0)
	w.lastDC[m.index] = int32(b.coef[0])
	left, k := b.nonzero&^1, uint(0)
	for {
		// This is w.value, without its calls.
		size := uint(sizes[uint8(v)]) & 31
		if v != int32(int8(v)) {
			size = uint(bits.Len32(uint32(abs(v)))) & 31
		}
		e := h.codes[byte(zeros<<4|size)]
		if e == 0 {
			w.failed = true
		}
		if w.put(e>>8<<size|uint32(v+v>>31)&(1<<size-1), uint(e&0xff)+size); left == 0 {
			break
		}
		next := uint(bits.TrailingZeros64(left)) & 63
		h, v, zeros, k, left = m.acTable, int32(b.coef[next]), next-k-1, next, left&(left-1)
		for ; zeros > 15; zeros -= 16 {
			w.symbol(h, sixteenZeros, 0, 0)
		}
	}
	if k < 63 {
		w.symbol(m.acTable, endOfBlock, 0, 0)
	}
}

func (w *scanWriter) firstAC(h *huffman, b *block) {
	next, shift := max(w.first, 1), w.shift&15
	for left := b.nonzero & w.band(); left != 0; left &= left - 1 {
		k := bits.TrailingZeros64(left)
		v := int32(b.coef[k&63])
		magnitude := abs(v) >> shift
		if magnitude == 0 {
			continue
		}
		if w.run > 0 {
			w.endRun()
		}
		zeros := uint(k - next)
		for ; zeros > 15; zeros -= 16 {
			w.symbol(h, sixteenZeros, 0, 0)
		}
		w.value(h, zeros, magnitude, v>>31)
		next = k + 1
	}
	switch {
	case next > w.last:
	case w.first == 0:
		w.symbol(h, endOfBlock, 0, 0)
	default:
		w.extendRun()
	}
}

func (w *scanWriter) refineAC(h *huffman, b *block) {
	var fresh, old, odd uint64 // not zero since this scan, or before it; this scan's bit
	for left := b.nonzero & w.band(); left != 0; left &= left - 1 {
		bit := left & -left
		v := abs(int32(b.coef[bits.TrailingZeros64(left)])) >> w.shift
		odd |= bit * uint64(v&1)
		if v == 1 {
			fresh |= bit
		} else if v > 1 {
			old |= bit
		}
	}
	if fresh != 0 {
		w.endRun()
	}
	// Each code passes some zeros and lands on a fresh coefficient or on a
	// sixteenth zero. The bits of the old coefficients on the way follow it.
	ahead := w.band()
	for fresh&ahead != 0 {
		free, zeros := ahead&^old, uint(0)
		for ; zeros < 15 && free&-free&fresh == 0; zeros++ {
			free &= free - 1
		}
		target := free & -free
		if target&fresh != 0 {
			w.value(h, zeros, 1, int32(b.coef[bits.TrailingZeros64(target)]>>15))
		} else {
			w.symbol(h, sixteenZeros, 0, 0)
		}
		for passed := old & ahead & (target - 1); passed != 0; passed &= passed - 1 {
			w.put(uint32(odd>>bits.TrailingZeros64(passed)&1), 1)
		}
		ahead &^= target | (target - 1)
	}
	if ahead != 0 {
		for passed := old & ahead; passed != 0; passed &= passed - 1 {
			w.corrections = append(w.corrections, byte(odd>>bits.TrailingZeros64(passed)&1))
		}
		w.extendRun()
	}
}

func (w *scanWriter) extendRun() {
	if w.run++; w.run == maxRun {
		w.endRun()
	}
}

func (w *scanWriter) endRun() {
	if w.run == 0 {
		return
	}
	size := uint(bits.Len32(uint32(w.run))) - 1
	w.symbol(w.members[0].acTable, size<<4, w.run, size)
	for _, bit := range w.corrections {
		w.put(uint32(bit), 1)
	}
	w.run, w.corrections = 0, w.corrections[:0]
}

// finish writes all that is pending and fills the last byte.
func (w *scanWriter) finish() {
	w.endRun()
	pad := byte(0xff)
	if len(w.pads) > 0 {
		pad = w.pads[min(w.restarts, len(w.pads)-1)]
	}
	n := -w.count % 8
	w.put(uint32(pad)&(1<<n-1), n)
	w.drain()
}

func (w *scanWriter) restart() {
	w.finish()
	w.out = append(w.out, 0xff, markerRestart+w.marker%8)
	w.marker++
}

func (w *scanWriter) patch(p *patch) {
	w.drain()
	w.out, w.count = append(w.out, p.data...), 0
	if n := len(p.data); n > 0 {
		w.marker = p.data[n-1] - markerRestart + 1
	}
}

// skip refuses detail, with which a forged stream could make work and fill no room.
func (w *scanWriter) skip(_ *member, b *block) { w.failed = w.failed || b.nonzero != 0 }

func abs(v int32) int32 { return (v ^ v>>31) - v>>31 }
