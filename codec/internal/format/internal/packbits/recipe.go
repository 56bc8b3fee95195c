package packbits

import (
	"bufio"
	"encoding/binary"
	"io"
)

// A recipe steers the encoder. It is empty or one of the Rules, or else it is a
// style in four bytes and then the packets that the style gets wrong: for each,
// how many were right before it, and its first byte.

// Rules are the recipes of the usual encoders, which stream version 1 knows.
var Rules = [][]byte{{pairsUnlessEnclosed}, {pairsAtStart}, {pairsNever}, {pairsAlways}}

// Encoders differ in when they write two equal bytes as a run.
const (
	pairsUnlessEnclosed = iota // by literal bytes; this is libtiff's rule
	pairsAtStart               // of a packet
	pairsNever
	pairsAlways
)

const styleSize = 4

// A style is the habits of an encoder.
type style struct {
	rule         byte
	literal, run int  // the longest packets
	acrossRows   bool // packets go on past the end of a row
}

func (s style) marshal() []byte {
	b := []byte{s.rule, byte(s.literal - 1), byte(s.run - 1), 0}
	if s.acrossRows {
		b[3] = 1
	}
	return b
}

func unmarshal(recipe []byte) (s style, departures []byte) {
	s = style{literal: MaxPacket, run: MaxPacket}
	if len(recipe) > 0 {
		s.rule = recipe[0]
	}
	if len(recipe) < styleSize {
		return s, nil
	}
	s.literal, s.run, s.acrossRows = int(recipe[1])%MaxPacket+1, int(recipe[2])%MaxPacket+1, recipe[3] != 0
	return s, recipe[styleSize:]
}

// guess returns the first byte of the packet that the style makes of the start of b.
func (s style) guess(b []byte) byte {
	n := 0
	for n < min(len(b), s.literal) {
		run := s.runLength(b[n:])
		literal := run == 1
		if run == 2 {
			enclosed := n > 0 && n+2 <= s.literal && s.runLength(b[n+2:]) == 1
			literal = s.rule == pairsNever || s.rule == pairsAtStart && n > 0 || s.rule == pairsUnlessEnclosed && enclosed
		}
		if !literal {
			break
		}
		n += run
	}
	if n == 0 {
		return byte(1 - s.runLength(b))
	}
	return byte(min(n, s.literal) - 1)
}

func (s style) runLength(b []byte) int {
	n := 0
	for n < min(len(b), s.run) && b[n] == b[0] {
		n++
	}
	return n
}

// Describe returns a recipe with which Encode gives the packets of any encoder.
// It is at most twice as long as they are. stored opens them, and they stand for
// size bytes in rows of rowSize.
func Describe(stored func() io.Reader, size, rowSize int64) []byte {
	s := style{literal: 1, run: 1}
	walk(stored(), size, func(head byte, at int64) bool {
		n := length(head)
		if head < noPacket {
			s.literal = max(s.literal, n)
		} else {
			s.run = max(s.run, n)
		}
		s.acrossRows = s.acrossRows || at%rowSize+int64(n) > rowSize
		return true
	})
	var best []byte
	for s.rule = range byte(len(Rules)) {
		recipe, right := s.marshal(), uint64(0)
		plain := newCursor(NewReader(bufio.NewReader(stored())), size, rowSize, s)
		walk(stored(), size, func(head byte, _ int64) bool {
			if ahead := plain.ahead(); len(ahead) > 0 && plain.guess(ahead) == head {
				right++
			} else {
				recipe, right = append(binary.AppendUvarint(recipe, right), head), 0
			}
			plain.advance(length(head))
			return best == nil || len(recipe) < len(best)
		})
		if best == nil || len(recipe) < len(best) {
			best = recipe
		}
	}
	return best
}

// walk shows visit the first byte of each packet, and its place in the plain bytes.
func walk(stored io.Reader, size int64, visit func(head byte, at int64) bool) {
	in := bufio.NewReader(stored)
	for at := int64(0); at < size; {
		head, err := in.ReadByte()
		if err != nil || !visit(head, at) {
			return
		}
		at += int64(length(head))
		_, _ = in.Discard(storedLength(head)) // the next read meets any error again
	}
}
