package tiff

import (
	"bufio"
	"io"
)

// maxPacket is the most bytes that a PackBits packet stands for.
const maxPacket = 128

// Encoders differ in when they write two equal bytes as a run.
const (
	pairsUnlessEnclosed = iota // by literal bytes; this is libtiff's rule
	pairsAtStart               // of a packet
	pairsNever
	pairsAlways
)

// An unpacker decodes PackBits.
type unpacker struct {
	in     *bufio.Reader
	packet [maxPacket]byte
	unread []byte
}

func (u *unpacker) Read(p []byte) (int, error) {
	for len(u.unread) == 0 {
		head, err := u.in.ReadByte()
		switch {
		case err != nil:
		case head < 128:
			u.unread = u.packet[:head+1]
			_, err = io.ReadFull(u.in, u.unread)
		case head > 128:
			u.unread = u.packet[:1-head]
			var b byte
			b, err = u.in.ReadByte()
			for i := range u.unread {
				u.unread[i] = b
			}
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, nil
}

func encodePackBits(w *bitWriter, plain *plainRows, choice []byte) {
	rule := byte(pairsUnlessEnclosed)
	if len(choice) > 0 {
		rule = choice[0]
	}
	for row := plain.next(); row != nil && w.err == nil; row = plain.next() {
		for len(row) > 0 {
			n := literalLength(row, rule)
			if n > 0 {
				w.bits(uint32(n-1), 8)
				_, _ = w.Write(row[:n]) // w keeps its error
			} else {
				n = runLength(row)
				w.bits(uint32(257-n)<<8|uint32(row[0]), 16)
			}
			row = row[n:]
		}
	}
}

func runLength(b []byte) int {
	n := 0
	for n < min(len(b), maxPacket) && b[n] == b[0] {
		n++
	}
	return n
}

// literalLength counts the first bytes of b that go into a literal packet.
func literalLength(b []byte, rule byte) int {
	n := 0
	for n < min(len(b), maxPacket) {
		run := runLength(b[n:])
		literal := run == 1
		if run == 2 {
			enclosed := n > 0 && n+2 <= maxPacket && runLength(b[n+2:]) == 1
			literal = rule == pairsNever || rule == pairsAtStart && n > 0 || rule == pairsUnlessEnclosed && enclosed
		}
		if !literal {
			break
		}
		n += run
	}
	return min(n, maxPacket)
}
