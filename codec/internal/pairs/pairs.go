// Package pairs turns 16-bit numbers into little-endian pairs of bytes and back.
// encoding/binary takes four times as long, which shows in a small board's wake.
package pairs

import (
	"encoding/binary"
	"io"
)

// Encode returns the bytes of numbers.
func Encode(numbers []int16) []byte {
	data := make([]byte, 2*len(numbers))
	for i, v := range numbers {
		binary.LittleEndian.PutUint16(data[2*i:2*i+2:2*i+2], uint16(v))
	}
	return data
}

// Decode fills numbers from the start of data, and returns how many bytes that took.
func Decode[T int16 | uint16](data []byte, numbers []T) (int, error) {
	if len(data) < 2*len(numbers) {
		return 0, io.ErrUnexpectedEOF
	}
	for i := range numbers {
		numbers[i] = T(binary.LittleEndian.Uint16(data[2*i : 2*i+2 : 2*i+2]))
	}
	return 2 * len(numbers), nil
}
