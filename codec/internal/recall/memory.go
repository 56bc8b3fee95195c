package recall

import "math/bits"

// The patterns are the nearest 24, 14, 8, 4 and 2 coded neighbours.
const patterns = 5

// A slot holds the pixel that follows one pattern.
type slot struct {
	pixel    pixel
	check    uint32 // more of the pattern's hash
	strength uint8  // 0 if the pattern is new
}

const (
	slotSize  = 16
	strengths = 8
)

// learn lets a pixel that was often right outlast one exception.
func (s *slot) learn(v pixel) {
	switch {
	case s.strength == 0:
		s.pixel, s.strength = v, 2
	case s.pixel == v:
		s.strength = min(s.strength+1, strengths-1)
	case s.strength > 3:
		s.strength = 2
	default:
		s.pixel, s.strength = v, 1
	}
}

// A memory is a hash table for each pattern. A new pattern displaces an old one.
type memory struct {
	slots []slot
	bits  int
	// largest is the number of the slot that find gave for the largest pattern.
	largest int
}

func slotBits(pixels int) int { return min(max(bits.Len(uint(pixels))-4, 10), 16) }

func newMemory(pixels int) memory {
	n := slotBits(pixels)
	return memory{slots: make([]slot, patterns<<n), bits: n}
}

// find returns the slot of each pattern around x, the largest first.
func (m *memory) find(rows *[reach + 1][]pixel, x int) (slots [patterns]*slot) {
	r0, r1, r2, r3 := rows[0][x-reach:x], rows[1][x-reach:x+reach+1], rows[2][x-reach:x+reach+1], rows[3][x-reach:x+reach+1]
	h := mix(0, r0[2], r1[3])
	slots[4] = m.slot(4, h)
	h = mix(h, r1[2], r1[4])
	slots[3] = m.slot(3, h)
	h = mix(mix(h, r0[1], r2[3]), r2[4], r2[2])
	slots[2] = m.slot(2, h)
	h = mix(mix(mix(h, r1[1], r1[5]), r0[0], r3[3]), r2[1], r2[5])
	slots[1] = m.slot(1, h)
	h = mix(mix(mix(mix(mix(h, r1[0], r1[6]), r2[0], r2[6]), r3[0], r3[1]), r3[2], r3[4]), r3[5], r3[6])
	slots[0], m.largest = m.slot(0, h), int(h>>(64-m.bits))
	return slots
}

func mix(h uint64, a, b pixel) uint64 {
	return (h ^ h>>29 + uint64(a)*0x9e3779b97f4a7c15 + uint64(b) + 1) * 0xbf58476d1ce4e5b9
}

func (m *memory) slot(pattern int, hash uint64) *slot {
	s := &m.slots[pattern<<m.bits|int(hash>>(64-m.bits))]
	if check := uint32(hash >> 16); s.check != check {
		s.check, s.strength = check, 0
	}
	return s
}
