package tiff

import (
	"encoding/binary"
	"io"
	"math/bits"
)

// LZW leaves an encoder one choice: when to clear its table. A run is the
// number of codes between two clears.

const (
	lzwClear = 256
	lzwEnd   = 257
	lzwFirst = 258
	lzwCodes = 1 << 12
	// usualRun is libtiff's, when it clears because the table is full.
	usualRun = lzwCodes - 2 - lzwFirst
	// shortestRun keeps forged choices from making us do nothing but clear.
	shortestRun = 64
)

// lzwWidth is the size of the nth code of a run.
func lzwWidth(n int) int { return min(bits.Len(uint(lzwFirst+n)), 12) }

// lzwRuns returns a stream's runs as varints. It leaves out a last one that
// usualRun covers, and stops at maxRuns bytes.
func lzwRuns(in io.ByteReader) (runs []byte) {
	const maxRuns = 1 << 20
	var acc uint32
	for have, n := 0, 0; len(runs) < maxRuns; {
		for ; have < lzwWidth(n); have += 8 {
			b, err := in.ReadByte()
			if err != nil {
				return runs
			}
			acc = acc<<8 | uint32(b)
		}
		have -= lzwWidth(n)
		switch acc >> have & (1<<lzwWidth(n) - 1) {
		case lzwEnd:
			if n >= usualRun {
				runs = binary.AppendUvarint(runs, uint64(n+1))
			}
			return runs
		case lzwClear:
			if n > 0 {
				runs = binary.AppendUvarint(runs, uint64(n))
			}
			n = 0
		default:
			n++
		}
	}
	return runs
}

type lzwEncoder struct {
	w    *bitWriter
	runs []byte
	run  uint64
	n    int // codes in this run so far
	// table is a hash table of strings. An entry is the code of a string's
	// prefix, its last byte, and its own code.
	table [4 * lzwCodes]uint32
}

func encodeLZW(w *bitWriter, plain *plainRows, runs []byte) {
	e := &lzwEncoder{w: w, runs: runs}
	e.clear()
	row := plain.next()
	prefix := uint32(row[0])
	for row = row[1:]; row != nil && w.err == nil; row = plain.next() {
		for _, b := range row {
			key := prefix<<8 | uint32(b)
			slot := key * 2654435761 >> 18
			for e.table[slot] != 0 && e.table[slot]>>12 != key {
				slot = (slot + 1) % uint32(len(e.table))
			}
			if e.table[slot] != 0 {
				prefix = e.table[slot] % lzwCodes
				continue
			}
			if code := lzwFirst + e.n; code < lzwCodes {
				e.table[slot] = key<<12 | uint32(code)
			}
			e.write(prefix)
			prefix = uint32(b)
		}
	}
	e.write(prefix)
	w.bits(lzwEnd, lzwWidth(e.n))
}

func (e *lzwEncoder) write(code uint32) {
	e.w.bits(code, lzwWidth(e.n))
	if e.n++; uint64(e.n) == e.run {
		clear(e.table[:])
		e.clear()
	}
}

func (e *lzwEncoder) clear() {
	e.w.bits(lzwClear, lzwWidth(e.n))
	e.n, e.run = 0, usualRun
	if run, size := binary.Uvarint(e.runs); size > 0 {
		e.run, e.runs = max(run, shortestRun), e.runs[size:]
	}
}
