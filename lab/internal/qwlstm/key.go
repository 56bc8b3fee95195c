package qwlstm

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/edged/edged/internal/measure"
)

// Key holds the angles of the walker's first state and of its coin.
type Key struct {
	Source Source

	alpha, beta float64
}

// NewKey returns a random key. Its coin is kept away from 0 and π/2, where the walker hardly spreads.
func NewKey() *Key {
	var seed [16]byte
	_, _ = rand.Read(seed[:]) // never fails
	unit := func(b []byte) float64 { return (float64(binary.BigEndian.Uint64(b)>>12) + 0.5) / (1 << 52) }
	return &Key{alpha: unit(seed[:8]) * math.Pi / 2, beta: (0.5 + unit(seed[8:])) * math.Pi / 4}
}

// Bytes returns the two angles.
func (k *Key) Bytes() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, math.Float64bits(k.alpha)), math.Float64bits(k.beta))
}

// ParseKey reads what [Key.Bytes] wrote.
func ParseKey(data []byte) (*Key, error) {
	var angles [2]float64
	n, err := binary.Decode(data, binary.BigEndian, &angles)
	acute := func(a float64) bool { return a > 0 && a <= math.Pi/2 }
	if err != nil || n != len(data) || !acute(angles[0]) || !acute(angles[1]) {
		return nil, errors.New("want two angles between 0 and π/2")
	}
	return &Key{alpha: angles[0], beta: angles[1]}, nil
}

// Encrypt masks each channel (Eq. 17), then sorts it by the key matrix. The header is empty.
func (k *Key) Encrypt(plain *measure.Image) (cipher *measure.Image, header []byte, err error) {
	cipher = plain.Clone()
	k.pair(plain, func(p, c int, mask uint8) { cipher.Pix[c] = plain.Pix[p] ^ mask })
	return cipher, nil, nil
}

// Decrypt undoes Encrypt.
func (k *Key) Decrypt(cipher *measure.Image, _ []byte) (*measure.Image, error) {
	plain := cipher.Clone()
	k.pair(cipher, func(p, c int, mask uint8) { plain.Pix[p] = cipher.Pix[c] ^ mask })
	return plain, nil
}

// pair calls f with each sample's place in the plain image and in the cipher image, and its mask.
// Every channel has its own stretch of the matrix, or two of them would cancel it.
func (k *Key) pair(m *measure.Image, f func(plain, cipher int, mask uint8)) {
	next := k.matrix()
	masks, order := make([]uint8, m.Width*m.Height), make([]uint64, m.Width*m.Height)
	for channel := range m.Channels {
		for i := range order {
			e := next()
			masks[i], order[i] = e.mask, uint64(e.rank)<<32|uint64(i)
		}
		slices.Sort(order)
		for to, sorted := range order {
			from := int(uint32(sorted))
			f(from*m.Channels+channel, to*m.Channels+channel, masks[from])
		}
	}
}
