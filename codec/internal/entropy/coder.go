package entropy

import "math/bits"

// A Coder is either end of a binary stream, so that one function can describe
// a format for both. Each method takes the value to write and returns it, or
// ignores its argument and returns the value read.
type Coder struct {
	enc *BitEncoder
	dec *BitDecoder
}

// Writing returns a Coder that writes to e.
func Writing(e *BitEncoder) Coder { return Coder{enc: e} }

// Reading returns a Coder that reads data.
func Reading(data []byte) Coder { return Coder{dec: NewBitDecoder(data)} }

// Bit codes a 0 or a 1.
func (c Coder) Bit(p *Prob, bit int) int {
	if c.dec != nil {
		return c.dec.Decode(p)
	}
	c.enc.Encode(p, bit)
	return bit
}

// Flag codes a truth value.
func (c Coder) Flag(p *Prob, v bool) bool {
	if v {
		return c.Bit(p, 1) == 1
	}
	return c.Bit(p, 0) == 1
}

// Plain codes a value of n bits at one bit each.
func (c Coder) Plain(v, n int) int {
	if c.dec != nil {
		return int(c.dec.DecodeBits(n))
	}
	c.enc.EncodeBits(uint32(v), n)
	return v
}

// A Size learns how many bits some numbers have. Its zero value is ready.
type Size [16]Prob

// Number codes a value from 0 to 1<<16 - 1.
func (c Coder) Number(s *Size, v int) int {
	length := 0
	for length < len(s) && c.Flag(&s[length], length < bits.Len(uint(v))) {
		length++
	}
	if length <= 1 {
		return length
	}
	top := 1 << (length - 1)
	return top | c.Plain(v&(top-1), length-1)
}

// Large codes a value from 0 to 1<<30 - 1.
func (c Coder) Large(s *[2]Size, v int) int {
	return c.Number(&s[0], v>>15)&(1<<15-1)<<15 | c.Number(&s[1], v&(1<<15-1))&(1<<15-1)
}

// Signed codes a value whose magnitude Number can code.
func (c Coder) Signed(s *Size, v int) int {
	size := c.Number(s, max(v, -v))
	if size != 0 && c.Plain(v>>31&1, 1) == 1 {
		return -size
	}
	return size
}
