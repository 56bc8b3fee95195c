package entropy

import "encoding/binary"

// ChanceBits is the precision of a chance: 1<<ChanceBits would be certainty.
const ChanceBits = 16

// The binary coder's interval is at most 1<<windowBits wide. It moves on by a
// whole word at a time, which keeps that branch rare.
const (
	windowBits = 56
	narrowBits = windowBits - 32
)

// A Prob learns how often a bit is 1. Its zero value says one half. It follows
// the plain frequency at first, and later the last few hundred bits.
type Prob struct {
	// state holds the distance from one half in its top 24 bits, and in its low
	// 8 the number of bits seen.
	state int32
}

// learningRate is 1/(n+1.5) after n bits, in units of 1/65536.
var learningRate = func() (rate [256]uint16) {
	for n := range rate {
		rate[n] = uint16(2 << 16 / (2*n + 3))
	}
	return rate
}()

// Chance is the chance of a 1, from 1 to 1<<ChanceBits - 1.
func (p Prob) Chance() uint32 { return uint32(p.state>>16+1<<15) | 1 }

// Update learns from a bit, which must be 0 or 1.
func (p *Prob) Update(bit int) {
	seen := p.state & 0xff
	lean := p.state >> 8
	goal := int32(-bit)&(1<<24-1) - 1<<23
	lean += int32(int64(goal-lean) * int64(learningRate[seen]) >> 16)
	p.state = lean<<8 | min(seen+1, 0xff)
}

// A BitEncoder is a binary range coder. Make one with NewBitEncoder.
type BitEncoder struct {
	low, width uint64
	out        []byte
}

// NewBitEncoder starts an empty stream.
func NewBitEncoder() *BitEncoder { return &BitEncoder{width: 1 << windowBits} }

// Encode codes a bit, which must be 0 or 1, and updates p.
func (e *BitEncoder) Encode(p *Prob, bit int) {
	chance := p.Chance()
	p.Update(bit)
	e.EncodeChance(chance, bit)
}

// EncodeChance codes a bit whose chance of being 1 the caller has worked out.
// The chance must be from 1 to 1<<ChanceBits - 1.
func (e *BitEncoder) EncodeChance(chance uint32, bit int) {
	ones := e.width >> ChanceBits * uint64(chance)
	isZero := uint64(bit) - 1
	e.low += ones & isZero
	e.width = ones + (e.width-2*ones)&isZero
	if e.width < 1<<narrowBits {
		e.shift()
	}
}

// A BitQueue codes bits for a new BitEncoder, and holds back the words that it would
// write. So its Put needs no call, and the compiler inlines it.
type BitQueue struct {
	low, width uint64
	count      uint
	words      [QueueBits / 32]uint64
}

// QueueBits is how many bits of the stream a BitQueue holds. A Put adds at most ChanceBits.
const QueueBits = 32 << 10

// Reset starts an empty stream.
func (q *BitQueue) Reset() { q.low, q.width, q.count = 0, 1<<windowBits, 0 }

// Put is BitEncoder.EncodeChance.
func (q *BitQueue) Put(chance, bit uint64) {
	ones := q.width >> ChanceBits * chance
	skipped := ones & (bit - 1)
	q.low += skipped
	if q.width = q.width&(bit-1) + ones - 2*skipped; q.width < 1<<narrowBits {
		q.words[q.count%(QueueBits/32)] = q.low
		q.count++
		q.low = q.low << (64 - narrowBits) >> (32 - narrowBits)
		q.width <<= 32
	}
}

// Len is how many bits the queue holds.
func (q *BitQueue) Len() uint { return 32 * q.count }

// Flush brings the stream's encoder up to date.
func (q *BitQueue) Flush(e *BitEncoder) {
	for _, e.low = range q.words[:q.count] {
		e.shift()
	}
	e.low, e.width, q.count = q.low, q.width, 0
}

// EncodeBits codes the low n bits of v at one bit each.
func (e *BitEncoder) EncodeBits(v uint32, n int) {
	for n--; n >= 0; n-- {
		e.EncodeChance(1<<(ChanceBits-1), int(v>>n&1))
	}
}

// shift writes the top word of the window, after any carry out of it.
func (e *BitEncoder) shift() {
	if e.low>>windowBits != 0 {
		carry(e.out)
	}
	e.out = binary.BigEndian.AppendUint32(e.out, uint32(e.low>>narrowBits))
	e.low = e.low & (1<<narrowBits - 1) << 32
	e.width <<= 32
}

// carry adds 1 to a big-endian number.
func carry(out []byte) {
	for i := len(out) - 1; i >= 0; i-- {
		if out[i]++; out[i] != 0 {
			return
		}
	}
}

// roundest returns the number in an interval that ends in the most zeros. A
// decoder reads zeros past the end, so that one is the shortest.
func roundest(low, width uint64, window int) uint64 {
	spare := uint64(1)<<window - 1
	for -low&spare >= width {
		spare >>= 1
	}
	return low + -low&spare
}

// Len counts the bytes written so far. Finish adds up to eight more.
func (e *BitEncoder) Len() int { return len(e.out) }

// Finish ends the stream and returns it. The stream does not mark its own end,
// so the decoder must be given exactly these bytes.
func (e *BitEncoder) Finish() []byte {
	e.low = roundest(e.low, e.width, windowBits)
	e.shift()
	e.shift()
	for len(e.out) > 0 && e.out[len(e.out)-1] == 0 {
		e.out = e.out[:len(e.out)-1]
	}
	return e.out
}

// A BitDecoder reads what a BitEncoder wrote. Any input decodes to some endless
// run of bits, so the caller must bound how many it asks for.
type BitDecoder struct {
	offset, width uint64
	in            []byte
	src           *source // of more, or nil
}

// NewBitDecoder starts to decode data.
func NewBitDecoder(data []byte) *BitDecoder {
	var first [8]byte
	n := copy(first[8-windowBits/8:], data)
	return &BitDecoder{offset: binary.BigEndian.Uint64(first[:]), width: 1 << windowBits, in: data[n:]}
}

// Decode returns the next bit and updates p.
func (d *BitDecoder) Decode(p *Prob) int {
	bit := d.DecodeChance(p.Chance())
	p.Update(bit)
	return bit
}

// DecodeChance returns a bit that EncodeChance coded with the same chance.
func (d *BitDecoder) DecodeChance(chance uint32) int {
	ones := d.width >> ChanceBits * uint64(chance)
	bit := (d.offset - ones) >> 63
	isZero := bit - 1
	d.offset -= ones & isZero
	d.width = ones + (d.width-2*ones)&isZero
	if d.width < 1<<narrowBits {
		d.shift()
	}
	return int(bit)
}

// DecodeBits returns n bits that EncodeBits coded.
func (d *BitDecoder) DecodeBits(n int) uint32 {
	var v uint32
	for range n {
		v = v<<1 | uint32(d.DecodeChance(1<<(ChanceBits-1)))
	}
	return v
}

func (d *BitDecoder) shift() {
	var word [4]byte
	if len(d.in) < len(word) {
		d.in = d.src.refill(d.in)
	}
	d.in = d.in[copy(word[:], d.in):]
	d.offset = d.offset<<32 | uint64(binary.BigEndian.Uint32(word[:]))
	d.width <<= 32
}
