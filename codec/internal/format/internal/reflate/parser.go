package reflate

import (
	"encoding/binary"
	"errors"
	"io"
)

var errUnusual = errors.New("the deflate stream has stray bits")

// A parser reads the tokens of a deflate stream without carrying them out.
type parser struct {
	src     io.Reader
	store   [8 << 10]byte
	unread  []byte
	fetched int64
	err     error // of src

	acc  uint64
	have int // bits in acc; negative once more were taken than src had

	lit, dist table
}

func (r *parser) reset(src io.Reader) {
	r.src, r.unread, r.err, r.acc, r.have = src, nil, nil, 0, 0
}

// fill tops acc up to 48 bits, which hold any token, or to the end of src.
func (r *parser) fill() {
	if len(r.unread) >= 8 {
		r.acc |= binary.LittleEndian.Uint64(r.unread) << (r.have & 63)
		r.unread = r.unread[(63-r.have)>>3:]
		r.have |= 56
		return
	}
	if r.err == nil {
		kept := copy(r.store[:], r.unread)
		var n int
		n, r.err = io.ReadFull(r.src, r.store[kept:])
		r.unread, r.fetched = r.store[:kept+n], r.fetched+int64(n)
	}
	for ; r.have < 56 && len(r.unread) > 0; r.have += 8 {
		r.acc |= uint64(r.unread[0]) << (r.have & 63)
		r.unread = r.unread[1:]
	}
}

// take returns bits that fill has provided.
func (r *parser) take(n int) int {
	v := r.acc & (1<<(n&63) - 1)
	r.acc >>= n & 63
	r.have -= n
	return int(v)
}

func (r *parser) bits(n int) int {
	r.fill()
	return r.take(n)
}

// align skips to the next byte, over bits that must be zero.
func (r *parser) align() error {
	if r.bits(r.have&7) != 0 {
		return errUnusual
	}
	return nil
}

// trailer returns all bytes after the last block, if there are at most limit.
func (r *parser) trailer(limit int) ([]byte, error) {
	if err := r.align(); err != nil {
		return nil, err
	}
	var b []byte
	for r.fill(); r.have > 0; r.fill() {
		if len(b) == limit {
			return nil, errors.New("other data follow the deflate stream")
		}
		b = append(b, byte(r.take(8)))
	}
	if !errors.Is(r.err, io.EOF) && !errors.Is(r.err, io.ErrUnexpectedEOF) {
		return nil, r.err
	}
	return b, nil
}

// next replaces p with the piece that follows it.
func (r *parser) next(p *piece) error {
	p.opens, p.tokens = p.closes, p.tokens[:0]
	if p.opens {
		p.last, p.kind = r.bits(1) == 1, r.bits(2)
	}
	var err error
	switch {
	case p.kind == stored:
		err = r.readStored(p)
	case p.kind > dynamic:
		err = errDamaged
	default:
		if p.opens {
			err = r.readCodes(p)
		}
		if err == nil {
			err = r.readTokens(p)
		}
	}
	if r.have < 0 {
		return errDamaged
	}
	return err
}

func (r *parser) readStored(p *piece) error {
	if err := r.align(); err != nil {
		return err
	}
	n := r.bits(16)
	if r.bits(16) != n^maxStored {
		return errDamaged
	}
	for range n {
		p.tokens = append(p.tokens, token(r.bits(8)))
	}
	return nil
}

func (r *parser) readCodes(p *piece) error {
	if p.kind == dynamic {
		if err := r.readHeader(&p.header); err != nil {
			return err
		}
	}
	lit, dist, err := p.codeLengths()
	if err != nil {
		return err
	}
	if err := r.lit.build(lit); err != nil {
		return err
	}
	return r.dist.build(dist)
}

func (r *parser) readHeader(h *header) error {
	*h = header{lits: r.bits(5) + 257, dists: r.bits(5) + 1, lens: r.bits(4) + 4, steps: h.steps[:0]}
	for _, symbol := range lenOrder[:h.lens] {
		h.lenLengths[symbol] = uint8(r.bits(3))
	}
	if err := r.dist.build(h.lenLengths[:]); err != nil {
		return err
	}
	for n := 0; n < h.lits+h.dists; {
		r.fill()
		symbol := r.symbol(&r.dist)
		if symbol >= lenSymbols {
			return errDamaged
		}
		s := step{uint8(symbol), uint8(r.take(stepExtraBits[symbol]))}
		h.steps, n = append(h.steps, s), n+s.count()
	}
	return nil
}

func (r *parser) readTokens(p *piece) error {
	tokens := p.tokens[:maxPiece]
	for i := range tokens {
		if r.have < 48 {
			r.fill()
		}
		symbol := r.symbol(&r.lit)
		if symbol < endOfBlock {
			tokens[i] = token(symbol)
			continue
		}
		if symbol == endOfBlock {
			p.tokens, p.closes = tokens[:i], true
			return nil
		}
		length := maxMatch
		if n := symbol - endOfBlock - 1; n < 28 {
			extra := max(n>>2-1, 0)
			if length = minMatch + (n-4*extra)<<(extra&7) + r.take(extra); length == maxMatch {
				return errUnusual // it has a symbol of its own
			}
		}
		far := r.symbol(&r.dist)
		if symbol > 285 || far > 29 {
			return errDamaged
		}
		extra := max(far>>1-1, 0)
		tokens[i] = match(length, 1+(far-2*extra)<<(extra&15)+r.take(extra))
	}
	p.tokens, p.closes = tokens, false
	return nil
}

const (
	rootBits = 10
	noSymbol = 0xfff
)

// A table decodes one Huffman code. An entry is a symbol above the length of
// its code. A root entry of length 0 instead numbers a leaf, which the
// following bits index.
type table struct {
	root   [1 << rootBits]uint16
	leaves [][1 << (maxCodeLen - rootBits)]uint16
}

func (t *table) build(lengths []uint8) error {
	var codes [litSymbols]code
	if err := assignCodes(codes[:], lengths); err != nil {
		return err
	}
	const none = noSymbol<<4 | 1
	spread(t.root[:], 0, 1, none)
	t.leaves = t.leaves[:0]
	for symbol, c := range codes[:len(lengths)] {
		entry := uint16(symbol)<<4 | c.length
		if c.length > rootBits {
			root := &t.root[c.bits%(1<<rootBits)]
			if *root == none {
				*root = uint16(len(t.leaves)) << 4
				t.leaves = append(t.leaves, [1 << (maxCodeLen - rootBits)]uint16{})
				spread(t.leaves[*root>>4][:], 0, 1, none)
			}
			spread(t.leaves[*root>>4][:], int(c.bits>>rootBits), 1<<(c.length-rootBits), entry)
		} else if c.length > 0 {
			spread(t.root[:], int(c.bits), 1<<c.length, entry)
		}
	}
	return nil
}

func spread(entries []uint16, from, step int, entry uint16) {
	for i := from; i < len(entries); i += step {
		entries[i] = entry
	}
}

// symbol decodes from bits that fill has provided. It may return noSymbol.
func (r *parser) symbol(t *table) int {
	entry := t.root[r.acc%(1<<rootBits)]
	if entry&15 == 0 {
		entry = t.leaves[entry>>4][r.acc>>rootBits%(1<<(maxCodeLen-rootBits))]
	}
	r.acc >>= entry & 15
	r.have -= int(entry & 15)
	return int(entry >> 4)
}
