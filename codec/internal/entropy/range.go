package entropy

import (
	"bytes"
	"encoding/binary"
)

// Total is the sum of the shares of all symbols that a RangeCoder can code at one time.
const (
	TotalBits = 24
	Total     = 1 << TotalBits
)

// A RangeCoder's interval is from 1<<rangeNarrow to 1<<rangeWindow wide.
const (
	rangeWindow = 63
	rangeNarrow = rangeWindow - 32
)

// A RangeCoder is either end of a stream of symbols whose shares the caller
// works out. Any input decodes to some endless run of symbols.
type RangeCoder struct {
	Decoding bool
	// low is the interval's start in an encoder, and the data's distance from it in a decoder.
	low, width uint64
	data       []byte
	src        *source // of more for a decoder, or nil
	spare      uint64  // the last bit of a decoder's latest word, which is not yet in its window
}

// NewRangeEncoder starts an empty stream.
func NewRangeEncoder() *RangeCoder { return &RangeCoder{width: 1 << rangeWindow} }

// NewRangeDecoder starts to decode data.
func NewRangeDecoder(data []byte) *RangeCoder {
	c := &RangeCoder{Decoding: true, width: 1 << rangeWindow, data: data}
	c.low = c.word()<<32 | c.word()
	return c
}

// Peek returns a number that lies in the share of a decoder's next symbol.
func (c *RangeCoder) Peek() int32 { return int32(min(c.low/(c.width>>TotalBits), Total-1)) }

// Take moves past the symbol whose share runs from one number up to a greater one.
func (c *RangeCoder) Take(from, to int32) {
	if c.narrow(uint32(from), uint32(to-from)); c.width < 1<<rangeNarrow {
		c.shift()
	}
}

func (c *RangeCoder) narrow(from, share uint32) {
	unit := c.width >> TotalBits
	if c.width = unit * uint64(share); c.Decoding {
		c.low -= unit * uint64(from)
	} else {
		c.low += unit * uint64(from)
	}
}

// Bit codes a bit whose 1 has a share between 0 and Total. A decoder ignores
// the argument, and returns the bit read.
func (c *RangeCoder) Bit(share int32, bit int32) int32 {
	if c.Decoding {
		bit = int32((c.low - c.width>>TotalBits*uint64(share)) >> 63)
	}
	if c.narrow(uint32(share&(bit-1)), uint32(share+(Total-2*share)&(bit-1))); c.width < 1<<rangeNarrow {
		c.shift()
	}
	return bit
}

func (c *RangeCoder) word() uint64 {
	var word [4]byte
	if len(c.data) < len(word) {
		c.data = c.src.refill(c.data)
	}
	c.data = c.data[copy(word[:], c.data):]
	bits := c.spare<<32 | uint64(binary.BigEndian.Uint32(word[:]))
	c.spare = bits & 1
	return bits >> 1
}

func (c *RangeCoder) shift() {
	if c.width <<= 32; c.Decoding {
		c.low = c.low<<32 | c.word()
		return
	}
	if c.low>>rangeWindow != 0 {
		carry(c.data)
	}
	c.data = binary.BigEndian.AppendUint32(c.data, uint32(c.low>>rangeNarrow))
	c.low = c.low & (1<<rangeNarrow - 1) << 32
}

// Finish ends an encoder's stream, as BitEncoder.Finish does.
func (c *RangeCoder) Finish() []byte {
	c.low = roundest(c.low, c.width, rangeWindow)
	c.shift()
	c.shift()
	return bytes.TrimRight(c.data, "\x00")
}
