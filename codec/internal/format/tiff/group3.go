package tiff

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// Group 3 (ITU-T T.4) codes a row as its runs, or as Group 4 does. What stands
// between the rows differs from one device to the next.

// A framing says what stands before each row.
type framing struct {
	aligned bool // zeros up to a whole byte, and nothing else
	tagged  bool // a bit that tells how the row is coded
	twoD    bool // all rows are coded as in Group 4
}

// A lead is what stands before one row that is not aligned. The choices of a
// segment are its rows' leads, as varints. Zero is valid in any file.
type lead uint64

const (
	leadTwoD  lead = 1 << iota // the row is coded relative to the one above
	leadNoEOL                  // there is no end-of-line code
	leadFill                   // the unit of the fill, which says how many zeros precede that code
)

// The fills. From exactFill on they count the zeros.
const (
	noFill = iota
	fillToEndOnByte
	fillToStartOnByte
	exactFill
	maxFill = 1 << 16
)

// zeros counts the lead's fill bits, if it starts so many bits into a byte.
func (l lead) zeros(phase int) int {
	switch fill := int(min(l/leadFill, maxFill)); fill {
	case noFill:
		return 0
	case fillToEndOnByte:
		return -(phase + endOfLine.size) & 7
	case fillToStartOnByte:
		return -phase & 7
	default:
		return fill - exactFill
	}
}

func faxScheme(name string, f framing) *scheme {
	return &scheme{
		name: name, version: 2, bilevel: true, maxRatio: group4.maxRatio, memoryPerColumn: group4.memoryPerColumn,
		decoder: func(stored *bufio.Reader, s *segment) (io.Reader, error) { return f.newReader(stored, s), nil },
		choices: func(stored io.Reader, s *segment) [][]byte {
			r, leads := f.newReader(bufio.NewReader(stored), s), []byte(nil)
			for n := 0; n < s.storedRows() && !f.aligned && r.nextRow() == nil; n++ {
				leads = binary.AppendUvarint(leads, uint64(r.lead))
			}
			return [][]byte{leads}
		},
		encode: f.encode,
	}
}

func (f framing) encode(w *bitWriter, plain *plainRows, leads []byte) {
	width := int32(plain.segment.page.tileWidth)
	above, here := []int32{width, width, width}, []int32(nil)
	for row := plain.next(); row != nil && w.err == nil; row = plain.next() {
		v, n := binary.Uvarint(leads)
		l := lead(v)
		leads = leads[max(n, 0):]
		if f.aligned {
			w.bits(0, -w.have&7)
		} else if l&leadNoEOL == 0 {
			for range l.zeros(w.have) {
				w.bits(0, 1)
			}
			w.code(endOfLine)
		}
		if f.tagged {
			w.bits(uint32(^l&leadTwoD), 1)
		}
		here = appendChanges(here[:0], row, width)
		if f.twoD || f.tagged && l&leadTwoD != 0 {
			encodeChanges(w, here, above, width)
		} else {
			for i, at := 0, int32(0); at < width; i, at = i+1, here[i] {
				w.run(i&1, here[i]-at)
			}
		}
		above, here = here, above
	}
}

var errFax = errors.New("a fax code is wrong")

// longestCode is the length in bits of the longest code for a run.
const longestCode = 13

// runTables has for white and for black, by the next bits, 1 + the index in runCodes.
var runTables = sync.OnceValue(func() *[2][1 << longestCode]uint8 {
	tables := new([2][1 << longestCode]uint8)
	for colour, codes := range runCodes {
		for i, c := range codes {
			spare := longestCode - c.size
			for next := range uint32(1) << spare {
				tables[colour][c.value<<spare|next] = uint8(i + 1)
			}
		}
	}
	return tables
})

// A faxReader gives the rows of a segment, with 1 for black.
type faxReader struct {
	framing
	in   *bufio.Reader
	acc  uint32
	have int
	past int // the bits of acc that lie beyond the end

	width       int32
	above       []int32
	row, unread []byte
	lead        lead
}

