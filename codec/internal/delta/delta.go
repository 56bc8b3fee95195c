// Package delta codes the bytes around a picture against those of an earlier
// file: as copies from it, and new bytes between them.
package delta

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/edged/edged/codec/internal/entropy"
)

const (
	// MaxSize is the most bytes that either file may have.
	MaxSize = 4 << 20
	// maxModelled is the most new bytes that go through the model, which is slow.
	maxModelled = 16 << 10
)

// MaxStream bounds the stream for data of some size. A bit takes at most 16.
func MaxStream(size int) int { return 64 + 4*size + 16*min(size, maxModelled) }

// A piece is some new bytes, and then a copy.
type piece struct {
	fresh, copied int
	jump          int // how far the copy is from where the last one would have gone on
}

// Encode codes data against old. If there are too many new bytes to model, they
// are returned as bulk, for the caller to send. It trains terms.
func Encode(data, old []byte, terms *entropy.Terms) (stream, bulk []byte) {
	pieces := findPieces(data, old)
	fresh, at := 0, 0
	for _, p := range pieces {
		fresh += p.fresh
	}
	for i := 0; i < len(pieces) && fresh > maxModelled; i++ {
		bulk, at = append(bulk, data[at:][:pieces[i].fresh]...), at+pieces[i].fresh+pieces[i].copied
	}
	enc := entropy.NewBitEncoder()
	c := coder{Coder: entropy.Writing(enc), data: data, old: old, bulk: bulk, terms: terms}
	if bulk == nil {
		c.stride = findStride(data, pieces)
	}
	c.code(pieces)
	return enc.Finish(), bulk
}

// Decode is the inverse of Encode, for data of the given size. The stream may be forged.
func Decode(stream, bulk, old []byte, size int, terms *entropy.Terms) ([]byte, error) {
	c := coder{Coder: entropy.Reading(stream), decoding: true, data: make([]byte, size), old: old, bulk: bulk, terms: terms}
	if !c.code(nil) {
		return nil, errors.New("the bytes around the picture do not fit their reference")
	}
	return c.data, nil
}

type coder struct {
	entropy.Coder
	decoding        bool
	data, old, bulk []byte
	terms           *entropy.Terms
	stride          int // of a small picture among the new bytes, or 0
}

// code writes pieces, or reads them into data. It reports whether they are possible.
func (c *coder) code(pieces []piece) bool {
	var fresh, copied, jumps [2]entropy.Size
	var toEnd, jumped entropy.Prob
	c.stride = c.Number(new(entropy.Size), c.stride)
	modelled, budget := len(c.bulk) == 0, maxModelled
	for at, from := 0, 0; at < len(c.data); {
		var p piece
		if !c.decoding {
			p, pieces = pieces[0], pieces[1:]
		}
		if p.fresh = c.Large(&fresh, p.fresh); p.fresh > len(c.data)-at {
			return false
		}
		if budget -= p.fresh; modelled && budget < 0 || !modelled && p.fresh > len(c.bulk) {
			return false
		}
		if modelled {
			c.codeFresh(at, p.fresh, from)
		} else if part := c.bulk[:p.fresh]; c.decoding {
			c.bulk = c.bulk[copy(c.data[at:], part):]
		}
		if at, from = at+p.fresh, from+p.fresh; at == len(c.data) {
			break
		}
		if c.Flag(&jumped, p.jump != 0) {
			if size := c.Large(&jumps, max(p.jump, -p.jump)); c.Plain(p.jump>>31&1, 1) == 1 {
				from -= size
			} else {
				from += size
			}
		}
		if c.Flag(&toEnd, at+p.copied == len(c.data)) {
			p.copied = len(c.data) - at
		} else {
			p.copied = shortestCopy + c.Large(&copied, p.copied-shortestCopy)
		}
		if from < 0 || p.copied > len(c.old)-from || p.copied > len(c.data)-at {
			return false
		}
		if c.decoding {
			copy(c.data[at:], c.old[from:][:p.copied])
		}
		at, from = at+p.copied, from+p.copied
	}
	return !c.decoding || len(c.bulk) == 0
}

// A copy must be longer to be worth a jump, or to break a long run of new bytes.
const shortestCopy, shortestJump, shortestAfterRun = 6, 12, 40

func findPieces(data, old []byte) (pieces []piece) {
	const key, every = 8, 4
	indexBits := max(bits.Len(uint(len(old)/every)), 4)
	index := make([]int32, 1<<indexBits)
	slot := func(b []byte) *int32 {
		return &index[binary.LittleEndian.Uint64(b)*0x9e3779b97f4a7c15>>(64-indexBits)]
	}
	for i := (len(old) - key) / every * every; i >= 0 && len(old) >= key; i -= every {
		*slot(old[i:]) = int32(i)
	}
	start, shift := 0, 0 // of the new bytes, and from data to old
	for at := 0; at < len(data); {
		least := shortestCopy
		if at-start > shortestAfterRun {
			least = shortestAfterRun
		}
		n, from := 0, at+shift
		if from < len(old) {
			n = common(data[at:], old[from:])
		}
		if n < least && at+key <= len(data) {
			from, least = int(*slot(data[at:])), max(least, shortestJump)
			// A field that has grown or shrunk leaves the rest near by.
			for _, near := range [...]int{1, -1, 2, -2} {
				if near += at + shift; near >= 0 && near < len(old) && common(data[at:], old[near:]) >= least {
					from = near
					break
				}
			}
			n = common(data[at:], old[from:])
		}
		if n < least {
			at++
			continue
		}
		for ; at > start && from > 0 && data[at-1] == old[from-1]; n++ {
			at, from = at-1, from-1
		}
		pieces = append(pieces, piece{fresh: at - start, copied: n, jump: from - at - shift})
		shift, at, start = from-at, at+n, at+n
	}
	if start < len(data) {
		pieces = append(pieces, piece{fresh: len(data) - start})
	}
	return pieces
}

// common is the length of the prefix that a and b share.
func common(a, b []byte) (n int) {
	for ; n+8 <= min(len(a), len(b)); n += 8 {
		if d := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); d != 0 {
			return n + bits.TrailingZeros64(d)/8
		}
	}
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// findStride looks in the longest run of new bytes for the rows of a picture,
// such as the icon in a DICOM header. It returns their length, or 0.
func findStride(data []byte, pieces []piece) (stride int) {
	const widest, probes = 512, 256
	start, size, at := 0, 0, 0
	for _, p := range pieces {
		if p.fresh > size {
			start, size = at, p.fresh
		}
		at += p.fresh + p.copied
	}
	if size < probes {
		return 0
	}
	least := 32 * probes
	for s := 16; s <= min(widest, start+size/2); s++ {
		sum := 0
		for i := range probes {
			at := start + size/2 + i*(size/2)/probes
			d := int(data[at]) - int(data[at-s])
			sum += max(d, -d)
		}
		if sum < least {
			stride, least = s, sum
		}
	}
	return stride
}
