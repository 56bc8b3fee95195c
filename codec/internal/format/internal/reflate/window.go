package reflate

import (
	"encoding/binary"
	"errors"
	"hash"
	"hash/adler32"
	"io"
	"math/bits"
)

const (
	bufferSize = 4 * windowSize
	// lookahead lets a guess look at the match after the longest one.
	lookahead = 2*maxMatch + 8
)

// A window slides over plain bytes, and chains the places whose first bytes
// have the same hash. Places are indices into buf.
type window struct {
	src      io.Reader // nil after its end
	checksum hash.Hash32
	read     int64 // from all sources

	buf        [bufferSize + 8]byte // word loads may overhang
	first      int                  // where the stream starts; negative once it has slid out
	at, end    int
	refillAt   int
	chained    int    // the next place to chain
	slid       uint32 // turns a place into a number that sliding does not change
	hashBytes  int
	hashShift  uint
	hashMask   uint32
	newest     [1 << 16]uint32    // by hash
	toPrevious [windowSize]uint16 // by place; more than windowSize if there is none
}

func (w *window) reset(hashBytes, hashBits int) {
	w.at, w.end, w.read, w.slid = 0, 0, 0, 2*windowSize
	w.hashBytes, w.hashShift, w.hashMask = hashBytes, uint(hashBits+2)/3, 1<<hashBits-1
	clear(w.newest[:])
}

// start begins a stream. It follows the one before in buf, so that the chains
// need no clearing.
func (w *window) start(src io.Reader) error {
	w.src, w.checksum = src, adler32.New()
	w.first, w.at, w.chained = w.end, w.end, w.end
	return w.refill()
}

// refill must be called once at has passed refillAt.
func (w *window) refill() error {
	if drop := w.at/windowSize*windowSize - windowSize; drop > 0 {
		copy(w.buf[:], w.buf[drop:w.end])
		w.first, w.chained = max(w.first-drop, -windowSize), max(w.chained-drop, 0)
		w.at, w.end, w.slid = w.at-drop, w.end-drop, w.slid+uint32(drop)
	}
	n, err := io.ReadFull(w.src, w.buf[w.end:bufferSize])
	_, _ = w.checksum.Write(w.buf[w.end:][:n]) // a hash takes any bytes
	w.end, w.read = w.end+n, w.read+int64(n)
	w.refillAt = w.end - lookahead
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		w.src, w.refillAt = nil, bufferSize
		return nil
	}
	return err
}

// chain enters all places up to and including last, unless they were skipped.
func (w *window) chain(last int) {
	i := w.chained
	for last = min(last, w.end-w.hashBytes); i <= last; i++ {
		h := binary.LittleEndian.Uint32(w.buf[i:])
		if w.hashBytes == minMatch {
			h = (h&0xff<<(2*w.hashShift&31) ^ h>>8&0xff<<(w.hashShift&31) ^ h>>16&0xff) & w.hashMask
		} else {
			h = h * 2654435761 >> 16
		}
		here := w.slid + uint32(i)
		w.toPrevious[i&(windowSize-1)] = uint16(min(here-w.newest[uint16(h)]-1, windowSize) + 1)
		w.newest[uint16(h)] = here
	}
	w.chained = i
}

// previous returns the place before i in its chain. It is more than windowSize
// away if there is none.
func (w *window) previous(i int) int { return i - int(w.toPrevious[i&(windowSize-1)]) }

// longest is how long a match at a place can be.
func (w *window) longest(at int) int { return min(maxMatch, w.end-at) }

// common counts the equal bytes, up to limit, at two places.
func (w *window) common(a, b, limit int) int {
	for n := 0; n < limit; n += 8 {
		if diff := binary.LittleEndian.Uint64(w.buf[a+n:]) ^ binary.LittleEndian.Uint64(w.buf[b+n:]); diff != 0 {
			return min(n+bits.TrailingZeros64(diff)/8, limit)
		}
	}
	return limit
}

// holds reports whether t can stand for the bytes at the current place.
func (w *window) holds(t token) bool {
	if !t.isMatch() {
		return t == token(w.buf[w.at])
	}
	n, from := t.length(), w.at-t.dist()
	return n >= minMatch && n <= w.longest(w.at) && from < w.at && from >= w.oldest(w.at) && w.common(from, w.at, n) == n
}

// oldest is the first place that a match at a place may copy from.
func (w *window) oldest(at int) int { return max(at-windowSize, w.first) }