func (f framing) newReader(stored *bufio.Reader, s *segment) *faxReader {
	width := int32(s.page.tileWidth)
	return &faxReader{framing: f, in: stored, width: width, above: []int32{width, width, width}, row: make([]byte, s.page.stride())}
}

func (r *faxReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if err := r.nextRow(); err != nil {
			return 0, err
		}
		r.unread = r.row
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// peek returns the next n bits. After the end they are zeros, which are no code.
func (r *faxReader) peek(n int) uint32 {
	for ; r.have < n; r.have += 8 {
		b, err := r.in.ReadByte()
		if r.acc = r.acc<<8 | uint32(b); err != nil {
			r.past += 8
		}
	}
	return r.acc >> (r.have - n) & (1<<n - 1)
}

// accept reads a code if it comes next.
func (r *faxReader) accept(c faxCode) bool {
	if r.peek(c.size) != c.value {
		return false
	}
	r.have -= c.size
	return true
}

func (r *faxReader) nextRow() error {
	clear(r.row)
	ok := r.readLead()
	if r.twoD || r.lead&leadTwoD != 0 {
		ok = ok && r.readChanges()
	} else {
		for colour, at := 0, int32(0); ok && at < r.width; colour ^= 1 {
			at, ok = r.readRun(colour, at)
		}
	}
	if !ok || r.past > r.have {
		return errFax
	}
	r.above = appendChanges(r.above[:0], r.row, r.width)
	return nil
}

func (r *faxReader) readLead() bool {
	if r.aligned {
		r.have &^= 7
		return true
	}
	phase, before := -r.have&7, r.lead&^(leadFill-1)
	r.lead = leadNoEOL
	if r.peek(endOfLine.size) <= endOfLine.value {
		zeros := 0
		for ; !r.accept(endOfLine); zeros++ {
			if r.have--; zeros == maxFill-exactFill || r.past > r.have {
				return false
			}
		}
		// The same fill as before compresses best.
		for _, r.lead = range []lead{before, noFill, fillToEndOnByte * leadFill, fillToStartOnByte * leadFill, lead(exactFill+zeros) * leadFill} {
			if r.lead.zeros(phase) == zeros {
				break
			}
		}
	}
	if r.tagged && !r.accept(faxCode{1, 1}) {
		r.have--
		r.lead |= leadTwoD
	}
	return true
}

// readRun paints a run that starts at a pixel, and returns its end.
func (r *faxReader) readRun(colour int, from int32) (int32, bool) {
	for to, table := from, &runTables()[colour]; ; {
		i := int32(table[r.peek(longestCode)]) - 1
		if i < 0 {
			return 0, false
		}
		r.have -= runCodes[colour][i].size
		if i < 64 {
			return to + i, r.paint(colour, from, to+i)
		}
		if to += 64 * (i - 63); to > r.width {
			return 0, false
		}
	}
}

// paint reports whether the run lies in the row.
func (r *faxReader) paint(colour int, from, to int32) bool {
	if to < from || to > r.width {
		return false
	}
	for x := from; x < to && colour == 1; x++ {
		r.row[x>>3] |= 0x80 >> (x & 7)
	}
	return true
}

// readChanges is the inverse of encodeChanges.
func (r *faxReader) readChanges() bool {
	a0, colour, j, ok := int32(-1), 0, 0, true
	for ok && a0 < r.width {
		for r.above[j] <= a0 {
			j++
		}
		opposite, from := j+(j^colour)&1, max(a0, 0)
		if offset, is := r.vertical(); is {
			a0 = r.above[opposite] + offset
			ok, colour = r.paint(colour, from, a0), colour^1
		} else if r.accept(passMode) {
			a0 = r.above[opposite+1]
			ok = r.paint(colour, from, a0)
		} else if ok = r.accept(horizontalMode); ok {
			if a0, ok = r.readRun(colour, from); ok {
				a0, ok = r.readRun(colour^1, a0)
			}
		}
	}
	return ok
}

func (r *faxReader) vertical() (offset int32, is bool) {
	for _, offset := range [...]int32{0, 1, -1, 2, -2, 3, -3} {
		if r.accept(verticalModes[3+offset]) {
			return offset, true
		}
	}
	return 0, false
}
