package jpeg

import "encoding/binary"

// quickBits is the length of the longest code that one look-up decodes.
const quickBits = 9

// A huffman is a code table, laid out for reading and for writing.
type huffman struct {
	quick   [1 << quickBits]uint16 // symbol<<8 | length, by the next bits
	limit   [17]int32              // the first code past those of each length
	offset  [17]int32              // from a code of each length to its index in symbols
	symbols [256]byte
	codes   [256]uint32 // code<<8 | length, by symbol
}

// newHuffman builds a table from 16 counts and the symbols that they count.
// What is missing or makes no sense has no code, and fails when it is used.
func newHuffman(spec []byte) *huffman {
	h := new(huffman)
	if spec == nil {
		return h
	}
	copy(h.symbols[:], spec[16:])
	var code, index int32
	for length := 1; length <= 16; length++ {
		code <<= 1
		h.offset[length] = index - code
		for range spec[length-1] {
			if code>>length != 0 {
				return new(huffman)
			}
			symbol := h.symbols[index]
			h.codes[symbol] = uint32(code)<<8 | uint32(length)
			if spare := quickBits - length; spare >= 0 {
				for i := code << spare; i < (code+1)<<spare; i++ {
					h.quick[i] = uint16(symbol)<<8 | uint16(length)
				}
			}
			code++
			index++
		}
		h.limit[length] = code
	}
	return h
}

// hasFF reports whether any byte of x is 0xff, which a scan follows with a zero.
func hasFF(x uint64) bool { return (^x-0x0101010101010101)&x&0x8080808080808080 != 0 }

// A bitReader reads a scan's data. From a marker on it reads zeros.
type bitReader struct {
	data   []byte
	bits   uint64 // from the top
	count  uint
	failed bool
}

// fill makes at least 32 bits ready: enough for a code and the value after it.
func (r *bitReader) fill() {
	if r.count < 32 {
		r.load()
	}
}

func (r *bitReader) load() {
	if len(r.data) >= 4 {
		if word := uint64(binary.BigEndian.Uint32(r.data)); !hasFF(word) {
			r.bits |= word << ((32 - r.count) & 63)
			r.count += 32
			r.data = r.data[4:]
			return
		}
	}
	for ; r.count < 32; r.count += 8 {
		switch d := r.data; {
		case len(d) > 0 && d[0] != 0xff:
			r.bits |= uint64(d[0]) << (56 - r.count)
			r.data = d[1:]
		case len(d) > 1 && d[1] == 0:
			r.bits |= 0xff << (56 - r.count)
			r.data = d[2:]
		}
	}
}

// take returns n of the bits that are ready.
func (r *bitReader) take(n uint) int32 {
	v := r.bits >> 1 >> ((63 - n) & 63)
	r.bits <<= n & 63
	r.count -= n
	return int32(v)
}

// signed returns a value of the given size in bits.
func (r *bitReader) signed(size uint) int32 {
	if size == 0 {
		return 0
	}
	v := extend(uint32(r.bits>>32), size)
	r.take(size)
	return v
}

// extend returns the value that the first 1 to 15 bits of a word stand for. It is negative if the very first is 0.
func extend(word uint32, size uint) int32 {
	return int32(word>>(-size&31)) + ^int32(word)>>31&negatives[size&15]
}

// negatives is the least value of each size.
var negatives = [16]int32{0, -1, -3, -7, -15, -31, -63, -127, -255, -511, -1023, -2047, -4095, -8191, -16383, -32767}

func (r *bitReader) bit() int32 {
	r.fill()
	return r.take(1)
}

// symbol reads a code, and leaves at least 16 bits ready.
func (r *bitReader) symbol(h *huffman) uint {
	r.fill()
	if e := uint(h.quick[r.bits>>(64-quickBits)]); e != 0 {
		r.take(e & 0xff)
		return e >> 8
	}
	for length := uint(quickBits + 1); length <= 16; length++ {
		if code := int32(r.bits >> (64 - length)); code < h.limit[length] {
			r.take(length)
			return uint(h.symbols[byte(code+h.offset[length])])
		}
	}
	r.failed = true
	return 0
}

// A bitWriter writes a scan's data.
type bitWriter struct {
	out    []byte
	bits   uint64 // from the bottom
	count  uint
	failed bool
}

// put writes n bits, at most 32. v has no others.
func (w *bitWriter) put(v uint32, n uint) {
	w.bits = w.bits<<(n&63) | uint64(v)
	if w.count += n; w.count >= 32 {
		w.drain()
	}
}

// drain moves whole bytes to out.
func (w *bitWriter) drain() {
	if word := uint32(w.bits >> ((w.count - 32) & 63)); w.count >= 32 && !hasFF(uint64(word)) {
		w.out = binary.BigEndian.AppendUint32(w.out, word)
		w.count -= 32
		return
	}
	for w.count >= 8 {
		w.count -= 8
		b := byte(w.bits >> w.count)
		if w.out = append(w.out, b); b == 0xff {
			w.out = append(w.out, 0)
		}
	}
}

// symbol writes a code and the low size bits of v.
func (w *bitWriter) symbol(h *huffman, symbol uint, v int32, size uint) {
	e := h.codes[byte(symbol)]
	if e == 0 {
		w.failed = true
	}
	w.put(e>>8<<(size&31)|uint32(v)&(1<<(size&31)-1), uint(e&0xff)+size)
}
