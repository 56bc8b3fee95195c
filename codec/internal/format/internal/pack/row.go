// Package pack moves samples between rasters and the packed rows of a file.
package pack

import (
	"encoding/binary"

	"github.com/edged/edged/codec/container"
)

// Layout says how a file stores a sample.
type Layout struct {
	Bits int // 1 to 16
	// LowFirst puts the low byte of a 16-bit sample first, or the first 1-bit
	// sample in a byte's lowest bit. Other depths always start at the top.
	LowFirst bool
	// Flip is XORed into each sample: the top bit offsets a signed one, and all
	// bits turn a negative into a positive.
	Flip uint16
	// Palette renumbers the samples, if they are indices.
	Palette *Palette
}

// Size counts the bytes that n samples touch.
func (l Layout) Size(n int64) int64 { return (n*int64(l.Bits) + 7) / 8 }

// A Row is one row of a file in both forms. Whatever follows the last sample in
// Bytes is padding, which need not be zero.
type Row struct {
	Layout
	Bytes   []byte
	Samples []uint16
}

// NewRow takes a row of so many samples and bytes from mem.
func NewRow(l Layout, samples, size int64, mem *container.Allowance) (*Row, error) {
	if err := mem.Take(2*samples + size); err != nil {
		return nil, err
	}
	return &Row{Layout: l, Bytes: make([]byte, size), Samples: make([]uint16, samples)}, nil
}

// Resize changes the row's lengths, to no more than it was made with.
func (r *Row) Resize(samples, size int) {
	r.Samples, r.Bytes = r.Samples[:samples], r.Bytes[:size]
}

// PaddingSize counts the bytes that hold padding, in whole or in part.
func (r *Row) PaddingSize() int64 {
	return int64(len(r.Bytes)) - int64(len(r.Samples))*int64(r.Bits)/8
}

// Unpack fills Samples from Bytes, which it spoils, and returns the padding.
func (r *Row) Unpack() (padding []byte) {
	switch {
	case r.Bits == 8:
		for i, b := range r.Bytes[:len(r.Samples)] {
			r.Samples[i] = uint16(b) ^ r.Flip
		}
	case r.Bits == 16 && r.LowFirst:
		for i := range r.Samples {
			r.Samples[i] = binary.LittleEndian.Uint16(r.Bytes[2*i:]) ^ r.Flip
		}
	case r.Bits == 1 && r.LowFirst:
		for i := range r.Samples {
			r.Samples[i] = uint16(r.Bytes[i>>3]>>(i&7)&1) ^ r.Flip
		}
	default:
		r.unpackBits()
	}
	if r.Palette != nil {
		for i, v := range r.Samples {
			r.Samples[i] = uint16(r.Palette.rank[uint8(v)])
		}
	}
	padding = r.Bytes[len(r.Bytes)-int(r.PaddingSize()):]
	if len(padding) > 0 {
		padding[0] &= r.paddingMask()
	}
	return padding
}

func (r *Row) unpackBits() {
	var acc uint32
	have, next := 0, 0
	mask := uint32(1)<<r.Bits - 1
	for i := range r.Samples {
		for have < r.Bits {
			acc = acc<<8 | uint32(r.Bytes[next])
			have, next = have+8, next+1
		}
		have -= r.Bits
		r.Samples[i] = uint16(acc>>(have&31)&mask) ^ r.Flip
	}
}

// Pack fills Bytes from Samples, which it spoils, and from the padding. Missing
// padding is zero.
func (r *Row) Pack(padding []byte) {
	if r.Palette != nil {
		for i, v := range r.Samples {
			r.Samples[i] = uint16(r.Palette.index[uint8(v)])
		}
	}
	tail := r.Bytes[len(r.Bytes)-int(r.PaddingSize()):]
	clear(tail[copy(tail, padding):])
	if len(tail) > 0 {
		tail[0] &= r.paddingMask()
	}
	switch {
	case r.Bits == 8:
		dst := r.Bytes[:len(r.Samples)]
		for i, v := range r.Samples {
			dst[i] = byte(v ^ r.Flip)
		}
	case r.Bits == 16 && r.LowFirst:
		for i, v := range r.Samples {
			binary.LittleEndian.PutUint16(r.Bytes[2*i:], v^r.Flip)
		}
	case r.Bits == 1 && r.LowFirst:
		clear(r.Bytes[:len(r.Samples)/8])
		for i, v := range r.Samples {
			r.Bytes[i>>3] |= byte(v^r.Flip) & 1 << (i & 7)
		}
	default:
		r.packBits()
	}
}

func (r *Row) packBits() {
	var acc uint32
	have, next := 0, 0
	mask := uint32(1)<<r.Bits - 1
	for _, v := range r.Samples {
		acc = acc<<(r.Bits&31) | uint32(v^r.Flip)&mask
		for have += r.Bits; have >= 8; next++ {
			have -= 8
			r.Bytes[next] = byte(acc >> (have & 31))
		}
	}
	if have > 0 {
		r.Bytes[next] |= byte(acc << (8 - have))
	}
}

// paddingMask selects the padding in the byte that it may share with samples.
func (r *Row) paddingMask() byte {
	used := len(r.Samples) % 8 * r.Bits % 8
	if r.Bits == 1 && r.LowFirst {
		return 0xff << used
	}
	return 0xff >> used
}
