package entropy

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/edged/edged/internal/nn"
)

// MaxBatch is the most tokens that one call codes.
const MaxBatch = 1024

// An Encoder codes batches of tokens by rANS. The zero value is ready for
// Start, and after Finish it can be used again.
//
// Its output is the length of the plain bits in bytes, those bits, the coder's
// states, and its 32-bit words in the order in which a decoder needs them.
type Encoder struct {
	learner
	slots []uint32 // each token's start<<16 | share; rANS codes them last first
	words []uint32

	plain     []byte
	pending   uint64
	pendingAt uint
}

// Expect makes room for so many tokens in all.
func (e *Encoder) Expect(tokens int) { e.slots = slices.Grow(e.slots, tokens) }

// Encode codes each token under its context.
func (e *Encoder) Encode(contexts, tokens []uint16) {
	at := len(e.slots)
	e.slots = slices.Grow(e.slots, len(tokens))[:at+len(tokens)]
	slots, starts := e.slots[at:][:len(tokens)], e.starts
	for i, context := range contexts[:len(tokens)] {
		ends := (*[2]uint16)(starts[uint(context)*Tokens+uint(tokens[i]):])
		slots[i] = uint32(ends[0])<<16 | uint32((ends[1]-ends[0])%total)
	}
	e.learn(contexts, tokens)
}

// Plain writes the low n bits of v as they are, for n up to 16.
func (e *Encoder) Plain(v int32, n uint) {
	e.pending |= uint64(v) & (1<<n - 1) << e.pendingAt
	if e.pendingAt += n; e.pendingAt >= 32 {
		e.plain = binary.LittleEndian.AppendUint32(e.plain, uint32(e.pending))
		e.pending, e.pendingAt = e.pending>>32, e.pendingAt-32
	}
}

// Finish appends the stream to dst.
func (e *Encoder) Finish(dst []byte) []byte {
	e.plain = append(e.plain, binary.LittleEndian.AppendUint64(nil, e.pending)[:(e.pendingAt+7)/8]...)
	dst = append(binary.AppendUvarint(dst, uint64(len(e.plain))), e.plain...)

	// The states take turns, so a decoder need not wait for one token to start
	// on the next.
	a, b, c, d := uint64(nn.RansLow), uint64(nn.RansLow), uint64(nn.RansLow), uint64(nn.RansLow)
	words := e.words[:0]
	for i, slots := len(e.slots)-1, e.slots; i >= 0; i-- {
		x, start, share := d, uint64(slots[i]>>16), uint64(slots[i]&0xffff)
		if x >= share<<(63-totalBits) {
			words, x = append(words, uint32(x)), x>>32
		}
		a, b, c, d = x/share<<totalBits+x%share+start, a, b, c
	}
	dst = slices.Grow(dst, 4*8+4*len(words))
	for _, x := range []uint64{a, b, c, d} {
		dst = binary.LittleEndian.AppendUint64(dst, x)
	}
	for _, word := range slices.Backward(words) {
		dst = binary.LittleEndian.AppendUint32(dst, word)
	}
	e.slots, e.words, e.plain, e.pending, e.pendingAt = e.slots[:0], words, e.plain[:0], 0, 0
	return dst
}

// ErrDamaged says that no Encoder wrote a stream for these contexts.
var ErrDamaged = errors.New("the entropy-coded data is damaged")

// A Decoder reads what an Encoder wrote. The zero value is ready for Open.
type Decoder struct {
	learner
	states [4]uint64
	// words and plain are padded, so that a batch of a forged stream cannot read
	// past them.
	words    []uint32
	wordsAt  int
	plain    []byte
	plainBit uint
}

// Open starts on a stream. Start must follow.
func (d *Decoder) Open(data []byte) error {
	n, size := binary.Uvarint(data)
	if size <= 0 || n > uint64(len(data)-size) {
		return ErrDamaged
	}
	plain, data := data[size:size+int(n)], data[size+int(n):]
	if len(data) < 8*len(d.states) || len(data)%4 != 0 {
		return ErrDamaged
	}
	d.plain, d.plainBit = append(append(d.plain[:0], plain...), 0, 0, 0, 0), 0
	for i := range d.states {
		d.states[i], data = binary.LittleEndian.Uint64(data), data[8:]
	}
	d.words, d.wordsAt = slices.Grow(d.words[:0], len(data)/4+MaxBatch), 0
	for ; len(data) > 0; data = data[4:] {
		d.words = append(d.words, binary.LittleEndian.Uint32(data))
	}
	d.words = append(d.words, make([]uint32, MaxBatch)...)
	return nil
}

// Decode fills tokens, one for each context.
func (d *Decoder) Decode(contexts, tokens []uint16) error {
	contexts = contexts[:len(tokens)]
	d.wordsAt += nn.RansDecode(tokens, contexts, d.starts, &d.states, d.words[d.wordsAt:])
	if d.wordsAt > len(d.words)-MaxBatch {
		return ErrDamaged
	}
	d.learn(contexts, tokens)
	return nil
}

// Plain reads what Encoder.Plain wrote, and zeros beyond the end.
func (d *Decoder) Plain(n uint) int32 {
	v := binary.LittleEndian.Uint32(d.plain[min(d.plainBit/8, uint(len(d.plain)-4)):]) >> (d.plainBit % 8)
	d.plainBit += n
	return int32(v & (1<<n - 1))
}

// Close checks that the stream ended where the encoder began.
func (d *Decoder) Close() error {
	if d.wordsAt != len(d.words)-MaxBatch || (d.plainBit+7)/8 != uint(len(d.plain)-4) ||
		d.states != [4]uint64{nn.RansLow, nn.RansLow, nn.RansLow, nn.RansLow} {
		return ErrDamaged
	}
	return nil
}
