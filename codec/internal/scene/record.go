package scene

import (
	"encoding/binary"
	"math/bits"
)

// A record is what a scene knows of one sample or coefficient, in fine units.
type record struct {
	last int32 // its value in the latest picture
	mean int32 // a running mean of its values
	miss int32 // a running mean of how far it was from what was expected
}

// recordBytes is the size of a stored record. last takes two bytes. The mean's
// distance from it, and miss, take one each as tiny floating-point numbers.
const recordBytes = 4

func readRecord(b []byte) record {
	word := binary.LittleEndian.Uint32(b)
	last := int32(int16(word))
	return record{last, last + int32(distances[uint8(word>>16)]), int32(distances[word>>24&127])}
}

// word joins the parts of a record. The mean's distance from last comes as its shortened size, and its sign.
func word(last int32, distance uint32, sign int32, miss uint32) uint32 {
	return uint32(uint16(last)) | (distance|uint32(sign)>>31<<7)<<16 | miss<<24
}

// shorten rounds v to its four leading bits, and returns a number below 128.
func shorten(v int32) uint32 {
	if uint32(v) < uint32(len(shortened)) {
		return uint32(shortened[v])
	}
	return min(uint32(shortened[min(uint32(v)>>4, uint32(len(shortened)-1))])+4<<3, 103)
}

var shortened = func() (t [2048]uint8) {
	for v := range t {
		drop := bits.Len(uint(v)|8) - 4
		t[v] = uint8(drop<<3 + (2*v>>drop+1)>>1)
	}
	return t
}()

// distances is the inverse of shorten, with a sign in the top bit.
var distances = func() (t [256]int16) {
	for i := range 128 {
		drop := max(i>>3-1, 0)
		t[i] = int16(min((i-drop<<3)<<drop, 30720))
		t[128+i] = -t[i]
	}
	return t
}()

func abs(v int32) int32 { return (v ^ v>>31) - v>>31 }

// magnitude keeps a sum of magnitudes within an input's 16 bits.
func magnitude(v int32) int16 { return int16(min(v, 1<<15-1)) }

// follow moves a running mean towards a value, by a rate in 1/256.
func follow(mean int16, value, rate int32) int32 {
	return int32(mean) + ((value-int32(mean))*rate+128)>>8
}
