package tiff

import (
	"math/bits"
	"strconv"
	"strings"
)

// Group 4 (ITU-T T.6) codes where a row changes colour, relative to the row
// above. It leaves an encoder no choice.

type faxCode struct {
	value uint32
	size  int
}

func faxCodes(list string) (codes []faxCode) {
	for word := range strings.FieldsSeq(list) {
		value, _ := strconv.ParseUint(word, 2, 32) // the lists below are all binary
		codes = append(codes, faxCode{uint32(value), len(word)})
	}
	return codes
}

var (
	passMode       = faxCode{0b0001, 4}
	horizontalMode = faxCode{0b001, 3}
	endOfLine      = faxCode{1, 12}
	// verticalModes are for a change from three to the left of the one above to three to its right.
	verticalModes = faxCodes("0000010 000010 010 1 011 000011 0000011")

	// runCodes has for white and for black the runs 0 to 63, and then 64 to
	// longestRun in steps of 64 (ITU-T T.4, tables 2 and 3).
	runCodes = [2][]faxCode{faxCodes(`
		00110101 000111 0111 1000 1011 1100 1110 1111 10011 10100 00111 01000 001000 000011 110100 110101
		101010 101011 0100111 0001100 0001000 0010111 0000011 0000100 0101000 0101011 0010011 0100100
		0011000 00000010 00000011 00011010 00011011 00010010 00010011 00010100 00010101 00010110 00010111
		00101000 00101001 00101010 00101011 00101100 00101101 00000100 00000101 00001010 00001011 01010010
		01010011 01010100 01010101 00100100 00100101 01011000 01011001 01011010 01011011 01001010 01001011
		00110010 00110011 00110100 11011 10010 010111 0110111 00110110 00110111 01100100 01100101 01101000
		01100111 011001100 011001101 011010010 011010011 011010100 011010101 011010110 011010111 011011000
		011011001 011011010 011011011 010011000 010011001 010011010 011000 010011011
		` + longRuns), faxCodes(`
		0000110111 010 11 10 011 0011 0010 00011 000101 000100 0000100 0000101 0000111 00000100 00000111
		000011000 0000010111 0000011000 0000001000 00001100111 00001101000 00001101100 00000110111
		00000101000 00000010111 00000011000 000011001010 000011001011 000011001100 000011001101 000001101000
		000001101001 000001101010 000001101011 000011010010 000011010011 000011010100 000011010101
		000011010110 000011010111 000001101100 000001101101 000011011010 000011011011 000001010100
		000001010101 000001010110 000001010111 000001100100 000001100101 000001010010 000001010011
		000000100100 000000110111 000000111000 000000100111 000000101000 000001011000 000001011001
		000000101011 000000101100 000001011010 000001100110 000001100111 0000001111 000011001000
		000011001001 000001011011 000000110011 000000110100 000000110101 0000001101100 0000001101101
		0000001001010 0000001001011 0000001001100 0000001001101 0000001110010 0000001110011 0000001110100
		0000001110101 0000001110110 0000001110111 0000001010010 0000001010011 0000001010100 0000001010101
		0000001011010 0000001011011 0000001100100 0000001100101
		` + longRuns)}
)

const (
	longRuns = `
		00000001000 00000001100 00000001101 000000010010 000000010011 000000010100 000000010101 000000010110
		000000010111 000000011100 000000011101 000000011110 000000011111`
	longestRun = 2560
)

func (w *bitWriter) code(c faxCode) { w.bits(c.value, c.size) }

func (w *bitWriter) run(colour int, n int32) {
	for n >= 64 {
		part := min(n, longestRun) / 64
		w.code(runCodes[colour][63+part])
		n -= 64 * part
	}
	w.code(runCodes[colour][n])
}

func encodeGroup4(w *bitWriter, plain *plainRows, _ []byte) {
	width := int32(plain.segment.page.tileWidth)
	above, here := []int32{width, width, width}, []int32(nil)
	for row := plain.next(); row != nil && w.err == nil; row = plain.next() {
		here = appendChanges(here[:0], row, width)
		encodeChanges(w, here, above, width)
		above, here = here, above
	}
	w.code(endOfLine)
	w.code(endOfLine)
}

// appendChanges lists the pixels whose colour differs from the one before, so
// that even entries start black runs. Three times the width ends the list.
func appendChanges(changes []int32, row []byte, width int32) []int32 {
	var before byte
	for i, b := range row {
		for edges := b ^ (b>>1 | before<<7); edges != 0; {
			bit := bits.LeadingZeros8(edges)
			if x := int32(8*i + bit); x < width {
				changes = append(changes, x)
			}
			edges &^= 0x80 >> bit
		}
		before = b
	}
	return append(changes, width, width, width)
}

// encodeChanges codes one row. The names of the changes are the standard's.
func encodeChanges(w *bitWriter, here, above []int32, width int32) {
	a0, i, j := int32(-1), 0, 0 // here[i] and above[j] are the first changes after a0
	for a0 < width {
		for above[j] <= a0 {
			j++
		}
		colour := i & 1
		opposite := j + (j^colour)&1
		a1, b1, b2 := here[i], above[opposite], above[opposite+1]
		switch {
		case b2 < a1:
			w.code(passMode)
			a0 = b2
		case -3 <= a1-b1 && a1-b1 <= 3:
			w.code(verticalModes[3+a1-b1])
			a0, i = a1, i+1
		default:
			a2 := here[i+1]
			w.code(horizontalMode)
			w.run(colour, a1-max(a0, 0))
			w.run(1-colour, a2-a1)
			a0, i = a2, i+2
		}
	}
}
