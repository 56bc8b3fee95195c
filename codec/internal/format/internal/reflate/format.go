package reflate

import (
	"errors"
	"math/bits"
)

// The limits of deflate, from RFC 1951.
const (
	windowSize = 1 << 15
	minMatch   = 3
	maxMatch   = 258
	maxCodeLen = 15
	maxStored  = 1<<16 - 1

	endOfBlock  = 256
	litSymbols  = 288 // of which two are never used, as are two distances
	distSymbols = 32
	lenSymbols  = 19 // the alphabet in which a header gives its code lengths

	// MaxRatio is the most that deflate can shrink anything by.
	MaxRatio = 1032
)

// The kinds of block.
const (
	stored = iota
	fixed
	dynamic
)

var errDamaged = errors.New("the deflate stream is damaged")

// A token is a literal byte, or a match: its length above its distance.
type token uint32

func match(length, dist int) token { return token(length<<16 | dist) }

func (t token) isMatch() bool { return t>>16 != 0 }
func (t token) length() int   { return int(t >> 16) } // 0 for a literal
func (t token) dist() int     { return int(t & 0xffff) }
func (t token) size() int     { return max(t.length(), 1) }

// lengthSymbol returns the symbol of a match length, and how many low bits of
// length-minMatch follow it.
func lengthSymbol(length int) (symbol, extra int) {
	if length == maxMatch {
		return 285, 0
	}
	v := uint(length - minMatch)
	extra = bits.Len(v|4) - 3
	return endOfBlock + 1 + 4*extra + int(v>>(extra&7)), extra
}

// distSymbol returns the symbol of a distance, and how many low bits of dist-1
// follow it.
func distSymbol(dist int) (symbol, extra int) {
	v := uint(dist - 1)
	extra = bits.Len(v|2) - 2
	return 2*extra + int(v>>(extra&15)), extra
}

// maxPiece is the most tokens that are held at once. zlib's blocks have fewer.
const maxPiece = 1 << 16

// A piece is a block, or a part of a long one. A stored block's bytes are its
// tokens.
type piece struct {
	opens, closes bool // its block
	last          bool // its block ends the stream
	kind          int
	header        header // of a dynamic block
	tokens        []token
}

func newPiece() *piece { return &piece{tokens: make([]token, 0, maxPiece)} }

// reset makes p the piece before a stream's first.
func (p *piece) reset() { p.last, p.closes = false, true }

func (p *piece) endsStream() bool { return p.last && p.closes }

// codeLengths returns those of the block's two Huffman codes.
func (p *piece) codeLengths() (lit, dist []uint8, err error) {
	if p.kind == dynamic {
		return p.header.codeLengths()
	}
	all := make([]uint8, 0, litSymbols+distSymbols)
	for _, run := range [][2]int{{144, 8}, {112, 9}, {24, 7}, {8, 8}, {distSymbols, 5}} {
		for range run[0] {
			all = append(all, uint8(run[1]))
		}
	}
	return all[:litSymbols], all[litSymbols:], nil
}

// A header is that of a dynamic block, as it was written.
type header struct {
	lits, dists, lens int // how many code lengths it gives of each alphabet
	lenLengths        [lenSymbols]uint8
	steps             []step
}

// A step gives one code length, or a run of them.
type step struct{ symbol, extra uint8 }

const (
	repeatLast = 16 + iota
	fewZeros
	manyZeros
)

// lenOrder is the order in which a header gives lenLengths.
var lenOrder = [lenSymbols]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

var stepExtraBits = [lenSymbols]int{repeatLast: 2, fewZeros: 3, manyZeros: 7}

// count is how many code lengths s gives.
func (s step) count() int {
	switch s.symbol {
	case repeatLast, fewZeros:
		return 3 + int(s.extra)
	case manyZeros:
		return 11 + int(s.extra)
	}
	return 1
}

func (h *header) codeLengths() (lit, dist []uint8, err error) {
	all := make([]uint8, 0, litSymbols+distSymbols)
	var length uint8
	for _, s := range h.steps {
		if s.symbol < repeatLast {
			length = s.symbol
		} else if s.symbol > repeatLast {
			length = 0
		}
		for range s.count() {
			all = append(all, length)
		}
	}
	if len(all) != h.lits+h.dists {
		return nil, nil, errDamaged
	}
	return all[:h.lits], all[h.lits:], nil
}

// A code is a Huffman code word, reversed as deflate writes it.
type code struct{ bits, length uint16 }

// assignCodes gives each symbol its canonical code. It fails if the lengths ask
// for more codes than there are.
func assignCodes(codes []code, lengths []uint8) error {
	var next [maxCodeLen + 2]int
	for _, n := range lengths {
		next[n+1]++
	}
	next[1] = 0
	for n := 2; n < len(next); n++ {
		next[n] = (next[n-1] + next[n]) << 1
	}
	if next[maxCodeLen+1] > 1<<(maxCodeLen+1) {
		return errDamaged
	}
	clear(codes)
	for symbol, n := range lengths {
		if n > 0 {
			codes[symbol] = code{bits.Reverse16(uint16(next[n])) >> (16 - n), uint16(n)}
			next[n]++
		}
	}
	return nil
}
