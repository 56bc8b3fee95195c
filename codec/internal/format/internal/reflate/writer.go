package reflate

import "encoding/binary"

// A writer turns pieces into the bits of a deflate stream.
type writer struct {
	out  []byte
	acc  uint64
	have int

	lit  [litSymbols]code
	dist [distSymbols]code
}

// bits writes the low n bits of v, at most 32.
func (w *writer) bits(v, n int) {
	w.acc |= uint64(v) & (1<<(n&63) - 1) << (w.have & 63)
	if w.have += n; w.have >= 32 {
		w.out = binary.LittleEndian.AppendUint32(w.out, uint32(w.acc))
		w.acc >>= 32
		w.have -= 32
	}
}

func (w *writer) code(c code) { w.bits(int(c.bits), int(c.length)) }

// align pads the last byte with zeros and moves all bits to out.
func (w *writer) align() {
	for ; w.have > 0; w.have -= 8 {
		w.out = append(w.out, byte(w.acc))
		w.acc >>= 8
	}
	w.have = 0
}

func (w *writer) write(p *piece) error {
	if p.opens {
		w.bits(oneIf(p.last)|p.kind<<1, 3)
	}
	if p.kind == stored {
		w.align()
		w.bits(len(p.tokens), 16)
		w.bits(^len(p.tokens), 16)
		for _, t := range p.tokens {
			w.out = append(w.out, byte(t))
		}
		return nil
	}
	if p.opens {
		if err := w.writeCodes(p); err != nil {
			return err
		}
	}
	for _, t := range p.tokens {
		if !t.isMatch() {
			w.code(w.lit[byte(t)])
			continue
		}
		symbol, extra := lengthSymbol(t.length())
		w.codeAnd(w.lit[symbol], t.length()-minMatch, extra)
		symbol, extra = distSymbol(t.dist())
		w.codeAnd(w.dist[symbol], t.dist()-1, extra)
	}
	if p.closes {
		w.code(w.lit[endOfBlock])
	}
	return nil
}

// codeAnd writes a code and then the low n bits of v.
func (w *writer) codeAnd(c code, v, n int) {
	w.bits(int(c.bits)|v<<(c.length&15), int(c.length)+n)
}

func (w *writer) writeCodes(p *piece) error {
	if h := &p.header; p.kind == dynamic {
		w.bits(h.lits-257, 5)
		w.bits(h.dists-1, 5)
		w.bits(h.lens-4, 4)
		for _, symbol := range lenOrder[:h.lens] {
			w.bits(int(h.lenLengths[symbol]), 3)
		}
		var codes [lenSymbols]code
		if err := assignCodes(codes[:], h.lenLengths[:]); err != nil {
			return err
		}
		for _, s := range h.steps {
			w.codeAnd(codes[s.symbol], int(s.extra), stepExtraBits[s.symbol])
		}
	}
	lit, dist, err := p.codeLengths()
	if err != nil {
		return err
	}
	if err := assignCodes(w.lit[:], lit); err != nil {
		return err
	}
	return assignCodes(w.dist[:], dist)
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
